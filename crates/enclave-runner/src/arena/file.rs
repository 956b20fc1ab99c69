//! Arenas that are mapped, shared, from one file.
//!
//! The file is a header page and then extents, in the order in which shards asked for them. The
//! header is [`MAGIC`] and a little-endian `u32` version. Each arena maps its own extents side by
//! side, so the engine sees one range. The file has no holes: a store into a hole on a full disk
//! would kill the process.

use std::fs::{File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use sealkv_store_core::arena::{Arena, ArenaOffset, ArenaSource, HostRefused, OutOfBounds, Word};

use super::mapping::{Mapping, allocate, on_bus_error, page_size, round_up};
use super::{MappedArena, MappedArenas};

const MAGIC: &[u8; 16] = b"sealkv arena\n\0\0\0";
const VERSION: u32 = 1;
const OWNER_ONLY: u32 = 0o600;

/// Maps the arenas of all shards from one file.
///
/// Another process that reads or changes the file sees and changes the live arenas. One that cuts
/// it short ends this process with `SIGBUS`, as with any mapped file, unless
/// [`FileSource::survive_truncation`] was called. The file stays locked until the source and all of
/// its arenas are dropped.
#[derive(Debug)]
pub struct FileSource {
    file: Arc<ArenaFile>,
}

impl FileSource {
    /// Starts an empty arena file at `path`, with mode 0600. An empty file or an earlier arena file
    /// is reused, and its content is lost.
    ///
    /// # Errors
    /// The file cannot be made, is in use, or is something other than an arena file. In the last
    /// two cases it is left as it was.
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let file = options.read(true).write(true).create(true).mode(OWNER_ONLY).open(path)?;
        if !file.metadata()?.is_file() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file"));
        }
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(ErrorKind::ResourceBusy, "another store is using it")
            }
            TryLockError::Error(error) => error,
        })?;
        check_reusable(&file)?;
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;

        let mut header = [MAGIC.as_slice(), &VERSION.to_le_bytes()].concat();
        header.resize(page_size(), 0);
        file.set_len(0)?;
        file.write_all_at(&header, 0)?;
        let end = AtomicU64::new(header.len() as u64);
        Ok(Self { file: Arc::new(ArenaFile { file, end, growing: Mutex::new(()) }) })
    }

    /// Makes a file that is cut short read as zeros, which the engine reports as tampering.
    ///
    /// This takes over the process's `SIGBUS` handler and keeps the file open for good, so it is
    /// for programs, not libraries.
    ///
    /// # Errors
    /// It was called before in this process.
    pub fn survive_truncation(&self) -> io::Result<()> {
        let taken = |_| io::Error::other("this process already guards an arena file");
        GUARDED.set(Arc::clone(&self.file)).map_err(taken)?;
        on_bus_error(restore_length);
        Ok(())
    }
}

static GUARDED: OnceLock<Arc<ArenaFile>> = OnceLock::new();

/// Runs in a signal handler. Returns whether the access that faulted is worth another try.
fn restore_length() -> bool {
    // Someone else may have restored the length since the fault. A fault with another cause
    // repeats at once, and soon uses these tries up.
    const MAX_FUTILE_TRIES: u32 = 10_000;
    static FUTILE_TRIES: AtomicU32 = AtomicU32::new(0);

    let Some(ArenaFile { file, end, .. }) = GUARDED.get().map(Arc::as_ref) else { return false };
    let end = end.load(SeqCst);
    if file.metadata().is_ok_and(|file| file.len() < end) && file.set_len(end).is_ok() {
        FUTILE_TRIES.store(0, SeqCst);
    }
    FUTILE_TRIES.fetch_add(1, SeqCst) < MAX_FUTILE_TRIES
}

fn check_reusable(file: &File) -> io::Result<()> {
    if file.metadata()?.len() == 0 {
        return Ok(());
    }
    let (mut magic, mut version) = ([0; MAGIC.len()], [0; 4]);
    let read = file.read_exact_at(&mut magic, 0);
    let reason = match read.and_then(|()| file.read_exact_at(&mut version, MAGIC.len() as u64)) {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
        Ok(()) if &magic == MAGIC => match u32::from_le_bytes(version) {
            VERSION => return Ok(()),
            other => format!("it is an arena file of version {other}, not {VERSION}"),
        },
        _ => "it exists and is not a sealkv arena file".to_owned(),
    };
    Err(io::Error::new(ErrorKind::InvalidData, format!("{reason}; remove it or name another file")))
}

impl ArenaSource for FileSource {
    fn create(&mut self) -> Result<Box<dyn Arena>, HostRefused> {
        Ok(self.map())
    }
}

impl MappedArenas for FileSource {
    fn map(&mut self) -> Box<dyn MappedArena> {
        let file = Arc::clone(&self.file);
        Box::new(FileArena { mapping: Mapping::EMPTY, extents: Vec::new(), file })
    }
}

#[derive(Debug)]
struct ArenaFile {
    file: File,
    /// Where the next extent starts.
    end: AtomicU64,
    growing: Mutex<()>,
}

struct Extent {
    offset: u64,
    len: usize,
}

struct FileArena {
    mapping: Mapping,
    extents: Vec<Extent>,
    file: Arc<ArenaFile>,
}

impl FileArena {
    fn extend(&mut self, len: u64) -> io::Result<()> {
        let total = round_up(len, page_size())?;
        let len = total - self.mapping.len();
        let ArenaFile { file, end, growing } = &*self.file;

        if len > self.mapping.room() {
            // The content is in the file, so moving means mapping it again. Doubling keeps that rare.
            let mut larger = Mapping::reserve(total.saturating_mul(2))?;
            for extent in &self.extents {
                larger.append_file(file, extent.offset, extent.len)?;
            }
            self.mapping = larger;
        }

        let _alone = growing.lock().unwrap_or_else(PoisonError::into_inner);
        let offset = end.load(SeqCst);
        allocate(file, offset, len)
            .and_then(|()| self.mapping.append_file(file, offset, len))
            // A failed allocation may keep some blocks, and the disk is short of them.
            .inspect_err(|_| drop(file.set_len(offset)))?;
        end.store(offset + len as u64, SeqCst);
        self.extents.push(Extent { offset, len });
        Ok(())
    }
}

impl MappedArena for FileArena {
    fn place(&self) -> (u64, u64) {
        self.mapping.place()
    }
}

impl Arena for FileArena {
    fn grow(&mut self, len: u64) -> Result<(), HostRefused> {
        if len <= self.mapping.len() as u64 {
            return Ok(());
        }
        self.extend(len).map_err(|_| HostRefused)
    }

    /// The pages leave this process, and their disk blocks stay.
    fn discard(&mut self, offset: ArenaOffset, len: u64) {
        self.mapping.release(offset, len);
    }

    fn read(&mut self, offset: ArenaOffset, words: &mut [Word]) -> Result<(), OutOfBounds> {
        self.mapping.read(offset, words)
    }

    fn write(&mut self, offset: ArenaOffset, words: &[Word]) {
        self.mapping.write(offset, words);
    }

    fn prefetch(&self, offset: ArenaOffset, len: usize) {
        self.mapping.prefetch(offset, len);
    }
}
