//! The journal's [`Storage`], as a directory or as one backup file.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{AtFlags, Dir, Mode, OFlags};
use sealkv_journal::{BACKUP_NAME, Storage, is_store_file};

use super::disk_file::DiskFile;
use super::{make_folders, open_regular};

type Opened = io::Result<Box<dyn sealkv_journal::File>>;

/// A directory, locked for as long as this value lives.
///
/// Every name is looked up in the directory that was locked, even if its path leads elsewhere by
/// then. The lock is on the directory itself, so there is no lock file to go stale or be copied.
#[derive(Debug)]
pub struct Folder {
    directory: File,
    writable: bool,
}

impl Folder {
    /// Opens `dir` for a store, and makes it and its parents, with mode 0700, if need be.
    ///
    /// # Errors
    /// It cannot be made or opened, or it is in use.
    pub fn open(dir: &Path) -> io::Result<Self> {
        make_folders(dir)?;
        Self::locked(dir, true)
    }

    /// Opens `dir` to be read. It makes and changes nothing, and keeps only writers out.
    ///
    /// # Errors
    /// It cannot be opened, or a store is running in it.
    pub fn read_only(dir: &Path) -> io::Result<Self> {
        Self::locked(dir, false)
    }

    fn locked(dir: &Path, writable: bool) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let directory = File::from(rustix::fs::open(dir, flags, Mode::empty())?);
        match if writable { directory.try_lock() } else { directory.try_lock_shared() } {
            Ok(()) => Ok(Self { directory, writable }),
            Err(TryLockError::Error(error)) => Err(error),
            Err(TryLockError::WouldBlock) => Err(io::Error::new(
                ErrorKind::ResourceBusy,
                "it is in use by another server or program, which holds its lock; stop that one, \
                 or name another folder",
            )),
        }
    }

    fn open_at(&self, name: &str, flags: OFlags) -> Opened {
        let flags = flags | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file =
            rustix::fs::openat(&self.directory, plain(name)?, flags, Mode::RUSR | Mode::WUSR)?;
        Ok(Box::new(DiskFile(file.into())))
    }

    fn to_change(&self) -> io::Result<&File> {
        if self.writable { Ok(&self.directory) } else { Err(read_only()) }
    }
}

/// `name`, if it cannot lead out of the folder.
fn plain(name: &str) -> io::Result<&str> {
    if name.contains('/') || matches!(name, "" | "." | "..") {
        return Err(io::Error::new(ErrorKind::InvalidInput, "that is not a file's name"));
    }
    Ok(name)
}

fn read_only() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "it is open for reading only")
}

impl Storage for Folder {
    fn list(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.directory)? {
            let entry = entry?;
            let name = entry.file_name().to_str().ok().filter(|name| is_store_file(name));
            names.extend(name.map(str::to_owned));
        }
        names.sort();
        Ok(names)
    }

    fn open(&self, name: &str) -> Opened {
        self.open_at(name, if self.writable { OFlags::RDWR } else { OFlags::RDONLY })
    }

    /// An old file of that name is unlinked, not emptied, so its readers and links keep its bytes.
    fn create(&self, name: &str) -> Opened {
        match self.remove(name) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => self.open_at(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL),
        }
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let directory = self.to_change()?;
        Ok(rustix::fs::renameat(directory, plain(from)?, directory, plain(to)?)?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(self.to_change()?, plain(name)?, AtFlags::empty())?)
    }

    fn sync(&self) -> io::Result<()> {
        self.to_change()?.sync_all()
    }
}

/// One file, offered for reading under the name [`BACKUP_NAME`].
#[derive(Debug)]
pub struct BackupFile(PathBuf);

impl BackupFile {
    /// The backup at `path`.
    ///
    /// # Errors
    /// It cannot be read, or is not a regular file.
    pub fn open(path: &Path) -> io::Result<Self> {
        open_regular(path, OFlags::RDONLY)?;
        std::path::absolute(path).map(Self)
    }
}

impl Storage for BackupFile {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(vec![BACKUP_NAME.into()])
    }

    fn open(&self, name: &str) -> Opened {
        if name != BACKUP_NAME {
            return Err(ErrorKind::NotFound.into());
        }
        Ok(Box::new(DiskFile(open_regular(&self.0, OFlags::RDONLY)?)))
    }

    fn create(&self, _: &str) -> Opened {
        Err(read_only())
    }

    fn rename(&self, _: &str, _: &str) -> io::Result<()> {
        Err(read_only())
    }

    fn remove(&self, _: &str) -> io::Result<()> {
        Err(read_only())
    }

    fn sync(&self) -> io::Result<()> {
        Err(read_only())
    }
}

/// The folder or the backup at `path`, to be read. The flag says whether it is a backup.
///
/// # Errors
/// It cannot be opened, or a store is running in it.
pub fn open_source(path: &Path) -> io::Result<(Arc<dyn Storage>, bool)> {
    Ok(if fs::metadata(path)?.is_dir() {
        (Arc::new(Folder::read_only(path)?), false)
    } else {
        (Arc::new(BackupFile::open(path)?), true)
    })
}
