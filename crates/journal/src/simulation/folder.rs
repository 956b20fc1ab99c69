//! A folder that knows what has reached its disk, and is as unkind as [`Storage`] allows.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::journal::lock;
use crate::{File, MAX_TRANSFER, Storage};

/// What happens to a call that changes something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It works.
    None,
    /// It fails, and does nothing.
    Before,
    /// It fails, after half of a write, all of a change of names, or with a sync's bytes forgotten.
    During,
}

#[derive(Clone, Default)]
struct Inode {
    cached: Vec<u8>,
    on_disk: Vec<u8>,
    /// What the next sync writes.
    dirty: Vec<Range<usize>>,
    reserved: usize,
}

#[derive(Clone)]
enum Change {
    Link(String, usize),
    Rename(String, String, usize),
    Unlink(String),
}

type Names = BTreeMap<String, usize>;

impl Change {
    fn apply(&self, names: &mut Names) {
        match self {
            Self::Link(name, inode) => drop(names.insert(name.clone(), *inode)),
            Self::Rename(from, to, inode) => {
                names.remove(from);
                names.insert(to.clone(), *inode);
            }
            Self::Unlink(name) => drop(names.remove(name)),
        }
    }
}

#[derive(Clone, Default)]
struct Disk {
    inodes: Vec<Inode>,
    names: Names,
    names_on_disk: Names,
    changes: Vec<Change>,
    capacity: Option<usize>,
}

impl Disk {
    fn change(&mut self, change: Change) {
        change.apply(&mut self.names);
        self.changes.push(change);
    }

    /// Whether `inode` may grow to `len`.
    fn check_room(&self, inode: usize, len: usize) -> io::Result<()> {
        let held = |inode: usize| self.inodes[inode].cached.len().max(self.inodes[inode].reserved);
        let (used, more) =
            (self.names.values().map(|it| held(*it)), len.saturating_sub(held(inode)));
        match self.capacity {
            Some(capacity) if more > 0 && used.sum::<usize>() + more > capacity => {
                Err(io::Error::new(ErrorKind::StorageFull, "No space left on device"))
            }
            _ => Ok(()),
        }
    }
}

type Faults = Arc<dyn Fn(&str) -> Fault + Send + Sync>;

/// A folder in memory. A clone is another handle to it.
#[derive(Clone, Default)]
pub struct MemoryFolder {
    disk: Arc<Mutex<Disk>>,
    faults: Arc<Mutex<Option<Faults>>>,
}

impl MemoryFolder {
    /// Another folder with the same content, and the same unsynced changes.
    #[must_use]
    pub fn copy(&self) -> Self {
        Self { disk: Arc::new(Mutex::new(lock(&self.disk).clone())), faults: Arc::default() }
    }

    /// Limits the bytes of all files together.
    pub fn set_capacity(&self, capacity: Option<usize>) {
        lock(&self.disk).capacity = capacity;
    }

    /// Lets nothing more be written or reserved, or anything.
    pub fn set_full(&self, is_full: bool) {
        self.set_capacity(is_full.then_some(0));
        if is_full {
            lock(&self.disk).inodes.iter_mut().for_each(|inode| inode.reserved = 0);
        }
    }

    /// Asks `faults` about each call that changes something, with the call's name.
    pub fn set_faults(&self, faults: impl Fn(&str) -> Fault + Send + Sync + 'static) {
        *lock(&self.faults) = Some(Arc::new(faults));
    }

