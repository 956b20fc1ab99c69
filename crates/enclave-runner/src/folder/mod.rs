//! A store's files on this machine: its [`Folder`], and the [`FileWitness`] and [`KeyFile`] beside it.
//!
//! Errors of the last two name their file. Those of a folder leave its path to the caller.

mod directory;
mod disk_file;
mod key_file;
mod new_file;
mod witness;

pub use directory::{BackupFile, Folder, open_source};
pub use key_file::KeyFile;
pub use new_file::NewFile;
pub use witness::FileWitness;

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};

pub(crate) const OWNER_ONLY: u32 = 0o600;

/// `DIR.key`.
pub fn default_key_file(dir: &Path) -> io::Result<PathBuf> {
    beside(dir, "key")
}

/// `DIR.witness`.
pub fn default_witness(dir: &Path) -> io::Result<PathBuf> {
    beside(dir, "witness")
}

/// Never a path inside `dir`, where a copy of the folder would take the file along.
fn beside(dir: &Path, extension: &str) -> io::Result<PathBuf> {
    let named = match dir.file_name() {
        Some(_) => dir.components().collect(),
        None => dir.canonicalize()?,
    };
    if named.file_name().is_none() {
        let reason = "nothing can lie beside the root folder; use a folder inside it";
        return Err(io::Error::new(ErrorKind::InvalidInput, reason));
    }
    Ok(named.with_added_extension(extension))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Those of `dir` and its parents that do not exist, deepest first.
pub(crate) fn missing_folders(dir: &Path) -> Vec<&Path> {
    let named = dir.ancestors().filter(|path| !path.as_os_str().is_empty());
    named.take_while(|path| !path.exists()).collect()
}

/// Durably makes `dir` and its parents, with mode 0700, if need be.
fn make_folders(dir: &Path) -> io::Result<()> {
    let missing = missing_folders(dir);
    if !missing.is_empty() {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    }
    missing.into_iter().try_for_each(sync_name)
}

/// Makes the name `path` survive a crash.
fn sync_name(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// Opens a regular file. Without the flag, a pipe in its place would hang the call.
fn open_regular(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::RUSR | Mode::WUSR)?);
    if !file.metadata()?.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
    }
    Ok(file)
}

/// Durably makes a file with mode 0600 and all of `bytes`. Returns false if `path` exists.
fn create_whole(path: &Path, bytes: &[u8]) -> io::Result<bool> {
    let created = NewFile::create(path).and_then(|mut file| {
        file.write_all(bytes)?;
        file.finish()
    });
    match created {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        outcome => outcome.map(|()| true),
    }
}
