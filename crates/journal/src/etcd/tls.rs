//! The client's TLS settings, and what a failed connection means to an operator.

use std::io::{self, ErrorKind};
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CertificateError, ClientConfig, Error, RootCertStore};

use super::EtcdTls;
use super::TlsPart::{self, Ca, Certificate, Key};

const VERSION_1: &str = "is of X.509 version 1, as `openssl x509 -req` makes it without extensions, \
    and TLS here needs version 3; sign it again with an -extfile, as docs/server.md shows";

/// TLS 1.2 is offered too, since etcd 3.4 has nothing newer. Its suites here are all ECDHE with an
/// AEAD, and rustls detects a downgrade from 1.3.
pub(super) fn configure(tls: &EtcdTls) -> Result<Arc<ClientConfig>, (TlsPart, String)> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(&tls.ca, "CA").map_err(|cause| (Ca, cause))? {
        roots
            .add(certificate)
            .map_err(|error| (Ca, format!("etcd's CA is not usable: {error}")))?;
    }
    let chain = certificates(&tls.certificate, "client certificate");
    let chain = chain.map_err(|cause| (Certificate, cause))?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(&tls.key))
        .map_err(|_| (Key, "etcd's client key is not an unencrypted private key in PEM".into()))?;
    let mut config =
        ClientConfig::builder_with_provider(rustls_graviola::default_provider().into())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_root_certificates(roots).with_client_auth_cert(chain, key)
            })
            .map_err(|error| match error {
                Error::InconsistentKeys(_) => {
                    (Key, "etcd's client key is not its certificate's".into())
                }
                Error::InvalidCertificate(fault) if is_version_1(&fault) => {
                    (Certificate, format!("etcd's client certificate {VERSION_1}"))
                }
                Error::InvalidCertificate(_) => {
                    (Certificate, "etcd's client certificate is not well-formed X.509".into())
                }
                _ => (Key, format!("etcd's client key is not usable ({error}); use ECDSA or RSA")),
            })?;
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

/// rustls has no variant for this, and passes its parser's error on.
fn is_version_1(fault: &CertificateError) -> bool {
    matches!(fault, CertificateError::Other(other) if other.to_string() == "UnsupportedCertVersion")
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
        (Some(Error::InvalidCertificate(fault)), _) if is_version_1(fault) => {
            format!("its certificate {VERSION_1}")
        }
        (Some(Error::InvalidCertificate(fault)), _) => {
            format!("its certificate is refused ({fault}); check the CA and the host's name")
        }
        (Some(Error::AlertReceived(alert)), _) => {
            format!(
                "it refused the connection ({alert:?}); check the client certificate, which may have expired"
            )
        }
        (Some(Error::InvalidMessage(_)), _) => "it does not speak TLS on that port".into(),
        (_, ErrorKind::WouldBlock | ErrorKind::TimedOut) => "it did not answer in time".into(),
        (_, ErrorKind::UnexpectedEof) => "it closed the connection".into(),
        _ => error.to_string(),
    }
}
