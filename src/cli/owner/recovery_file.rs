//! The owner's recovery key. It has a file of its own, since it is needed only to move a store.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use sealkv_client::RecoveryKey;
use toml_edit::DocumentMut;

use super::secret_file::Kind;
use crate::cli::text_file::read_text;
use crate::cli::trust::parse_digest;

pub(super) const KIND: Kind = Kind { name: "recovery key", flag: "--recovery-key" };

pub(super) fn beside(credential: &Path) -> PathBuf {
    credential.with_extension("recovery-key")
}

pub(super) fn text(store_id: [u8; 16], key: &RecoveryKey) -> String {
    format!(
        "# The recovery key for the sealkv store {}.\n\
         # Whoever has it and the store's files can read all data. Keep it offline.\n\
         recovery-key = \"{}\"\n",
        hex::encode(store_id),
        hex::encode(&key.0),
    )
}

pub fn read(path: &Path) -> Result<RecoveryKey> {
    let parse = |text: String| {
        // The parser's own message would quote the secret.
        let file = text.parse::<DocumentMut>().ok();
        ensure!(
            !file.as_ref().is_some_and(|file| file.contains_key("secret")),
            "it is a credential, not a recovery key; that one's name ends in .recovery-key by default"
        );
        let digits = file.as_ref().and_then(|file| file.get("recovery-key")?.as_str());
        let digits = digits.context("it is not a recovery key that `sealkv init` wrote")?;
        parse_digest(digits).map(|key| RecoveryKey(key.into())).map_err(|cause| anyhow!(cause))
    };
    let key = read_text(path).and_then(parse);
    key.with_context(|| format!("cannot use the recovery key {}", path.display()))
}
