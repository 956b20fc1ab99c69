//! Counted B+-trees over verified pages. They carry every large collection, and the ordered index.
//!
//! A tree is a row of items, each with a key and a value. It is read and changed by rank, and a
//! caller that keeps its keys in order can also find a key's rank. Every page is pinned by the
//! Merkle tree and every branch counts what is below it, so a range is whole or an integrity error.
//!
//! All trees' pages are in one shard of their own, the [`Forest`], so a collection changes its name
//! without being copied. Its root is in its entry, and the entry's lock guards the whole tree.

pub(crate) mod node;
mod pager;
mod read;
mod write;

pub(crate) use pager::{Forest, Pager};
pub use read::{Direction, Item};
