//! Arenas in anonymous memory.

use std::io;

use sealkv_store_core::arena::{Arena, ArenaSource, HostRefused};

use super::mapping::{HUGE_PAGE, Mapping, page_size, round_up};
use super::{Backing, Mapped, MappedArena, MappedArenas};

/// Gives each shard anonymous memory of its own.
///
/// An arena takes only the addresses that it uses, and on Linux it grows without copying. It uses
/// transparent huge pages once it is as large as one, so a nearly empty shard costs a few small
/// pages.
#[derive(Clone, Copy, Debug, Default)]
pub struct MappedSource;

impl ArenaSource for MappedSource {
    fn create(&mut self) -> Result<Box<dyn Arena>, HostRefused> {
        Ok(self.map()?)
    }
}

impl MappedArenas for MappedSource {
    fn map(&mut self) -> Result<Box<dyn MappedArena>, HostRefused> {
        Ok(Box::new(Mapped { mapping: Mapping::EMPTY, backing: Anonymous }))
    }
}

struct Anonymous;

impl Backing for Anonymous {
    fn extend(&mut self, mapping: &mut Mapping, len: u64) -> io::Result<()> {
        let before = mapping.len();
        let huge = len >= HUGE_PAGE as u64;
        // The kernel uses a huge page only where the mapping covers all of it at the first touch.
        mapping.extend_anonymous(round_up(len, if huge { HUGE_PAGE } else { page_size() })?)?;
        // A mapping keeps its advice as it grows.
        if before < HUGE_PAGE {
            mapping.use_huge_pages(huge);
        }
        Ok(())
    }
}
