//! Lists, hashes, sets, sorted sets and streams, as items in the engine's collections. The layouts are a
//! stored format, which `docs/collections.md` describes.
//!
//! An edit leases all the memory that it needs before its first change, so that the budget never
//! stops one halfway.

mod dictionary;
pub(crate) mod item;
mod pile;
mod scratch;
pub(crate) mod sorted;
pub(crate) mod stream;

use sealkv_store_core::Kind;

pub(crate) use dictionary::Dictionary;
pub(crate) use pile::{Part, Pile};
pub(crate) use scratch::Scratch;

pub(crate) const LIST: Kind = Kind(1);
pub(crate) const SET: Kind = Kind(2);
pub(crate) const SORTED_SET: Kind = Kind(3);
pub(crate) const HASH: Kind = Kind(4);
pub(crate) const STREAM: Kind = Kind(5);

type Result<T = ()> = std::result::Result<T, crate::command::Failure>;
