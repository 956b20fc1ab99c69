//! A DCAP quote, verified up to Intel's root, and what Intel says of the platform that made it.

use std::fmt;
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use dcap_qvl::verify::QuoteVerifier;

use super::report::Report;
use super::{Collateral, CollateralQuery, Refusal};

/// How current a platform's microcode and configuration are. A revoked one is always refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TcbStatus {
    /// Nothing is known against it.
    UpToDate,
    /// The enclave's own code must mitigate the advisories.
    SwHardeningNeeded,
    /// A setting of the platform, such as hyper-threading, leaves it open to the advisories.
    ConfigurationNeeded,
    /// Both of the above.
    ConfigurationAndSwHardeningNeeded,
    /// It lacks security updates.
    OutOfDate,
    /// It lacks security updates, and a setting leaves it open too.
    OutOfDateConfigurationNeeded,
}

const NAMES: [(TcbStatus, &str); 6] = [
    (TcbStatus::UpToDate, "UpToDate"),
    (TcbStatus::SwHardeningNeeded, "SWHardeningNeeded"),
    (TcbStatus::ConfigurationNeeded, "ConfigurationNeeded"),
    (TcbStatus::ConfigurationAndSwHardeningNeeded, "ConfigurationAndSWHardeningNeeded"),
    (TcbStatus::OutOfDate, "OutOfDate"),
    (TcbStatus::OutOfDateConfigurationNeeded, "OutOfDateConfigurationNeeded"),
];

impl fmt::Display for TcbStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        NAMES.iter().filter(|(status, _)| status == self).try_for_each(|(_, name)| f.pad(name))
    }
}

impl FromStr for TcbStatus {
    type Err = String;

    /// Reads Intel's name in any case, with or without `-` or `_` between its words.
    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().replace(['-', '_'], "");
        let found = NAMES.iter().find(|(_, name)| name.eq_ignore_ascii_case(&text));
        found
            .map(|(status, _)| *status)
            .ok_or_else(|| format!("expected one of {}", NAMES.map(|(_, name)| name).join(", ")))
    }
}

/// Intel's verdict on a platform and its quoting enclave.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tcb {
    /// How current they are.
    pub status: TcbStatus,
    /// The security advisories that apply, such as `INTEL-SA-00615`.
    pub advisories: Vec<String>,
}

/// Checks every signature, revocation list and validity period behind `quote`.
pub(super) fn verify(
    quote: &[u8],
    collateral: Option<&Collateral>,
    now: SystemTime,
) -> Result<(Report, Tcb), Refusal> {
    // No collateral helps a quote that cannot be read, so that is said first.
    CollateralQuery::of(quote)?;
    let collateral = collateral.ok_or(Refusal::CollateralMissing)?;
    let now = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    // The caller judges the debug flag, with the rest of the enclave's identity.
    let verifier = QuoteVerifier::new_prod().allow_debug(true);
    let verified = verifier.verify(quote, &collateral.0, now).map_err(|error| {
        // The library's errors have no types. Either way the quote is refused.
        let cause = format!("{error:#}");
        let is_dated = ["expired", "Expired", "in the future", "NotValidYet"];
        if is_dated.iter().any(|words| cause.contains(words)) {
            Refusal::CollateralExpired(cause)
        } else {
            Refusal::Quote(cause)
        }
    })?;
    let report =
        verified.report.as_sgx().ok_or_else(|| Refusal::Quote("it is not from SGX".into()))?;
    let status = verified.status.parse();
    let status =
        status.map_err(|_| Refusal::Quote(format!("its status is {}", verified.status)))?;
    Ok((report.into(), Tcb { status, advisories: verified.advisory_ids }))
}
