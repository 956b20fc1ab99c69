//! Who can open a file: the machine that wrote it, and the holder of the recovery key.
//!
//! Each file has a secret of its own, which its header holds once for each of the two.

use zeroize::Zeroizing;

/// The most bytes in a key request, and in an escrowed secret.
pub const MAX_WRAPPING_LEN: usize = 1024;

/// The 256 random bits from which the keys of one file are derived.
pub type FileSecret = Zeroizing<[u8; 32]>;

/// A key that only this machine and this signer's enclaves can derive.
pub struct SealingKey {
    /// The key.
    pub key: Zeroizing<[u8; 16]>,
    /// Whether it belongs to a lower security version than the one that is running.
    pub outdated: bool,
}

/// The platform's randomness and sealing keys. An error names the cause and the way out.
pub trait Sealer: Send + Sync {
    /// Fills `bytes` from a cryptographic source that the host does not control.
    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), String>;

    /// A request for a key of the running security version, with 256 new random bits in it. It is
    /// stored in the clear.
    fn new_request(&self) -> Result<Vec<u8>, String>;

    /// The key for a request. The request comes from the host, and may be any bytes.
    fn key(&self, request: &[u8]) -> Result<SealingKey, String>;
}

/// Encrypts to the owner's recovery key. It cannot decrypt, so an enclave that is broken into
/// learns nothing that opens the files of its successors.
pub trait Escrow: Send + Sync {
    /// The secret, for the holder of the recovery key alone.
    fn wrap(&self, secret: &FileSecret) -> Result<Vec<u8>, String>;
}

/// The owner's recovery key.
pub trait RecoveryKey {
    /// The secret that [`Escrow::wrap`] was given, if that was for this key.
    fn unwrap(&self, wrapped: &[u8]) -> Option<FileSecret>;
}