    /// Every file, as a reader sees it.
    #[must_use]
    pub fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let disk = lock(&self.disk);
        disk.names
            .iter()
            .map(|(name, inode)| (name.clone(), disk.inodes[*inode].cached.clone()))
            .collect()
    }

    /// Puts a file there, synced.
    pub fn put(&self, name: &str, bytes: &[u8]) {
        let disk = &mut *lock(&self.disk);
        disk.names.insert(name.into(), disk.inodes.len());
        disk.names_on_disk.insert(name.into(), disk.inodes.len());
        disk.inodes.push(Inode { cached: bytes.into(), on_disk: bytes.into(), ..Inode::default() });
    }

    /// Keeps any of the unsynced changes of names, and any pieces of the unsynced writes, with
    /// rubbish between them. `below(n)` chooses a number under `n`.
    pub fn lose_power(&self, below: &mut dyn FnMut(usize) -> usize) {
        let disk = &mut *lock(&self.disk);
        for change in disk.changes.drain(..).filter(|_| below(2) == 0) {
            change.apply(&mut disk.names_on_disk);
        }
        disk.names = disk.names_on_disk.clone();
        for Inode { cached, on_disk, dirty, .. } in &mut disk.inodes {
            let (short, long) = (cached.len().min(on_disk.len()), cached.len().max(on_disk.len()));
            let len = [short, long, long, short + below(long - short + 1)][below(4)];
            on_disk.resize(len, [0, 0, 0xff, 0x5a][below(4)]);
            let (piece, keeps) = (1 << below(10), below(5));
            for range in dirty.drain(..) {
                let end = range.end.min(len).min(cached.len());
                for start in (range.start..end).step_by(piece).filter(|_| below(4) < keeps) {
                    let piece = start..end.min(start + piece);
                    on_disk[piece.clone()].copy_from_slice(&cached[piece]);
                }
            }
            cached.clone_from(on_disk);
        }
    }

    /// `work` hears whether it is to fail halfway.
    fn attempt<T>(
        &self,
        call: &str,
        work: impl FnOnce(&mut Disk, bool) -> io::Result<T>,
    ) -> io::Result<T> {
        let faults = lock(&self.faults).clone();
        let failed = || io::Error::other("Input/output error");
        match faults.map_or(Fault::None, |faults| faults(call)) {
            Fault::None => work(&mut lock(&self.disk), false),
            Fault::Before => Err(failed()),
            Fault::During => work(&mut lock(&self.disk), true).and(Err(failed())),
        }
    }

    fn handle(&self, inode: usize) -> Box<dyn File> {
        Box::new(Handle { folder: self.clone(), inode })
    }
}

impl Storage for MemoryFolder {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(lock(&self.disk).names.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(self.handle(*lock(&self.disk).names.get(name).ok_or(ErrorKind::NotFound)?))
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.attempt("create", |disk, _| {
            disk.change(Change::Link(name.into(), disk.inodes.len()));
            disk.inodes.push(Inode::default());
            Ok(self.handle(disk.inodes.len() - 1))
        })
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.attempt("rename", |disk, _| {
            let inode = *disk.names.get(from).ok_or(ErrorKind::NotFound)?;
            disk.change(Change::Rename(from.into(), to.into(), inode));
            Ok(())
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.attempt("remove", |disk, _| {
            disk.names.get(name).ok_or(ErrorKind::NotFound)?;
            disk.change(Change::Unlink(name.into()));
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.attempt("sync folder", |disk, _| {
            disk.changes.clear();
            disk.names_on_disk = disk.names.clone();
            Ok(())
        })
    }
}

struct Handle {
    folder: MemoryFolder,
    inode: usize,
}

impl File for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(lock(&self.folder.disk).inodes[self.inode].cached.len() as u64)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        assert!(bytes.len() <= MAX_TRANSFER);
        let disk = lock(&self.folder.disk);
        let source =
            disk.inodes[self.inode].cached.get(offset as usize..offset as usize + bytes.len());
        bytes.copy_from_slice(source.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        assert!(bytes.len() <= MAX_TRANSFER);
        self.folder.attempt("write", |disk, fails| {
            let bytes = &bytes[..if fails { bytes.len() / 2 } else { bytes.len() }];
            let range = offset as usize..offset as usize + bytes.len();
            disk.check_room(self.inode, range.end)?;
            let Inode { cached, dirty, .. } = &mut disk.inodes[self.inode];
            cached.resize(cached.len().max(range.end), 0);
            cached[range.clone()].copy_from_slice(bytes);
            dirty.push(range);
            Ok(())
        })
    }

    fn reserve(&self, len: u64) -> io::Result<()> {
        self.folder.attempt("reserve", |disk, _| {
            disk.check_room(self.inode, len as usize)?;
            disk.inodes[self.inode].reserved = disk.inodes[self.inode].reserved.max(len as usize);
            Ok(())
        })
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.folder.attempt("truncate", |disk, _| {
            let inode = &mut disk.inodes[self.inode];
            inode.cached.truncate(len as usize);
            inode.reserved = 0;
            Ok(())
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.folder.attempt("sync", |disk, fails| {
            let Inode { cached, on_disk, dirty, .. } = &mut disk.inodes[self.inode];
            on_disk.resize(cached.len(), 0);
            for range in dirty.drain(..).filter(|_| !fails) {
                let range = range.start.min(cached.len())..range.end.min(cached.len());
                on_disk[range.clone()].copy_from_slice(&cached[range]);
            }
            Ok(())
        })
    }
}
