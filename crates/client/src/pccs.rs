//! Fetches collateral from a Provisioning Certificate Caching Service, by version 4 of its API.
//!
//! Only the given URL is contacted: no proxy, no redirect, and no address from a certificate.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use rustls::crypto::CryptoProvider;
use sealkv_attest::verify::CollateralQuery;
use serde_json::value::RawValue;
use ureq::Agent;
use ureq::http::{HeaderMap, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::{Collateral, Error, ErrorKind, Refusal, Result};

const API: &str = "/sgx/certification/v4";
const MAX_BODY_LEN: u64 = 4 << 20;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn check_url(url: &str) -> Result<()> {
    match url.trim().parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(()),
        _ => Err(Error::new(ErrorKind::Usage, "a PCCS's URL starts with https:// or http://")),
    }
}

pub async fn fetch(
    url: &str,
    query: CollateralQuery,
    provider: Arc<CryptoProvider>,
) -> Result<Collateral, Refusal> {
    let base = url.trim().trim_end_matches('/').trim_end_matches(API).to_owned();
    let json = tokio::task::spawn_blocking(move || Pccs::new(base, provider).collateral(query));
    let json = json.await.unwrap_or_else(|error| Err(error.to_string()));
    Collateral::from_json(&json.map_err(Refusal::CollateralUnreadable)?)
}

struct Pccs {
    base: String,
    agent: Agent,
}

struct Answer {
    path: String,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Pccs {
    fn new(base: String, provider: Arc<CryptoProvider>) -> Self {
        let roots = rustls_native_certs::load_native_certs().certs;
        let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(REQUEST_TIMEOUT));
        Self { base, agent: config.build().into() }
    }

    fn get(&self, path: String) -> Result<Answer, String> {
        let failed = |error| format!("the PCCS did not answer {path}: {error}");
        let response = self.agent.get(format!("{}{API}/{path}", self.base)).call();
        let (head, mut body) = response.map_err(failed)?.into_parts();
        if !head.status.is_success() {
            return Err(format!("the PCCS answered {path} with HTTP {}", head.status));
        }
        let body = body.with_config().limit(MAX_BODY_LEN).read_to_vec().map_err(failed)?;
        Ok(Answer { path, headers: head.headers, body })
    }

    /// The collateral, as the JSON of a file.
    fn collateral(&self, query: CollateralQuery) -> Result<String, String> {
        let pck_crl = self.get(format!("pckcrl?ca={}&encoding=der", query.ca))?;
        let tcb = self.get(format!("tcb?fmspc={}", hex::encode_upper(query.fmspc)))?;
        let quoter = self.get("qe/identity".into())?;
        let root_crl = self.get("rootcacrl".into())?;
        let (tcb_info, tcb_signature) = tcb.signed("tcbInfo")?;
        let (qe_identity, qe_signature) = quoter.signed("enclaveIdentity")?;
        let tcb_chain = tcb
            .chain("SGX-TCB-Info-Issuer-Chain")
            .or_else(|_| tcb.chain("TCB-Info-Issuer-Chain"))?;
        let json = serde_json::json!({
            "root_ca_crl": root_crl.crl(),
            "pck_crl": pck_crl.crl(),
            "pck_crl_issuer_chain": pck_crl.chain("SGX-PCK-CRL-Issuer-Chain")?,
            "tcb_info": tcb_info,
            "tcb_info_signature": tcb_signature,
            "tcb_info_issuer_chain": tcb_chain,
            "qe_identity": qe_identity,
            "qe_identity_signature": qe_signature,
            "qe_identity_issuer_chain": quoter.chain("SGX-Enclave-Identity-Issuer-Chain")?,
        });
        Ok(json.to_string())
    }
}

impl Answer {
    fn lacks(&self, what: &str) -> String {
        format!("the PCCS's answer to {} has no {what}", self.path)
    }

    fn chain(&self, header: &str) -> Result<String, String> {
        let value = self.headers.get(header).ok_or_else(|| self.lacks(header))?;
        Ok(percent_encoding::percent_decode(value.as_bytes()).decode_utf8_lossy().into_owned())
    }

    /// A revocation list in hex. A PCCS sends some that way, and some in DER.
    fn crl(&self) -> String {
        hex::encode(hex::decode(self.body.trim_ascii()).as_ref().unwrap_or(&self.body))
    }

    /// The exact text of the member `name`, which is what Intel signed, and its signature.
    fn signed(&self, name: &str) -> Result<(&str, &str), String> {
        let members: HashMap<&str, &RawValue> =
            serde_json::from_slice(&self.body).map_err(|_| self.lacks("JSON object"))?;
        let member = |name| members.get(name).map(|raw| raw.get()).ok_or_else(|| self.lacks(name));
        Ok((member(name)?, member("signature")?.trim_matches('"')))
    }
}
