//! Redis's RDB format: whole [files](mod@file), and the [payloads](payload) of `DUMP` and `RESTORE`.
//!
//! It reads every encoding from Redis 2 to Valkey 9, and writes that of Redis 7.2, which all later
//! servers load. A value is read as a series of [`Piece`]s, so it need not fit into memory. No input
//! causes a panic, and no declared length reserves more than the input could fill.
//!
//! ```
//! use sealkv_rdb::{Error, Piece, Type, Writer, payload};
//!
//! let mut writer = Writer(vec![Type::List.code()]);
//! writer.length(1);
//! writer.string(b"only");
//! let trailer = payload::trailer(&writer.0);
//! writer.0.extend(trailer);
//!
//! let mut elements = Vec::new();
//! payload::Payload::open(&writer.0)?.read_value(&mut |_| true, &mut |piece| {
//!     if let Piece::Element(element) = piece {
//!         elements.push(element.to_vec());
//!     }
//!     Ok::<(), Error>(())
//! })?;
//! assert_eq!(elements, [b"only"]);
//! # Ok::<(), Error>(())
//! ```

#![forbid(unsafe_code)]

mod error;
pub mod file;
mod input;
mod lzf;
mod packed;
pub mod payload;
mod piece;
mod stream;
mod value;
mod writer;

pub use error::{Error, Fault};
pub use input::Room;
pub use packed::Atom;
pub use piece::{Counters, Piece, StreamId, Type, Visit};
pub use stream::Fields;
pub use writer::{Output, StreamWriter, Writer};

/// The version that is written.
const VERSION: u16 = 11;

/// Starts a library of functions, in a file or a payload.
const FUNCTION: u8 = 245;

static CRC: crc::Crc<u64, crc::Table<16>> =
    crc::Crc::<u64, crc::Table<16>>::new(&crc::CRC_64_REDIS);
