//! The owner's commands.

pub mod credential_file;
pub mod init;
pub mod policy;
pub mod policy_file;
pub mod recovery_file;
mod secret_file;

use anyhow::{Result, ensure};
use sealkv_client::{Builder, Credential, blocking};

/// Whether the evidence of `client`'s connection names exactly this policy.
fn check_binding(client: &blocking::Client, credential: &Credential, policy: &str) -> Result<()> {
    let bound = client.attestation().map(|verified| verified.claims().policy_hash);
    ensure!(
        bound == Some(credential.policy_hash(policy)),
        "the store's evidence binds another policy; someone may have changed it just now, and \
         `sealkv policy --show` prints it"
    );
    Ok(())
}

/// Attests once more, and checks that the new evidence names `policy`. Returns what that evidence
/// says is missing against rollback.
fn confirm(builder: Builder, credential: &Credential, policy: &str) -> Result<String> {
    let client = builder.connect_blocking()?;
    check_binding(&client, credential, policy)?;
    Ok(client.attestation().as_ref().map(super::attest::gaps).unwrap_or_default())
}
