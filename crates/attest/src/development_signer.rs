//! The signer whose private key ships with the source.

use crate::Digest;

/// MRSIGNER of the development signing key. Anyone can sign an enclave with that key, so evidence
/// from hardware that names it is always refused.
pub const DEVELOPMENT_SIGNER: Digest = [0; 32];
