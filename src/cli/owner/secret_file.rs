//! A file for a secret that exists only once, and so has its place before it is made.

use std::fs::{self, File, OpenOptions};
use std::io::{Seek, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// More than any such file takes.
const ROOM: usize = 1024;

/// What a secret is called, and the flag that names its file.
#[derive(Clone, Copy)]
pub struct Kind {
    pub name: &'static str,
    pub flag: &'static str,
}

/// A new file that only its owner can read, with room on the disk. Unless filled, it is removed.
pub struct Reserved<'a> {
    path: &'a Path,
    kind: Kind,
    file: File,
    filled: bool,
}

impl<'a> Reserved<'a> {
    pub fn create(path: &'a Path, kind: Kind) -> Result<Self> {
        let (Kind { name, flag }, place) = (kind, path.display());
        ensure!(
            path.symlink_metadata().is_err(),
            "{place} exists, and a {name} is never overwritten; if its store is gone, remove it, or \
             name another file with {flag}"
        );
        let failed = || format!("cannot write the {name} {place}, so nothing was sent");
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        let mut reserved = Self { path, kind, file: file.with_context(failed)?, filled: false };
        let note = format!("# `sealkv init` did not finish. This is no {name}.\n");
        reserved.replace(&format!("{note:ROOM$}")).with_context(failed)?;
        Ok(reserved)
    }

    fn replace(&mut self, text: &str) -> Result<()> {
        self.file.rewind()?;
        self.file.write_all(text.as_bytes())?;
        self.file.set_len(text.len() as u64)?;
        Ok(self.file.sync_all()?)
    }

    /// Returns a line that says what was written. `way_out` ends the error.
    pub fn fill(mut self, text: &str, way_out: &str) -> Result<String> {
        let (name, place) = (self.kind.name, self.path.display());
        self.replace(text)
            .with_context(|| format!("cannot write the {name} {place}, so {way_out}"))?;
        self.filled = true;
        // This makes the name durable too. Not every file system can do it.
        if let Some(folder) = std::path::absolute(self.path)?.parent() {
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
        Ok(format!("Wrote the owner's {name} to {place}\n"))
    }
}

impl Drop for Reserved<'_> {
    fn drop(&mut self) {
        if !self.filled {
            let _ = fs::remove_file(self.path);
        }
    }
}
