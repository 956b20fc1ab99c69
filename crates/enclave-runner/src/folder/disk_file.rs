//! One open file of a store.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

pub(super) struct DiskFile(pub File);

/// A write past `ulimit -f` raises a signal that ends a process which has not asked for it.
fn check_size_limit(len: u64) -> io::Result<()> {
    match getrlimit(Resource::Fsize).current {
        Some(limit) if len > limit => Err(Errno::FBIG.into()),
        _ => Ok(()),
    }
}

impl DiskFile {
    #[cfg(target_os = "linux")]
    fn allocate(&self, offset: u64, len: u64) -> Result<(), Errno> {
        let keep_size = rustix::fs::FallocateFlags::KEEP_SIZE;
        rustix::io::retry_on_intr(|| rustix::fs::fallocate(&self.0, keep_size, offset, len))
    }

    #[cfg(not(target_os = "linux"))]
    fn allocate(&self, _offset: u64, _len: u64) -> Result<(), Errno> {
        Err(Errno::OPNOTSUPP)
    }

    /// The next best thing to a reservation. A write may still find the disk full.
    fn check_free_space(&self, len: u64) -> Result<(), Errno> {
        let disk = rustix::fs::fstatvfs(&self.0)?;
        // Some file systems do not know their size, and say 0.
        let is_short = disk.f_blocks != 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < len;
        if is_short { Err(Errno::NOSPC) } else { Ok(()) }
    }
}

impl sealkv_journal::File for DiskFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(bytes, offset)
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        check_size_limit(offset.saturating_add(bytes.len() as u64))?;
        self.0.write_all_at(bytes, offset)
    }

    fn reserve(&self, len: u64) -> io::Result<()> {
        check_size_limit(len)?;
        let size = self.size()?;
        if len <= size {
            return Ok(());
        }
        Ok(match self.allocate(size, len - size) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => self.check_free_space(len - size),
            outcome => outcome,
        }?)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.0.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}
