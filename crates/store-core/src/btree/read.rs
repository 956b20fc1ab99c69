//! Finding a key's rank, and visiting a range of ranks.

use alloc::vec::Vec;
use core::cmp::Ordering;
use core::ops::{ControlFlow, Range};

use super::node::{INLINE_KEY, Node, Stored};
use super::pager::{Forest, Pager};
use crate::chunks::Chunked;
use crate::error::Result;

/// The order of a visit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the lowest rank.
    Forward,
    /// From the highest rank.
    Backward,
}

/// A verified item. The length of a long key or value is known before any of it is read.
pub struct Item<'i, 'e> {
    stored: Stored<'i>,
    rank: u64,
    forest: &'i mut Forest<'e>,
}

impl<'i> Item<'i, '_> {
    /// How many items come before it.
    #[must_use]
    pub fn rank(&self) -> u64 {
        self.rank
    }

    /// The key, or the first 256 bytes of a longer one.
    #[must_use]
    #[inline]
    pub fn key_start(&self) -> &'i [u8] {
        self.stored.key_start()
    }

    /// The key's length in bytes.
    #[must_use]
    #[inline]
    pub fn key_len(&self) -> usize {
        self.stored.long_key().map_or(self.key_start().len(), |chunked| chunked.len())
    }

    /// The value's length in bytes.
    #[must_use]
    #[inline]
    pub fn value_len(&self) -> usize {
        Chunked::of(self.stored.value).map_or(self.stored.value.bytes.len(), |it| it.len())
    }

    /// The key and the value, if the node holds both. It does for 256 and 640 bytes.
    #[must_use]
    #[inline]
    pub fn inline(&self) -> Option<(&'i [u8], &'i [u8])> {
        (!self.stored.has_chunks()).then(|| (self.key_start(), self.stored.value.bytes))
    }

    /// The value, if the node holds it.
    #[must_use]
    #[inline]
    pub fn inline_value(&self) -> Option<&'i [u8]> {
        (!self.stored.value.chunked).then_some(self.stored.value.bytes)
    }

    /// Passes the key to `sink`, in verified pieces and in order.
    ///
    /// # Errors
    /// A chunk was tampered with. The pieces before it have been passed on.
    #[inline]
    pub fn read_key(&mut self, sink: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.read(self.stored.long_key(), self.key_start(), usize::MAX, sink)
    }

    /// Like [`Item::read_key`], for the value.
    ///
    /// # Errors
    /// As [`Item::read_key`].
    #[inline]
    pub fn read_value(&mut self, sink: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.read(Chunked::of(self.stored.value), self.stored.value.bytes, usize::MAX, sink)
    }

    #[inline]
    fn read(
        &mut self,
        long: Option<Chunked>,
        short: &[u8],
        needed: usize,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let Some(chunked) = long else {
            sink(short);
            return Ok(());
        };
        let shard = self.forest.shard()?;
        shard.chunks.read(&mut shard.tree, &chunked, 0..chunked.len().min(needed), sink)
    }

    /// How the whole key compares with `other`. It reads no more than the length of that.
    ///
    /// # Errors
    /// As [`Item::read_key`].
    pub fn compare_key(&mut self, mut other: &[u8]) -> Result<Ordering> {
        let (lens, mut order) = ((self.key_len(), other.len()), Ordering::Equal);
        self.read(self.stored.long_key(), self.key_start(), lens.1, &mut |piece| {
            let theirs;
            (theirs, other) = other.split_at(piece.len().min(other.len()));
            order = order.then_with(|| piece[..theirs.len()].cmp(theirs));
        })?;
        Ok(order.then(lens.0.cmp(&lens.1)))
    }
}

pub(crate) type Visit<'v, 'e> = &'v mut dyn FnMut(&mut Item<'_, 'e>) -> ControlFlow<()>;

impl<'e> Pager<'e> {
    /// The rank of `key` in a tree whose keys are in order, or else the rank that it would have.
    pub fn seek(&mut self, root: &Node, key: &[u8]) -> Result<Result<u64, u64>> {
        if key.len() < INLINE_KEY {
            let (end, is_equal) = self.count_up_to(root, key, true)?;
            return Ok(if is_equal { Ok(end - 1) } else { Err(end) });
        }
        // The nodes order only the starts of long keys. Those that share this one are searched.
        let start = &key[..INLINE_KEY];
        let (mut low, mut high) =
            (self.count_up_to(root, start, false)?.0, self.count_up_to(root, start, true)?.0);
        while low < high {
            let (middle, mut order) = (low.midpoint(high), Ok(Ordering::Equal));
            let _ = self.scan(root, 0, &(middle..middle + 1), Direction::Forward, &mut |item| {
                order = item.compare_key(key);
                ControlFlow::Break(())
            })?;
            match order? {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(Ok(middle)),
                Ordering::Greater => high = middle,
            }
        }
        Ok(Err(low))
    }

    /// The items whose keys start below `start`, or at it too, and whether the last of them is at it.
    fn count_up_to(&mut self, node: &Node, start: &[u8], inclusive: bool) -> Result<(u64, bool)> {
        let is_before = |item: &Stored<'_>| match item.key_start().cmp(start) {
            Ordering::Equal => inclusive,
            order => order.is_lt(),
        };
        let Some((last, ranks)) = node.ranked().take_while(|(item, _)| is_before(item)).last()
        else {
            return Ok((0, false));
        };
        if node.height == 0 {
            return Ok((ranks.end, last.key_start() == start));
        }
        let below = self.with(last, |pager, child| pager.count_up_to(child, start, inclusive))?;
        Ok((ranks.start + below.0, below.1))
    }

    fn with<T>(
        &mut self,
        link: Stored<'_>,
        read: impl FnOnce(&mut Self, &Node) -> Result<T>,
    ) -> Result<T> {
        let page = link.child().page;
        let (node, is_changed) = self.take(page)?;
        let outcome = read(self, &node);
        self.put(page, node, is_changed).and(outcome)
    }

    /// Visits the items of `wanted` below a node whose first rank is `first`.
    pub fn scan(
        &mut self,
        node: &Node,
        first: u64,
        wanted: &Range<u64>,
        direction: Direction,
        visit: Visit<'_, 'e>,
    ) -> Result<ControlFlow<()>> {
        let within =
            (node.ranked().map(|(item, ranks)| (item, first + ranks.start, first + ranks.end)))
                .skip_while(|(.., end)| *end <= wanted.start)
                .take_while(|(_, start, _)| *start < wanted.end && !wanted.is_empty());
        let mut step = |(stored, rank, _)| match node.height {
            0 => Ok(visit(&mut Item { stored, rank, forest: &mut self.forest })),
            _ => {
                self.with(stored, |pager, child| pager.scan(child, rank, wanted, direction, visit))
            }
        };
        let is_last =
            |outcome: &Result<ControlFlow<()>>| !matches!(outcome, Ok(ControlFlow::Continue(())));
        let last = match direction {
            Direction::Forward => within.map(&mut step).find(is_last),
            Direction::Backward => {
                within.collect::<Vec<_>>().into_iter().rev().map(step).find(is_last)
            }
        };
        last.unwrap_or(Ok(ControlFlow::Continue(())))
    }
}
