//! Host memory for the engine's arenas: anonymous ([`MappedSource`]) or a file ([`FileSource`]).

mod anonymous;
mod file;
mod mapping;

pub use anonymous::MappedSource;
pub use file::FileSource;
