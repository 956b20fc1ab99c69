//! Which bytes of an arena file belong to which arena. Numbers are little-endian.
//!
//! | where | what |
//! |---|---|
//! | 0 | [`MAGIC`], a `u32` version, and four zeros |
//! | 24 | three `u64`, zero unless the arenas are kept: the table's offset, the extents, the arenas |
//! | one page in | the extents, side by side, each of whole pages |
//! | after them | the table: for each extent two `u64`, its arena and its length |
//!
//! Nothing here is sealed. A false table gives the engine false bytes, which it refuses.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;

use super::mapping::page_size;

const MAGIC: &[u8; 16] = b"sealkv arena\n\0\0\0";
const VERSION: u32 = 1;
const KEPT_AT: u64 = 24;
/// Far more than a process may have mappings.
const MAX_EXTENTS: u64 = 1 << 22;

#[derive(Debug)]
pub(super) struct Extent {
    pub arena: u64,
    pub offset: u64,
    pub len: usize,
}

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub arenas: u64,
    pub extents: Vec<Extent>,
    /// Whether the file holds a table, where the next extent would go.
    pub is_written: bool,
}

impl Layout {
    /// Where the next extent starts.
    pub fn end(&self) -> u64 {
        self.extents.last().map_or(page_size() as u64, |last| last.offset + last.len as u64)
    }

    /// The layout that `file` has kept, if any.
    pub fn read(file: &File) -> Option<Self> {
        let mut header = [[0; 8]; 3];
        file.read_exact_at(header.as_flattened_mut(), KEPT_AT).ok()?;
        let [table_at, extents, arenas] = header.map(u64::from_le_bytes);
        let mut table = vec![[[0; 8]; 2]; (extents <= MAX_EXTENTS).then_some(extents as usize)?];
        file.read_exact_at(table.as_flattened_mut().as_flattened_mut(), table_at).ok()?;

        let mut layout = Self { arenas, extents: Vec::new(), is_written: true };
        for [arena, len] in table.into_iter().map(|entry| entry.map(u64::from_le_bytes)) {
            let offset = layout.end();
            let fits = (1..=table_at.checked_sub(offset)?).contains(&len);
            let len = usize::try_from(len).ok().filter(|len| len.is_multiple_of(page_size()))?;
            layout.extents.push((fits && arena < arenas).then_some(Extent {
                arena,
                offset,
                len,
            })?);
        }
        (layout.end() == table_at).then_some(layout)
    }

    pub fn write(&mut self, file: &File) -> io::Result<()> {
        if !self.is_written {
            let table = self.extents.iter().flat_map(|extent| [extent.arena, extent.len as u64]);
            file.write_all_at(&table.flat_map(u64::to_le_bytes).collect::<Vec<_>>(), self.end())?;
            let header = [self.end(), self.extents.len() as u64, self.arenas];
            file.write_all_at(header.map(u64::to_le_bytes).as_flattened(), KEPT_AT)?;
            self.is_written = true;
        }
        Ok(())
    }

    /// Ends `file` after the extents, and says in it that nothing is kept.
    pub fn cut(&mut self, file: &File) -> io::Result<()> {
        file.write_all_at(&[0; 24], KEPT_AT)?;
        self.is_written = false;
        file.set_len(self.end())
    }
}

/// Makes an empty `file` an arena file, and refuses one that is anything else.
pub(super) fn claim(file: &File) -> io::Result<()> {
    if file.metadata()?.len() == 0 {
        return file.write_all_at(&[MAGIC.as_slice(), &VERSION.to_le_bytes()].concat(), 0);
    }
    let (mut magic, mut version) = ([0; MAGIC.len()], [0; 4]);
    let read = file.read_exact_at(&mut magic, 0);
    let reason = match read.and_then(|()| file.read_exact_at(&mut version, MAGIC.len() as u64)) {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
        Ok(()) if &magic == MAGIC => match u32::from_le_bytes(version) {
            VERSION => return Ok(()),
            other => format!(
                "it is an arena file of version {other}, not {VERSION}; remove it or name another file"
            ),
        },
        _ => "it exists and is not a sealkv arena file, so it is left alone; name another file"
            .to_owned(),
    };
    Err(io::Error::new(ErrorKind::InvalidData, reason))
}
