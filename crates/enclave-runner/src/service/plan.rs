//! What is to be served, and how `sealkv` hands that to the program that runs the enclave.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sealkv_actors::control::{Start, VERSION};

const FLAG: &str = "--sealkv-plan";

/// A server's settings. It names the files that hold secrets, and holds none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What the trusted side is told. Its address is the one to bind.
    pub start: Start,
    /// The file that holds the arena, if any.
    pub arena_file: Option<PathBuf>,
    /// The store's folder, or the backup to check.
    pub dir: Option<PathBuf>,
    /// The key file, if it is not the default.
    pub key_file: Option<PathBuf>,
    /// The folder or backup to restore.
    pub restore_from: Option<PathBuf>,
    /// The name of the fsync level, if one was asked for.
    pub fsync: Option<String>,
    /// The absolute path of the file witness, if one was asked for.
    pub witness_file: Option<String>,
    /// The URL of the etcd witness, if one was asked for.
    pub etcd_url: Option<String>,
    /// The files of etcd's CA, of the client certificate, and of its key.
    pub etcd_tls: [Option<PathBuf>; 3],
}

impl Plan {
    /// The key file of the store in `dir`.
    pub(super) fn key_path(&self, dir: &Path) -> io::Result<PathBuf> {
        self.key_file.clone().map_or_else(|| crate::folder::default_key_file(dir), Ok)
    }

    /// The arguments that make a runner program serve this plan. What is absent is an empty one.
    #[must_use]
    pub fn to_arguments(&self) -> Vec<OsString> {
        let words = [FLAG.into(), VERSION.to_string(), hex::encode(self.start.encode())];
        let texts = [&self.fsync, &self.witness_file, &self.etcd_url];
        let texts = words.into_iter().chain(texts.map(|text| text.clone().unwrap_or_default()));
        let paths = [&self.arena_file, &self.dir, &self.key_file, &self.restore_from];
        let paths =
            paths.into_iter().chain(&self.etcd_tls).map(|path| path.clone().unwrap_or_default());
        texts.map(OsString::from).chain(paths.map(OsString::from)).collect()
    }

    /// The plan in `arguments`, if they are meant as one.
    ///
    /// # Errors
    /// They come from another version.
    pub fn from_arguments(arguments: &[OsString]) -> Result<Option<Self>> {
        let [flag, version, start, rest @ ..] = arguments else { return Ok(None) };
        if flag != FLAG {
            return Ok(None);
        }
        let plan = || {
            let bytes = hex::decode(start.as_encoded_bytes()).ok();
            let bytes = bytes.filter(|_| *version == *VERSION.to_string())?;
            let rest = <&[OsString; 10]>::try_from(rest).ok()?;
            let [fsync, witness_file, etcd_url, paths @ ..] =
                rest.clone().map(|word| Some(word).filter(|word| !word.is_empty()));
            let [arena_file, dir, key_file, restore_from, etcd_tls @ ..] =
                paths.map(|path| path.map(PathBuf::from));
            let text = |word: Option<OsString>| word.map(OsString::into_string).transpose().ok();
            Some(Self {
                start: Start::decode(&bytes).ok()?,
                arena_file,
                dir,
                key_file,
                restore_from,
                fsync: text(fsync)?,
                witness_file: text(witness_file)?,
                etcd_url: text(etcd_url)?,
                etcd_tls,
            })
        };
        plan().map(Some).context(
            "the runner is from another version of sealkv; `cargo xtask enclave` builds it anew",
        )
    }
}
