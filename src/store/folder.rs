//! The settings of a store with a folder, and opening or restoring one.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sealkv_enclave_runner::arena::MappedSource;
use sealkv_enclave_runner::folder::{
    FileWitness, Folder, KeyFile, default_key_file, default_witness, open_source,
};
use sealkv_journal::{Fsync, Restore, Storage, Stored, Surroundings, Terms, Unobserved, Witness};

use super::durable::Durable;
use super::shared::wall_clock;
use super::{Builder, Error, Result, Store};

/// What a [`Builder`] was told. A setting that was not is `None`.
#[derive(Clone, Debug, Default)]
pub(super) struct FolderSettings {
    fsync: Option<Fsync>,
    strict_reads: Option<bool>,
    key_file: Option<PathBuf>,
    witness: Option<SharedWitness>,
}

impl FolderSettings {
    pub fn is_empty(&self) -> bool {
        matches!(self, Self { fsync: None, strict_reads: None, key_file: None, witness: None })
    }

    fn terms(&self) -> Terms {
        let (fsync, strict_reads) =
            (self.fsync.unwrap_or_default(), self.strict_reads == Some(true));
        Terms { fsync, strict_reads, ..Terms::default() }
    }

    fn key_file(&self, dir: &Path) -> std::io::Result<PathBuf> {
        self.key_file.clone().map_or_else(|| default_key_file(dir), Ok)
    }

    fn witness(&self, dir: &Path) -> std::io::Result<Box<dyn Witness>> {
        Ok(match self.witness.clone() {
            Some(witness) => Box::new(witness),
            None => Box::new(FileWitness::new(default_witness(dir)?)),
        })
    }
}

/// A builder can be cloned, and a witness cannot.
#[derive(Clone)]
struct SharedWitness(Arc<Mutex<dyn Witness>>);

impl SharedWitness {
    fn lock(&self) -> MutexGuard<'_, dyn Witness + 'static> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Witness for SharedWitness {
    fn read(&mut self) -> Result<Option<Vec<u8>>, String> {
        self.lock().read()
    }

    fn swap(&mut self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, String> {
        self.lock().swap(expected, new)
    }
}

impl fmt::Debug for SharedWitness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Witness")
    }
}

fn surroundings(storage: Arc<dyn Storage>, key: &Arc<KeyFile>) -> Surroundings {
    Surroundings { storage, sealer: Arc::clone(key) as _, observer: Arc::new(Unobserved) }
}

fn read_unowned(surroundings: Surroundings, path: &Path) -> Result<Stored> {
    let stored = Stored::read(surroundings).map_err(|refusal| Error::refused(path, refusal))?;
    if !stored.charter().is_empty() {
        return Err(Error::invalid(
            "that store has an owner's policy, so only `sealkv serve` opens it",
        ));
    }
    Ok(stored)
}

/// The settings for [`open`](Builder::open).
impl Builder {
    /// Says what a call waits for, and so what a crash or a rollback can lose. The default is
    /// [`Fsync::EverySec`].
    pub fn fsync(mut self, level: Fsync) -> Self {
        self.folder.fsync = Some(level);
        self
    }

    /// Makes every call ask the witness whether another instance has taken the store over. Without
    /// this, a store may answer reads for about a second after that.
    pub fn strict_reads(mut self, strict: bool) -> Self {
        self.folder.strict_reads = Some(strict);
        self
    }

    /// Names the file with the store's key, in place of `DIR.key`. A new store makes it if it is
    /// missing. Whoever reads it can open the folder and the backups, and without it nobody can.
    pub fn key_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.folder.key_file = Some(path.into());
        self
    }

    /// Names the witness's file, in place of `DIR.witness`. Whoever can put an older copy of both
    /// the folder and this file back can roll the store back.
    pub fn witness_file(self, path: impl Into<PathBuf>) -> Self {
        self.witness(FileWitness::new(path.into()))
    }

    /// Uses another [`Witness`], such as etcd.
    pub fn witness(mut self, witness: impl Witness + 'static) -> Self {
        self.folder.witness = Some(SharedWitness(Arc::new(Mutex::new(witness))));
        self
    }

    /// Opens the store in the folder `dir`, or makes one there. With an
    /// [`arena_file`](Builder::arena_file), a store that was closed is open again at once.
    ///
    /// # Errors
    /// [`ErrorKind::Refused`](crate::ErrorKind::Refused) if the folder is not the store's latest, or
    /// the key is wrong. [`ErrorKind::Unavailable`](crate::ErrorKind::Unavailable) if the witness is
    /// away. [`ErrorKind::Io`](crate::ErrorKind::Io) if a file cannot be used, or the folder is open
    /// already.
    pub fn open(self, dir: impl AsRef<Path>) -> Result<Store> {
        let (dir, config) = (dir.as_ref(), self.checked_config()?);
        let failed = |error| Error::io(format!("cannot open {}", dir.display()), error);
        let refused = |refusal| Error::refused(dir, refusal);
        let folder = Arc::new(Folder::open(dir).map_err(failed)?);
        let key = self.folder.key_file(dir).and_then(|path| KeyFile::open(&path, &*folder));
        let stored = read_unowned(surroundings(folder, &Arc::new(key.map_err(failed)?)), dir)?;
        let (terms, witness) = (self.folder.terms(), self.folder.witness(dir).map_err(failed)?);
        let journal =
            stored.open(terms, witness, &config, &mut *self.arenas()?).map_err(refused)?;
        journal.load(wall_clock()).map_err(refused)?;
        self.finish(Arc::clone(journal.engine()), Some(Durable::start(journal)?))
    }

    /// Rolls a store back on purpose: makes the empty folder `dir` the store that `source` was, and
    /// opens it. `source` is a [backup](Store::backup), or a copy of the store's folder.
    ///
    /// It needs the key file that `source` was sealed under. If the witness is the old store's, that
    /// store is fenced, and its folder is refused from then on.
    ///
    /// # Errors
    /// As [`open`](Builder::open), and [`ErrorKind::Refused`](crate::ErrorKind::Refused) if `dir`
    /// has a store.
    pub fn restore(self, source: impl AsRef<Path>, dir: impl AsRef<Path>) -> Result<Store> {
        let (source, dir, config) = (source.as_ref(), dir.as_ref(), self.checked_config()?);
        let failed = |error| {
            Error::io(format!("cannot restore {} to {}", source.display(), dir.display()), error)
        };
        let key = self.folder.key_file(dir).and_then(|path| KeyFile::read_only(&path));
        let key = Arc::new(key.map_err(failed)?);
        let stored =
            read_unowned(surroundings(open_source(source).map_err(failed)?.0, &key), source)?;
        let order = Restore {
            target: surroundings(Arc::new(Folder::open(dir).map_err(failed)?), &key),
            terms: self.folder.terms(),
            witness: self.folder.witness(dir).map_err(failed)?,
            former_witness: None,
            allow_rollback: true,
        };
        stored
            .restore(order, &config, &mut MappedSource)
            .map_err(|it| Error::refused(source, it))?;
        self.open(dir)
    }
}
