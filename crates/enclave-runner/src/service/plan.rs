//! What is to be served, and how `sealkv` hands that to the program that runs the enclave.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sealkv_actors::control::{Start, VERSION};

const FLAG: &str = "--sealkv-plan";

/// A server's settings, with every default filled in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// What the trusted side is told. Its address is the one to bind.
    pub start: Start,
    /// The file that holds the arena, if any.
    pub arena_file: Option<PathBuf>,
}

impl Plan {
    /// The arguments that make a runner program serve this plan.
    #[must_use]
    pub fn to_arguments(&self) -> Vec<OsString> {
        let words = [FLAG.into(), VERSION.to_string(), hex::encode(self.start.encode())];
        let file = self.arena_file.clone().map(OsString::from);
        words.into_iter().map(OsString::from).chain(file).collect()
    }

    /// The plan in `arguments`, if they are meant as one.
    ///
    /// # Errors
    /// They come from another version.
    pub fn from_arguments(arguments: &[OsString]) -> Result<Option<Self>> {
        let [flag, version, start, file @ ..] = arguments else { return Ok(None) };
        if flag != FLAG {
            return Ok(None);
        }
        let bytes = hex::decode(start.as_encoded_bytes()).ok();
        let start = bytes.filter(|_| *version == *VERSION.to_string());
        let start = start.and_then(|bytes| Start::decode(&bytes).ok()).context(
            "the runner is from another version of sealkv; `cargo xtask enclave` builds it anew",
        )?;
        Ok(Some(Self { start, arena_file: file.first().map(PathBuf::from) }))
    }
}
