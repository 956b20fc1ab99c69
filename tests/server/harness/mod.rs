//! Starts servers on free loopback ports, and talks to them. The server benchmark uses it too.

mod client;
mod enclave;
mod peers;
mod process;

pub use client::{Client, bulk, error_code, ok};
pub use enclave::{image, mode};
pub use peers::{python, valkey};
pub use process::{PATIENCE, Server, refusal, sealkv, wait_until};
