//! A file that appears whole or not at all, and never in place of another.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use tempfile::NamedTempFile;

use super::{open_regular, parent, sync_name};

/// A file with mode 0600, under a temporary name. It is removed unless it is finished.
#[derive(Debug)]
pub struct NewFile {
    file: NamedTempFile,
    path: PathBuf,
}

fn exists() -> io::Error {
    io::Error::new(
        ErrorKind::AlreadyExists,
        "it exists, and nothing is overwritten; name a new file",
    )
}

impl NewFile {
    /// Begins the file that will be at `path`.
    ///
    /// # Errors
    /// `path` exists, or its folder cannot be written.
    pub fn create(path: &Path) -> io::Result<Self> {
        if path.symlink_metadata().is_ok() {
            return Err(exists());
        }
        // The error for a missing folder would name the temporary file.
        parent(path).metadata()?;
        let file = tempfile::Builder::new().prefix(".sealkv-").make_in(parent(path), |path| {
            open_regular(path, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)
        })?;
        Ok(Self { file, path: path.into() })
    }

    /// Gives it its name, durably.
    ///
    /// # Errors
    /// The disk failed, or the name has been taken meanwhile.
    pub fn finish(self) -> io::Result<()> {
        self.file.as_file().sync_all()?;
        match self.file.persist_noclobber(&self.path) {
            Ok(_) => sync_name(&self.path),
            Err(refused) if refused.error.kind() == ErrorKind::AlreadyExists => Err(exists()),
            Err(refused) => Err(refused.error),
        }
    }
}

impl Write for NewFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.as_file_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
