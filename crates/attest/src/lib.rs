//! How a store proves what it is.
//!
//! A store's TLS certificate carries [`Evidence`]: [`Claims`] about the store, and a [`Proof`] from
//! its [`Platform`] that the code with a given measurement made exactly those claims. The claims
//! name the certificate's own key, so whoever completes the handshake is that code.

#![forbid(unsafe_code)]

mod certificate;
mod evidence;
mod platform;
pub mod simulation;

pub use certificate::{Authority, Leaf};
pub use evidence::{Claims, Credential, Digest, EVIDENCE_OID, Evidence, Ownership, Proof, sha256};
pub use platform::{Mode, Native, Platform, PlatformError, can_run_tls};
