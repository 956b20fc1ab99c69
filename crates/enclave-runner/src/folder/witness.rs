//! A witness in a file. `docs/server.md` gives its bytes.
//!
//! The file has two slots, a page apart. A swap writes one and syncs it while the other holds the
//! last record safely, and then copies it to the other without waiting. So a crash can spoil only
//! a swap that was never confirmed, and at rest both slots hold the latest record: damage to one
//! cannot bring an older one back.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{self, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::OFlags;
use sealkv_journal::{MAX_RECORD_LEN, Witness};
use sha2::{Digest, Sha256};

use super::{create_whole, make_folders, open_regular, parent, sync_name};

const MAGIC: &[u8; 16] = b"sealkv witness\n\0";
const VERSION: u32 = 1;
const SLOT_LEN: usize = 512;
const CHECKED_LEN: usize = SLOT_LEN - 32;
const SECOND_SLOT: usize = 4096;
const FILE_LEN: usize = SECOND_SLOT + SLOT_LEN;

const LOCK_PATIENCE: Duration = Duration::from_secs(2);

/// A compare-and-swap between processes. It guards a store only while the file is out of reach of
/// whoever can change the store's folder.
#[derive(Debug)]
pub struct FileWitness {
    path: PathBuf,
    /// Whoever made the file may have died before its name was durable.
    is_name_synced: bool,
}

impl FileWitness {
    /// The witness at `path`. The first swap makes the file and its folders, and nothing else does.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { path: path::absolute(&path).unwrap_or(path), is_name_synced: false }
    }

    /// Makes its folders, and finds out whether a first swap could make the file. `made` gets the
    /// folders that were missing, deepest first.
    #[cfg(feature = "service")]
    pub(crate) fn prepare(&self, made: &mut Vec<PathBuf>) -> Result<(), String> {
        if self.path.symlink_metadata().is_ok() {
            return Ok(());
        }
        let folder = parent(&self.path);
        made.splice(..0, super::missing_folders(folder).into_iter().map(PathBuf::from));
        match make_folders(folder).and_then(|()| super::NewFile::create(&self.path)) {
            Err(error) if !self.path.exists() => Err(self.failed(&error)),
            _ => Ok(()),
        }
    }

    /// Each call opens the path anew, so a file that was removed or replaced shows at once.
    fn lock(&self, access: OFlags) -> io::Result<Option<File>> {
        let file = match open_regular(&self.path, access) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => file?,
        };
        let deadline = Instant::now() + LOCK_PATIENCE;
        loop {
            match if access == OFlags::RDWR { file.try_lock() } else { file.try_lock_shared() } {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    thread::sleep(Duration::from_micros(200));
                }
                Err(_) => return Err(io::Error::other("another process keeps it locked")),
            }
        }
    }

    fn try_swap(&mut self, expected: Option<&[u8]>, new: &[u8]) -> io::Result<bool> {
        if new.len() > MAX_RECORD_LEN {
            return Err(io::Error::other("the record is too long"));
        }
        let Some(file) = self.lock(OFlags::RDWR)? else {
            if expected.is_some() {
                return Ok(false);
            }
            make_folders(parent(&self.path))?;
            let slot = encode(0, new);
            let whole = [&slot[..], &[0; SECOND_SLOT - SLOT_LEN], &slot].concat();
            return create_whole(&self.path, &whole);
        };
        let Latest { number, record, behind } = Latest::read(&file)?;
        if expected != Some(&record) {
            return Ok(false);
        }
        if !self.is_name_synced {
            sync_name(&self.path)?;
            self.is_name_synced = true;
        }
        if let Some(offset) = behind {
            file.write_all_at(&encode(number, &record), offset)?;
            file.sync_data()?;
        }
        // The slots take turns, so the one that was synced last is not the one that is written.
        let number = number.checked_add(1).ok_or_else(damaged)?;
        let [first, second] = [number, !number].map(|turn| turn % 2 * SECOND_SLOT as u64);
        let slot = encode(number, new);
        file.write_all_at(&slot, first)?;
        file.sync_data()?;
        file.write_all_at(&slot, second).map(|()| true)
    }

    fn failed(&self, error: &io::Error) -> String {
        format!("the witness file {} failed: {error}", self.path.display())
    }
}

impl Witness for FileWitness {
    fn read(&mut self) -> Result<Option<Vec<u8>>, String> {
        let latest =
            self.lock(OFlags::RDONLY).and_then(|file| file.as_ref().map(Latest::read).transpose());
        Ok(latest.map_err(|error| self.failed(&error))?.map(|latest| latest.record))
    }

    fn swap(&mut self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, String> {
        self.try_swap(expected, new).map_err(|error| self.failed(&error))
    }
}

struct Latest {
    number: u64,
    record: Vec<u8>,
    /// The offset of the slot that does not hold it, if one does not.
    behind: Option<u64>,
}

impl Latest {
    fn read(file: &File) -> io::Result<Self> {
        let mut bytes = [0; FILE_LEN];
        let len = file.read_at(&mut bytes, 0)?;
        let slots = [&bytes[..SLOT_LEN], &bytes[SECOND_SLOT..]];
        if len > 0 && !slots.iter().any(|slot| slot.starts_with(MAGIC)) {
            return Err(invalid("it is not a sealkv witness; name another file"));
        }
        let [first, second] = [decode(slots[0])?, decode(slots[1])?];
        let behind =
            (first != second).then_some(if first > second { SECOND_SLOT as u64 } else { 0 });
        let (number, record) = first.max(second).filter(|_| len == FILE_LEN).ok_or_else(damaged)?;
        if behind.is_some() {
            // Its writer may have died before the sync, and what is once seen must stay.
            file.sync_data()?;
        }
        Ok(Self { number, record: record.to_vec(), behind })
    }
}

fn invalid(reason: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, reason)
}

fn damaged() -> io::Error {
    invalid(
        "it is damaged or cut short; move the file aside or name another, and `sealkv restore \
         --allow-rollback` can then give the store a new one",
    )
}

fn encode(number: u64, record: &[u8]) -> Vec<u8> {
    let len = (record.len() as u32).to_le_bytes();
    let mut slot =
        [MAGIC, &VERSION.to_le_bytes()[..], &len, &number.to_le_bytes(), record].concat();
    slot.resize(CHECKED_LEN, 0);
    slot.extend(Sha256::digest(&slot));
    slot
}

/// The number and record in a slot, unless it is torn.
fn decode(slot: &[u8]) -> io::Result<Option<(u64, &[u8])>> {
    let (checked, sum) = slot.split_at(CHECKED_LEN);
    let fields = || {
        let rest = checked.strip_prefix(MAGIC).filter(|_| Sha256::digest(checked)[..] == *sum)?;
        let (version, rest) = rest.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (number, rest) = rest.split_first_chunk()?;
        let record = rest.get(..u32::from_le_bytes(*len) as usize);
        Some((u32::from_le_bytes(*version), u64::from_le_bytes(*number), record))
    };
    match fields() {
        Some((VERSION, number, record)) => Ok(record.map(|record| (number, record))),
        Some(_) => Err(invalid("it is of another version than 1; use the sealkv that made it")),
        None => Ok(None),
    }
}
