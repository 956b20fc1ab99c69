//! sealkv's engine.

#![no_std]

extern crate alloc;

pub mod arena;
