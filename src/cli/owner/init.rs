//! `sealkv init`. All that can fail on this machine is tried before the policy is sent, since the
//! store hands out its credential only once.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use sealkv_client::{ErrorKind, Expectations};

use super::credential_file::{self, Reserved};
use super::{confirm, policy_file};
use crate::cli::trust::{Endpoint, Trust};
use crate::cli::{attest, ca_file, print};

const EXAMPLES: &str = "\
The smallest policy:
  [users.app]
  password = \"a long random password\"
  rules = \"~* +@all\"

Examples:
  sealkv init --policy policy.toml --mrsigner HEX --pccs URL --ca-out ca.pem
  sealkv init --policy policy.toml --allow-simulation     A store without SGX";

const START_OVER: &str = "restart the server, which is still empty, and run init again";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, disable_help_flag = true)]
pub struct Arguments {
    #[command(flatten)]
    endpoint: Endpoint,

    /// The policy, in TOML
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,

    /// Where to write the owner's credential [default: beside the policy, ending in .credential]
    #[arg(long, value_name = "FILE")]
    credential: Option<PathBuf>,

    /// Write the store's new CA certificate to this file, in PEM
    #[arg(long, value_name = "FILE")]
    ca_out: Option<PathBuf>,

    #[command(flatten)]
    trust: Trust,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let Arguments { endpoint, policy, credential, ca_out, trust } = arguments;
    let place = credential.clone().unwrap_or_else(|| credential_file::beside(policy));
    let policy = policy_file::read(policy)?;

    let client = trust.builder(endpoint, Expectations::before_init)?.connect_blocking()?;
    let verified = client.attestation().context("the connection was not attested")?;
    credential_file::check_absent(&place)?;
    let reserved = Reserved::create(&place)?;
    ca_out.as_deref().map(ca_file::check).transpose()?;

    let deed = client.init(&policy).map_err(|error| match error.kind() {
        ErrorKind::OutcomeUnknown => anyhow!("{error}; no credential came, so {START_OVER}"),
        _ => anyhow!("the store was not initialised: {error}"),
    })?;
    reserved.fill(&deed, verified.identity()).with_context(|| {
        format!("cannot write the credential {}, so {START_OVER}", place.display())
    })?;
    let summary = format!(
        "{}Initialised the store {}.\nCA fingerprint: {}\nWrote the owner's credential to {}\n",
        attest::verdict(client.address(), &verified),
        hex::encode(deed.store_id),
        hex::encode(deed.ca_fingerprint()),
        place.display(),
    );
    print(summary.as_bytes())?;

    let pinned = Trust { ca_fingerprint: Some(deed.ca_fingerprint()), ..trust.clone() };
    confirm(pinned.builder(endpoint, |strict| strict)?, &deed.credential, &policy)
        .context("the store is initialised, but that could not be confirmed")?;
    print(b"Attested again: the evidence binds the new CA and this policy.\n")?;
    if let Some(path) = ca_out {
        ca_file::write(path, &deed.ca_certificate)
            .context("the store is initialised, and `sealkv attest` can still write its CA")?;
        print(format!("Wrote the CA certificate to {}\n", path.display()).as_bytes())?;
    }
    Ok(())
}
