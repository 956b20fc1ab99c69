//! A node of a B+-tree: a height, and a row of items.
//!
//! An item is two 16-bit lengths, a key and a value. In a leaf they are the caller's; one that is
//! too long is replaced by the list of its chunks, after the start of a key. In a branch the key is
//! the start of the first key below, and the value is a [`Child`].

use alloc::vec::Vec;
use core::ops::Range;

use crate::cell::field;
use crate::chunks::Chunked;
use crate::entry::Part;
use crate::pages::PageId;

/// A node splits above this size, and merges below a quarter of it.
pub(crate) const NODE_FILL: usize = 2016;

/// The most bytes of a key that a node holds, and the most of a value.
pub(crate) const INLINE_KEY: usize = 256;
pub(crate) const INLINE_VALUE: usize = 640;

const HEADER_LEN: usize = 3;
const LENGTHS_LEN: usize = 4;
/// In a length: the bytes end in a list of chunks.
const CHUNKED: u16 = 1 << 15;
/// In a child's count: some item below has chunks.
const HAS_CHUNKS: u64 = 1 << 63;

/// A verified item, as its node holds it.
#[derive(Clone, Copy)]
pub(crate) struct Stored<'n> {
    key: Part<'n>,
    pub value: Part<'n>,
    /// Where it starts in its node.
    pub start: usize,
}

impl<'n> Stored<'n> {
    /// The key, or the first [`INLINE_KEY`] bytes of a longer one.
    #[inline]
    pub fn key_start(&self) -> &'n [u8] {
        if self.key.chunked { &self.key.bytes[..INLINE_KEY] } else { self.key.bytes }
    }

    #[inline]
    pub fn long_key(&self) -> Option<Chunked> {
        Chunked::of(Part { bytes: self.key.bytes.get(INLINE_KEY..)?, ..self.key })
    }

    #[inline]
    pub fn has_chunks(&self) -> bool {
        self.key.chunked || self.value.chunked
    }

    #[inline]
    pub fn end(&self) -> usize {
        self.start + LENGTHS_LEN + self.key.bytes.len() + self.value.bytes.len()
    }

    #[inline]
    pub fn child(&self) -> Child {
        let count = u64::from_le_bytes(field(self.value.bytes, 4));
        Child {
            page: PageId(u32::from_le_bytes(field(self.value.bytes, 0))),
            count: count & !HAS_CHUNKS,
            has_chunks: count & HAS_CHUNKS != 0,
        }
    }
}

/// A branch's way to a node below it.
#[derive(Clone, Copy)]
pub(crate) struct Child {
    pub page: PageId,
    /// The items in the leaves below.
    pub count: u64,
    /// Whether any of them has chunks. Otherwise a leaf can be freed unread.
    pub has_chunks: bool,
}

pub(crate) fn push_item(out: &mut Vec<u8>, key: Part<'_>, value: Part<'_>) {
    for part in [key, value] {
        out.extend(
            (part.bytes.len() as u16 | if part.chunked { CHUNKED } else { 0 }).to_le_bytes(),
        );
    }
    out.extend_from_slice(key.bytes);
    out.extend_from_slice(value.bytes);
}

#[derive(Clone, Default)]
pub(crate) struct Node {
    /// 0 for a leaf.
    pub height: u8,
    pub items: Vec<u8>,
}

impl Node {
    /// Reads the verified body of a page, or the value of an entry. No bytes are an empty leaf.
    pub fn decode(body: &[u8]) -> Self {
        let Some(([height, low, high], rest)) = body.split_first_chunk() else {
            return Self::default();
        };
        Self { height: *height, items: rest[..u16::from_le_bytes([*low, *high]).into()].to_vec() }
    }

    pub fn header(&self) -> [u8; HEADER_LEN] {
        let [low, high] = (self.items.len() as u16).to_le_bytes();
        [self.height, low, high]
    }

    #[inline]
    pub fn at(&self, start: usize) -> Option<Stored<'_>> {
        let (lengths, rest) = self.items[start..].split_first_chunk::<LENGTHS_LEN>()?;
        let [key, value] = [0, 2].map(|at| u16::from_le_bytes(field(lengths, at)));
        let (key_bytes, rest) = rest.split_at((key & !CHUNKED).into());
        Some(Stored {
            key: Part { bytes: key_bytes, chunked: key & CHUNKED != 0 },
            value: Part {
                bytes: &rest[..(value & !CHUNKED).into()],
                chunked: value & CHUNKED != 0,
            },
            start,
        })
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Stored<'_>> {
        core::iter::successors(self.at(0), |item| self.at(item.end()))
    }

    /// Each item with the ranks that it stands for, counted from the node's first.
    #[inline]
    pub fn ranked(&self) -> impl Iterator<Item = (Stored<'_>, Range<u64>)> {
        self.iter().scan(0, |next, item| {
            let start = *next;
            *next += if self.height == 0 { 1 } else { item.child().count };
            Some((item, start..*next))
        })
    }

    pub fn count(&self) -> u64 {
        self.ranked().last().map_or(0, |(_, ranks)| ranks.end)
    }

    /// Appends the item that leads to this node, which is not empty, at `page`.
    pub fn push_link(&self, page: PageId, out: &mut Vec<u8>) {
        let (mut count, mut has_chunks) = (0, false);
        for (item, ranks) in self.ranked() {
            count = ranks.end;
            has_chunks |=
                if self.height == 0 { item.has_chunks() } else { item.child().has_chunks };
        }
        let mut child = [0; 12];
        child[..4].copy_from_slice(&page.0.to_le_bytes());
        child[4..]
            .copy_from_slice(&(count | if has_chunks { HAS_CHUNKS } else { 0 }).to_le_bytes());
        let first = self.at(0).map_or(&[][..], |first| first.key_start());
        push_item(out, Part::inline(first), Part::inline(&child));
    }

    /// Splits a node of several items. One that grew at an end leaves the others together, so that
    /// a queue or a sorted load fills its nodes.
    pub fn split(&mut self, edge: Option<Edge>) -> Self {
        let starts = self.iter().skip(1).map(|item| item.start);
        let len = self.items.len();
        let at = match edge {
            Some(Edge::Front) => starts.filter(|start| len - start <= NODE_FILL).min(),
            Some(Edge::Back) => starts.filter(|start| *start <= NODE_FILL).max(),
            None => starts.min_by_key(|start| start.abs_diff(len / 2)),
        };
        Self { height: self.height, items: self.items.split_off(at.unwrap_or(len)) }
    }
}

/// An end of a node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Edge {
    Front,
    Back,
}
