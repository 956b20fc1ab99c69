//! Arenas in anonymous memory.

use std::io;

use sealkv_store_core::arena::{Arena, ArenaOffset, ArenaSource, HostRefused, OutOfBounds, Word};

use super::mapping::{HUGE_PAGE, Mapping, page_size, round_up};
use super::{MappedArena, MappedArenas};

/// Gives each shard anonymous memory of its own.
///
/// An arena takes only the addresses that it uses, and on Linux it grows without copying. It uses
/// transparent huge pages once it is as large as one, so a nearly empty shard costs a few small
/// pages.
#[derive(Clone, Copy, Debug, Default)]
pub struct MappedSource;

impl ArenaSource for MappedSource {
    fn create(&mut self) -> Result<Box<dyn Arena>, HostRefused> {
        Ok(self.map())
    }
}

impl MappedArenas for MappedSource {
    fn map(&mut self) -> Box<dyn MappedArena> {
        Box::new(AnonymousArena { mapping: Mapping::EMPTY })
    }
}

struct AnonymousArena {
    mapping: Mapping,
}

impl AnonymousArena {
    fn extend(&mut self, len: u64) -> io::Result<()> {
        let before = self.mapping.len();
        let huge = len >= HUGE_PAGE as u64;
        // The kernel uses a huge page only where the mapping covers all of it at the first touch.
        self.mapping
            .extend_anonymous(round_up(len, if huge { HUGE_PAGE } else { page_size() })?)?;
        // A mapping keeps its advice as it grows.
        if before < HUGE_PAGE {
            self.mapping.use_huge_pages(huge);
        }
        Ok(())
    }
}

impl MappedArena for AnonymousArena {
    fn place(&self) -> (u64, u64) {
        self.mapping.place()
    }
}

impl Arena for AnonymousArena {
    fn grow(&mut self, len: u64) -> Result<(), HostRefused> {
        if len <= self.mapping.len() as u64 {
            return Ok(());
        }
        self.extend(len).map_err(|_| HostRefused)
    }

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
