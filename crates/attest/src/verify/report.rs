//! The body of an SGX report, as the Intel SDM lays it out. Quotes and simulated proofs both hold one.

use crate::Digest;
use crate::simulation::REPORT_LEN;

const ATTRIBUTES: usize = 48;
const MRENCLAVE: usize = 64;
const MRSIGNER: usize = 128;
const ISVPRODID: usize = 256;
const ISVSVN: usize = 258;
const REPORTDATA: usize = 320;
const DEBUG: u8 = 1 << 1;

/// Which code made a proof. In native mode nothing is measured, and every field is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Identity {
    /// MRSIGNER: the hash of the key that signed the image.
    pub signer: Digest,
    /// MRENCLAVE: the hash of the image.
    pub measurement: Digest,
    /// ISVPRODID: which of the signer's products it is.
    pub product: u16,
    /// ISVSVN: its security version.
    pub svn: u16,
    /// Whether the host may read and change its memory.
    pub debug: bool,
}

pub(super) struct Report {
    pub identity: Identity,
    pub data: [u8; 64],
}

impl Report {
    pub fn read(body: &[u8; REPORT_LEN]) -> Self {
        fn field<const N: usize>(body: &[u8; REPORT_LEN], offset: usize) -> [u8; N] {
            std::array::from_fn(|index| body[offset + index])
        }
        let identity = Identity {
            signer: field(body, MRSIGNER),
            measurement: field(body, MRENCLAVE),
            product: u16::from_le_bytes(field(body, ISVPRODID)),
            svn: u16::from_le_bytes(field(body, ISVSVN)),
            debug: body[ATTRIBUTES] & DEBUG != 0,
        };
        Self { identity, data: field(body, REPORTDATA) }
    }
}

impl From<&dcap_qvl::quote::EnclaveReport> for Report {
    fn from(report: &dcap_qvl::quote::EnclaveReport) -> Self {
        let identity = Identity {
            signer: report.mr_signer,
            measurement: report.mr_enclave,
            product: report.isv_prod_id,
            svn: report.isv_svn,
            debug: report.attributes[0] & DEBUG != 0,
        };
        Self { identity, data: report.report_data }
    }
}
