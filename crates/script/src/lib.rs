//! Runs clients' Lua 5.1 scripts and functions as Redis does, within limits.
//!
//! The interpreter is PUC-Rio's, in C. Every run starts from a fresh copy of a state that no run has
//! touched, and that copy is dropped afterwards, so nothing passes from one run to another. A run
//! reaches only its [`Host`]. All `unsafe` is in the module `machine`.
//!
//! ```
//! use sealkv_script::{Interpreter, Limits, Program};
//!
//! let mut interpreter = Interpreter::new(Limits::default(), Box::new(|_bytes| true));
//! assert!(interpreter.compile(&Program::script(), b"return 1").is_ok());
//! assert!(interpreter.compile(&Program::script(), b"return (").is_err());
//! ```

mod header;
mod host;
mod images;
mod interpreter;
mod libraries;
#[allow(unsafe_code)]
mod machine;
mod numerals;
mod printf;
mod replies;
#[cfg(test)]
mod tests;

pub use header::{Flags, library_name, script_flags};
pub use host::{Answer, Host};
pub use interpreter::{Error, Function, Interpreter, Invocation, Limits, Program};
pub use machine::Allowance;

/// The version of Redis whose commands are served. Clients and scripts choose what to send by it.
pub const REDIS_VERSION: &str = "7.2.4";

/// The name by which Redis knows a script: its SHA-1 in lower-case hexadecimal.
#[must_use]
pub fn sha1_hex(bytes: &[u8]) -> [u8; 40] {
    let digest = sha1_smol::Sha1::from(bytes).digest().bytes();
    let nibble = |at: usize| digest[at / 2] >> (4 - at % 2 * 4) & 15;
    std::array::from_fn(|at| b"0123456789abcdef"[usize::from(nibble(at))])
}
