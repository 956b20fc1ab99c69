//! DCAP quotes from Intel's AESM service, which runs the quoting enclave.

use aesm_client::AesmClient;
use anyhow::{Context, Result};
use sealkv_actors::control::REPORT_LEN;

use super::Quoter;

/// `sgx_ql_att_key_id_t::algorithm_id`, and its value `SGX_QL_ALG_ECDSA_P256`.
const ALGORITHM: std::ops::Range<usize> = 154..158;
const ECDSA_P256: u32 = 2;

const ADVICE: &str = "it needs the packages sgx-aesm-service, libsgx-aesm-ecdsa-plugin, \
    libsgx-aesm-quote-ex-plugin and libsgx-dcap-default-qpl, with a PCCS in /etc/sgx_default_qcnl.conf";

/// The AESM service behind this client.
pub struct Aesm(pub AesmClient);

impl Aesm {
    fn key_id(&self) -> Result<Vec<u8>> {
        let ids = self.0.get_supported_att_key_ids();
        let ids = ids.with_context(|| format!("cannot reach the AESM service ({ADVICE})"))?;
        let ecdsa = ids.into_iter().find(|id| id.get(ALGORITHM) == Some(&ECDSA_P256.to_le_bytes()));
        ecdsa.with_context(|| format!("the AESM service has no ECDSA attestation key ({ADVICE})"))
    }
}

impl Quoter for Aesm {
    fn target(&mut self) -> Result<Vec<u8>> {
        let info = self.0.init_quote_ex(self.key_id()?);
        let info = info.with_context(|| format!("the quoting enclave did not start ({ADVICE})"))?;
        Ok(info.target_info().to_vec())
    }

    fn quote(&mut self, report: &[u8; REPORT_LEN]) -> Result<Vec<u8>> {
        // The nonce binds only the quoting enclave's own report, which is not used.
        let result = self.0.get_quote_ex(self.key_id()?, report.to_vec(), None, vec![0; 16]);
        let result =
            result.with_context(|| format!("the AESM service made no quote ({ADVICE})"))?;
        Ok(result.quote().to_vec())
    }
}
