//! Sealing keys, as SGX's EGETKEY gives them.
//!
//! A key belongs to the machine, the signer and the product, so it outlives an upgrade. It also
//! belongs to two security versions, the CPU's and the enclave's, and the CPU gives out no key of a
//! version above the running one. So each file stores the request for its key, in 52 bytes:
//!
//! | bytes | field |
//! |---|---|
//! | 0..2 | the format, 1, little-endian |
//! | 2..4 | ISVSVN, little-endian |
//! | 4..20 | CPUSVN |
//! | 20..52 | a random key id |
//!
//! The key's name, its policy and its masks are not stored, so a host cannot choose them.

#![forbid(unsafe_code)]

#[cfg(feature = "software")]
pub mod software;

use sealkv_journal::SealingKey;
use sgx_isa::{ErrorCode, Keyname, Keypolicy, Keyrequest};
use zeroize::Zeroizing;

const FORMAT: [u8; 2] = 1_u16.to_le_bytes();

/// Intel's defaults. The key depends on INIT, on DEBUG and on the bits that are reserved for
/// security, and not on CPU features such as AVX, which an upgrade may turn on.
const ATTRIBUTE_MASK: [u64; 2] = [0xff00_0000_0000_000b, 0];
const MISC_MASK: u32 = 0xf000_0000;

/// What EGETKEY gives.
pub type Key = Zeroizing<[u8; 16]>;

/// The security versions of an enclave and of the CPU under it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Versions {
    /// The enclave's, from its signature.
    pub isvsvn: u16,
    /// The microcode's. Only the CPU can order two of them.
    pub cpusvn: [u8; 16],
}

impl Versions {
    /// The stored form of the request for the key of these versions with this id.
    #[must_use]
    pub fn request(self, key_id: &[u8; 32]) -> Vec<u8> {
        [&FORMAT[..], &self.isvsvn.to_le_bytes(), &self.cpusvn, key_id].concat()
    }

    /// The key for a stored request, in an enclave that runs with these versions.
    pub fn key(
        self,
        stored: &[u8],
        egetkey: impl FnOnce(&Keyrequest) -> Result<Key, ErrorCode>,
    ) -> Result<SealingKey, String> {
        let request = parse(stored)?;
        let key = egetkey(&request).map_err(|code| match code {
            ErrorCode::InvalidIsvsvn => format!(
                "it was sealed by an enclave of security version {}, and this one has {}; start \
                 the newer image",
                request.isvsvn, self.isvsvn
            ),
            ErrorCode::InvalidCpusvn => "it was sealed under a CPU security version that this CPU \
                does not have; bring back the newer microcode, or on another machine restore with \
                the recovery key"
                .into(),
            _ => format!("the CPU gave no sealing key (SGX error {})", code as u32),
        })?;
        // The CPU has accepted both, so one that differs is lower.
        Ok(SealingKey { key, outdated: self != Self::of(&request) })
    }

    fn of(request: &Keyrequest) -> Self {
        Self { isvsvn: request.isvsvn, cpusvn: request.cpusvn }
    }
}

fn parse(stored: &[u8]) -> Result<Keyrequest, String> {
    let fields = || {
        let (isvsvn, rest) = stored.strip_prefix(&FORMAT)?.split_first_chunk()?;
        let (cpusvn, keyid) = rest.split_first_chunk()?;
        Some(Keyrequest {
            keyname: Keyname::Seal as u16,
            keypolicy: Keypolicy::MRSIGNER,
            isvsvn: u16::from_le_bytes(*isvsvn),
            cpusvn: *cpusvn,
            attributemask: ATTRIBUTE_MASK,
            keyid: keyid.try_into().ok()?,
            miscmask: MISC_MASK,
            ..Keyrequest::default()
        })
    };
    fields().ok_or_else(|| {
        "its key request is damaged, or from a newer sealkv; restore a backup, or upgrade".into()
    })
}
