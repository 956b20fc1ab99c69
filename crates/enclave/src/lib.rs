//! The enclave: the same [`Server`](sealkv_server::Server) as in native mode, joined to its host.
//!
//! [`run`] takes its settings, its memory and its quotes from the host, and believes none of them.
//! It needs only a [`Machine`], so all of it also runs, and is tested, outside an enclave.

#![forbid(unsafe_code)]

mod arena;
mod host;
mod platform;
mod start;
mod worker;

pub use host::{Machine, Stream};
pub use start::{Failure, assemble, run};
