//! Why a store is not believed. A message names the flag of the `sealkv` command that would allow
//! it, if one does; each flag has a method of the same meaning on `Expectations`.

use std::fmt;

use super::TcbStatus;
use crate::{Digest, Mode, Ownership};

/// A failed check of a store's evidence.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are what was expected and what was found")]
pub enum Refusal {
    /// The certificate carries no evidence.
    NoEvidence,
    /// The chain or the evidence cannot be read.
    Malformed(&'static str),
    /// The certificate, the CA, the claims and the proof do not belong together.
    Unbound(&'static str),
    /// The evidence is simulated, and that was not allowed.
    Simulated(Mode),
    /// The quote is not genuine, or does not fit the collateral.
    Quote(String),
    /// There is a quote, and no collateral to verify it with.
    CollateralMissing,
    /// The collateral cannot be read or fetched.
    CollateralUnreadable(String),
    /// The collateral, or a certificate, is not valid at the given time.
    CollateralExpired(String),
    /// The platform has this status or these advisories, which were not allowed.
    Tcb { status: Option<TcbStatus>, advisories: Vec<String> },
    /// It is a debug enclave.
    Debug,
    /// The enclave is on hardware, and signed with the key that anyone has.
    DevelopmentSigner,
    /// No signer was given.
    SignerNotPinned,
    /// The store is native, so it cannot have the identity that was asked for.
    NotMeasured,
    /// Another key signed the enclave.
    Signer { expected: Digest, found: Digest },
    /// It is another of the signer's products.
    Product { expected: u16, found: u16 },
    /// It is another image.
    Measurement { expected: Digest, found: Digest },
    /// Its security version is too low.
    Svn { minimum: u16, found: u16 },
    /// No CA was given.
    CaNotPinned,
    /// It is another store.
    Ca { expected: Digest, found: Digest },
    /// The store has no owner.
    Unowned(Ownership),
    /// The store has an owner, and one without was expected.
    AlreadyOwned,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use hex::encode as hex;
        let text = match self {
            Self::NoEvidence => {
                "the certificate carries no evidence: this is not a sealkv store, or a proxy ends \
                 TLS in front of it"
            }
            Self::Malformed(cause) => &format!("the evidence cannot be read: {cause}"),
            Self::Unbound(cause) => &format!("the evidence is forged or copied: {cause}"),
            Self::Simulated(mode) => &format!(
                "the evidence is simulated ({mode} mode), so nothing protects the store from its \
                 host; --allow-simulation accepts that"
            ),
            Self::Quote(cause) => &format!("the quote does not verify: {cause}"),
            Self::CollateralMissing => {
                "a quote from hardware needs Intel's collateral; give --collateral FILE or --pccs URL"
            }
            Self::CollateralUnreadable(cause) => &format!("cannot read the collateral: {cause}"),
            Self::CollateralExpired(cause) => &format!(
                "the collateral has expired or is not valid yet ({cause}); check this machine's \
                 clock, and give fresh collateral with --collateral or --pccs"
            ),
            Self::Tcb { status, advisories } => &tcb(*status, advisories),
            Self::Debug => {
                "it is a debug enclave, whose memory the host can read; --allow-debug accepts that"
            }
            Self::DevelopmentSigner => {
                "the enclave is signed with the development key, which anyone has; sign the image \
                 with a key of your own"
            }
            Self::SignerNotPinned => {
                "no signer is pinned, and any host can sign an enclave; give --mrsigner"
            }
            Self::NotMeasured => {
                "the store runs in native mode, which has no signer, measurement, product or SVN to \
                 match the one expected"
            }
            Self::Signer { expected, found } => &format!(
                "another key signed the enclave: its signer (MRSIGNER) is {}, not {}",
                hex(found),
                hex(expected)
            ),
            Self::Product { expected, found } => &format!(
                "the enclave's product id is {found}, not {expected}; --product-id sets the one \
                 expected"
            ),
            Self::Measurement { expected, found } => &format!(
                "the enclave is another image: its measurement (MRENCLAVE) is {}, not {}",
                hex(found),
                hex(expected)
            ),
            Self::Svn { minimum, found } => &format!(
                "the enclave's security version is {found}, below the minimum of {minimum} \
                 (--min-svn)"
            ),
            Self::CaNotPinned => {
                "no CA is pinned, and the host can initialise a store of its own; give \
                 --ca-fingerprint, which `sealkv init` printed"
            }
            Self::Ca { expected, found } => &format!(
                "this is another store: its CA fingerprint is {}, not {}; it was restarted, or \
                 someone else initialised it",
                hex(found),
                hex(expected)
            ),
            Self::Unowned(Ownership::Awaited) => {
                "the store has no owner yet; run `sealkv init`, or accept it with --allow-unowned"
            }
            Self::Unowned(_) => {
                "it is a development store, which its host configures and anyone may use; run \
                 `sealkv init`, or accept it with --allow-unowned"
            }
            Self::AlreadyOwned => {
                "the store already has an owner, and is initialised only once; if that is you, \
                 `sealkv policy` changes its policy"
            }
        };
        f.write_str(text)
    }
}

fn tcb(status: Option<TcbStatus>, advisories: &[String]) -> String {
    let (mut faults, mut flags) = (Vec::new(), Vec::new());
    if let Some(status) = status {
        faults.push(format!("has the TCB status {status}"));
        flags.push(format!("--allow-tcb-status {status}"));
    }
    if !advisories.is_empty() {
        faults.push(format!("is subject to {}", advisories.join(", ")));
        flags.push(format!("--allow-advisory {}", advisories.join(",")));
    }
    format!("the platform {}; to accept that, give {}", faults.join(" and "), flags.join(" "))
}

impl std::error::Error for Refusal {}
