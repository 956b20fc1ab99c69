//! All that the trusted code needs from the hardware under it, so that another TEE can follow.

use std::fmt;

use crate::{Proof, simulation};

/// How the trusted code runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// In an enclave on SGX hardware.
    Sgx,
    /// In the same enclave image, with the SGX instructions emulated. It protects nothing more.
    Emulated,
    /// As ordinary threads.
    Native,
}

impl Mode {
    /// The byte that stands for it in evidence and in a store's files.
    #[must_use]
    pub const fn code(self) -> u8 {
        match self {
            Self::Sgx => 1,
            Self::Emulated => 2,
            Self::Native => 3,
        }
    }

    /// The mode with this [`code`](Self::code).
    #[must_use]
    pub fn from_code(code: u8) -> Option<Self> {
        [Self::Sgx, Self::Emulated, Self::Native].into_iter().find(|mode| mode.code() == code)
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sgx => "sgx",
            Self::Emulated => "emulated",
            Self::Native => "native",
        })
    }
}

/// The source of a store's randomness and evidence.
pub trait Platform: Send + Sync {
    /// The mode, for display. Only a verified [`Proof`] tells a client which it really is.
    fn mode(&self) -> Mode;

    /// Fills `bytes` from a cryptographic source that the host does not control.
    ///
    /// # Errors
    /// The source failed.
    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), PlatformError>;

    /// A proof that this code chose `report_data`. It may wait for the host, from any thread.
    ///
    /// # Errors
    /// The host could not, or would not, supply one.
    fn prove(&self, report_data: &[u8; 64]) -> Result<Proof, PlatformError>;

    /// How often the trusted side has left its enclave.
    fn exits(&self) -> u64 {
        0
    }
}

/// Why a platform, or the making of a certificate, failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlatformError(pub String);

impl fmt::Display for PlatformError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for PlatformError {}

/// The platform of [`Mode::Native`]. Its proofs are simulated, and measure nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Native;

impl Platform for Native {
    fn mode(&self) -> Mode {
        Mode::Native
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), PlatformError> {
        graviola::random::fill(bytes)
            .map_err(|_| PlatformError("the system gave no random bytes".into()))
    }

    fn prove(&self, report_data: &[u8; 64]) -> Result<Proof, PlatformError> {
        let mut report = [0; simulation::REPORT_LEN];
        report[simulation::REPORT_LEN - report_data.len()..].copy_from_slice(report_data);
        Ok(Proof { mode: Mode::Native, bytes: simulation::sign(&report)? })
    }
}

/// Whether this CPU has the instructions that certificates and TLS need. Without them those calls
/// panic. An enclave is built for them.
#[must_use]
pub fn can_run_tls() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        has!("aes")
            && has!("pclmulqdq")
            && has!("bmi1")
            && has!("bmi2")
            && has!("adx")
            && has!("avx2")
    }
    #[cfg(target_arch = "aarch64")]
    {
        use std::arch::is_aarch64_feature_detected as has;
        has!("aes") && has!("pmull") && has!("sha2")
    }
}
