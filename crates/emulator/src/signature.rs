//! EINIT's checks, and the identity that it gives an enclave.

use anyhow::{Result, ensure};
use ring::digest::{Context, SHA256, digest};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents};
use sgx_isa::{AttributesFlags, Report, Sigstruct};

/// Hashes an image's measured records.
pub struct Measurement(Context);

impl Default for Measurement {
    fn default() -> Self {
        Self(Context::new(&SHA256))
    }
}

impl std::io::Write for Measurement {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The enclave's report without its data, if `signed` is a good signature of what was measured.
pub fn identify(measurement: Measurement, signed: &Sigstruct) -> Result<Report> {
    ensure!(
        measurement.0.finish().as_ref() == signed.enclavehash,
        "it is not the image that its signature is for"
    );
    // SGX keeps its large numbers little-endian.
    let reversed = |number: &[u8]| number.iter().rev().copied().collect::<Vec<_>>();
    let key = RsaPublicKeyComponents { n: reversed(&signed.modulus), e: vec![3] };
    let message = <[_; 2]>::from(signed.signature_data()).concat();
    let verified = key.verify(&RSA_PKCS1_2048_8192_SHA256, &message, &reversed(&signed.signature));
    ensure!(verified.is_ok(), "its signature is not valid");

    let mut report = Report {
        miscselect: signed.miscselect,
        attributes: signed.attributes,
        mrenclave: signed.enclavehash,
        mrsigner: digest(&SHA256, &signed.modulus).as_ref().try_into()?,
        isvprodid: signed.isvprodid,
        isvsvn: signed.isvsvn,
        ..Report::default()
    };
    report.attributes.flags |= AttributesFlags::INIT;
    Ok(report)
}
