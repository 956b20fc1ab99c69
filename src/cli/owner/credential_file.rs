//! The owner's credential, and with it the pins that say to which store alone it may be sent.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use sealkv_client::{Credential, Deed, Identity};
use toml_edit::DocumentMut;

use super::secret_file::Kind;
use crate::cli::text_file::read_text;
use crate::cli::trust::{Trust, parse_digest};

pub(super) const KIND: Kind = Kind { name: "credential", flag: "--credential" };

pub fn beside(policy: &Path) -> PathBuf {
    policy.with_extension("credential")
}

/// `enclave` is what answered `init`, or `None` in native mode.
pub(super) fn text(deed: &Deed, enclave: Option<&Identity>) -> String {
    let mut text = format!(
        "# The owner's credential for the sealkv store {}.\n\
         # Whoever has it can read and change the policy. Keep it off the host.\n\
         secret = \"{}\"\n\
         ca-fingerprint = \"{}\"\n",
        hex::encode(deed.store_id),
        hex::encode(&deed.credential.0),
        hex::encode(deed.ca_fingerprint()),
    );
    if let Some(Identity { signer, product, svn, .. }) = enclave {
        let signer = hex::encode(signer);
        text += &format!("mrsigner = \"{signer}\"\nproduct-id = {product}\nmin-svn = {svn}\n");
    }
    text
}

/// Returns the credential, and adds its pins to `trust`. A flag may narrow them but not differ.
pub fn read(path: &Path, trust: &mut Trust) -> Result<Credential> {
    read_text(path).and_then(|text| parse(&text, trust)).with_context(|| {
        format!("cannot use the credential {} (--credential names another)", path.display())
    })
}

fn parse(text: &str, trust: &mut Trust) -> Result<Credential> {
    const FOREIGN: &str = "it is not a file that `sealkv init` wrote";
    // The parser's own message would quote the secret.
    let file: DocumentMut = text.parse().ok().context(FOREIGN)?;
    ensure!(
        !file.contains_key("recovery-key"),
        "it is a recovery key, not a credential; the credential's name ends in .credential by default"
    );
    let digest = |key: &str| {
        let value = file.get(key).map(|value| parse_digest(value.as_str().unwrap_or_default()));
        value.transpose().map_err(|cause| anyhow!("'{key}': {cause}"))
    };
    let number = |key: &str| {
        let value = file.get(key).map(|value| u16::try_from(value.as_integer().unwrap_or(-1)));
        value.transpose().map_err(|_| anyhow!("'{key}': expected a number up to 65535"))
    };
    let secret = digest("secret")?.context(FOREIGN)?;
    let ca = digest("ca-fingerprint")?.context(FOREIGN)?;
    pin(&mut trust.ca_fingerprint, Some(ca), "--ca-fingerprint")?;
    pin(&mut trust.mrsigner, digest("mrsigner")?, "--mrsigner")?;
    pin(&mut trust.product_id, number("product-id")?, "--product-id")?;
    trust.min_svn = trust.min_svn.max(number("min-svn")?);
    Ok(Credential(secret.into()))
}

fn pin<T: Copy + PartialEq>(given: &mut Option<T>, kept: Option<T>, flag: &str) -> Result<()> {
    ensure!(given.zip(kept).is_none_or(|(given, kept)| given == kept), "it contradicts {flag}");
    *given = given.or(kept);
    Ok(())
}
