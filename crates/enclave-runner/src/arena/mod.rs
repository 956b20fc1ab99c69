//! Host memory for the engine's arenas: anonymous ([`MappedSource`]) or a file ([`FileSource`]).

mod anonymous;
mod file;
mod mapping;

pub use anonymous::MappedSource;
pub use file::FileSource;
#[cfg(feature = "service")]
pub(crate) use mapping::permanent_pair;

use sealkv_store_core::arena::{Arena, ArenaSource};

/// An arena that an enclave can use in place.
pub trait MappedArena: Arena {
    /// The address of its first byte, and its length. Both may change whenever it is asked to grow.
    fn place(&self) -> (u64, u64);
}

/// A source of such arenas.
pub trait MappedArenas: ArenaSource + Send {
    /// A new arena of length 0.
    fn map(&mut self) -> Box<dyn MappedArena>;
}
