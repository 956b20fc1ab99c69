//! The client's TLS settings, and what a failed connection means to an operator.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, Error, RootCertStore};

use super::EtcdTls;

/// TLS 1.2 is offered too, since etcd 3.4 has nothing newer. Its suites here are all ECDHE with an
/// AEAD, and rustls detects a downgrade from 1.3.
pub(super) fn configure(tls: &EtcdTls) -> Result<Arc<ClientConfig>, String> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(&tls.ca, "CA")? {
        roots.add(certificate).map_err(|error| format!("etcd's CA is not usable: {error}"))?;
    }
    let chain = certificates(&tls.certificate, "client certificate")?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(&tls.key))
        .map_err(|_| "etcd's client key is not an unencrypted private key in PEM")?;
    let mut config =
        ClientConfig::builder_with_provider(rustls_graviola::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_root_certificates(roots).with_client_auth_cert(chain, key)
            })
            .map_err(|error| match error {
                Error::InconsistentKeys(_) => "etcd's client key is not its certificate's".into(),
                _ => format!("etcd's client certificate or key is not usable: {error}"),
            })?;
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

fn without_bom(text: &str) -> &[u8] {
    text.trim_start_matches('\u{feff}').as_bytes()
}

fn certificates(text: &str, what: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(text)).collect();
    let all = all.ok().filter(|all| !all.is_empty());
    all.ok_or_else(|| format!("etcd's {what} is not a certificate in PEM"))
}

pub(super) fn explain(error: &io::Error) -> String {
    match (error.get_ref().and_then(|inner| inner.downcast_ref()), error.kind()) {
        (Some(Error::InvalidCertificate(fault)), _) => {
            format!("its certificate is refused ({fault}); check the CA and the host's name")
        }
        (Some(Error::AlertReceived(alert)), _) => {
            format!("it refused the connection ({alert:?}); check the client certificate")
        }
        (Some(Error::InvalidMessage(_)), _) => "it does not speak TLS on that port".into(),
        (_, ErrorKind::WouldBlock | ErrorKind::TimedOut) => "it did not answer in time".into(),
        (_, ErrorKind::UnexpectedEof) => "it closed the connection".into(),
        _ => error.to_string(),
    }
}
