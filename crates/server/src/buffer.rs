//! A queue of bytes whose capacity is leased from the budget.

use std::sync::Arc;

use sealkv_actors::MAX_PAYLOAD;

use crate::budget::{Budget, Exhausted, Lease};

const MIN_CAPACITY: usize = 256;

/// A busy connection keeps this much capacity between requests, so that it need not allocate.
const KEPT_CAPACITY: usize = 1024 * 1024;

pub(crate) struct Buffer {
    bytes: Vec<u8>,
    /// How many of `bytes` are consumed.
    start: usize,
    lease: Lease,
}

impl Buffer {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { bytes: Vec::new(), start: 0, lease: Lease::revocable(budget) }
    }

    pub fn as_slice(&self) -> &[u8] {
        &self.bytes[self.start..]
    }

    pub fn as_mut_slice(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }

    pub fn len(&self) -> usize {
        self.bytes.len() - self.start
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<(), Exhausted> {
        self.reserve_towards(more, 0)
    }

    /// Makes room for `more` bytes of content that is said to reach `declared_len` in all.
    #[inline]
    pub fn reserve_towards(&mut self, more: usize, declared_len: usize) -> Result<(), Exhausted> {
        if more <= self.bytes.capacity() - self.bytes.len() {
            return Ok(());
        }
        self.make_room(more, declared_len)
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), Exhausted> {
        self.reserve(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    /// Cuts the content to `len` bytes, or fills it up with zeros.
    pub fn resize(&mut self, len: usize) -> Result<(), Exhausted> {
        self.reserve(len.saturating_sub(self.len()))?;
        self.bytes.resize(self.start + len, 0);
        Ok(())
    }

    /// Drops the first `len` bytes.
    pub fn consume(&mut self, len: usize) {
        self.start += len;
        if self.start >= self.bytes.len() {
            self.bytes.clear();
            self.start = 0;
        }
    }

    /// Keeps the first `len` bytes.
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(self.start + len);
    }

    /// Drops the content and frees the memory.
    pub fn release(&mut self) {
        self.truncate(0);
        self.trim();
    }

    /// Gives back capacity that is mostly unused.
    pub fn trim(&mut self) {
        if self.len() < self.capacity() / 4 {
            self.compact();
            self.bytes.shrink_to_fit();
            self.lease.shrink_to(self.bytes.capacity());
        }
    }

    /// Trims, unless the capacity is worth keeping for the next request.
    pub fn trim_if_large(&mut self) {
        if self.capacity() > KEPT_CAPACITY {
            self.trim();
        }
    }

    fn compact(&mut self) {
        self.bytes.drain(..self.start);
        self.start = 0;
    }

    #[cold]
    fn make_room(&mut self, more: usize, declared_len: usize) -> Result<(), Exhausted> {
        let (capacity, needed) = (self.capacity(), self.len().saturating_add(more));
        // Moving the content is paid for by the bytes consumed, or it would be quadratic.
        let worth_moving = self.start >= self.len() / 4;
        if needed <= capacity && worth_moving {
            self.compact();
            return Ok(());
        }
        let modest = needed.max(capacity + capacity / 8).max(MIN_CAPACITY);
        let declared = declared_len + MAX_PAYLOAD;
        let preferred = if needed <= KEPT_CAPACITY {
            modest.next_power_of_two()
        } else if declared_len >= needed && (modest..=capacity / 2 * 5).contains(&declared) {
            declared
        } else {
            needed.saturating_add(MIN_CAPACITY).max(capacity * 2)
        };
        self.grow_to(preferred).or_else(|_| self.grow_to(modest))
    }

    fn grow_to(&mut self, capacity: usize) -> Result<(), Exhausted> {
        // The old and the new allocation both exist while the content moves.
        let wanted = self.capacity().saturating_add(capacity);
        self.lease.resize(wanted)?;
        self.compact();
        let grown = self.bytes.try_reserve_exact(capacity - self.bytes.len());
        self.lease.shrink_to(self.bytes.capacity());
        grown.map_err(|_| Exhausted { wanted })
    }
}
