//! The untrusted host. It supplies memory and files and moves bytes, and nothing that it does is believed.

#![cfg(unix)]

pub mod arena;
#[cfg(feature = "service")]
pub mod enclave;
pub mod folder;
#[cfg(feature = "net")]
pub mod net;
#[cfg(feature = "service")]
pub mod service;
