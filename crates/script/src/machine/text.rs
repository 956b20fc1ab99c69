//! Bytes that a library holds outside Lua.

use std::ops::Deref;

use super::{BYTES_PER_STEP, Run};

/// A growing string that counts against the run's limits.
pub(crate) struct Text<'r> {
    bytes: Vec<u8>,
    held: usize,
    run: &'r Run<'r>,
}

impl<'r> Text<'r> {
    pub fn new(run: &'r Run<'r>) -> Self {
        Self { bytes: Vec::new(), held: 0, run }
    }

    pub fn copy_of(run: &'r Run<'r>, bytes: &[u8]) -> Self {
        let mut text = Self::new(run);
        text.push(bytes);
        text
    }

    #[inline]
    pub fn push(&mut self, bytes: &[u8]) {
        self.reserve(bytes.len());
        self.bytes.extend_from_slice(bytes);
    }

    pub fn push_zeros(&mut self, count: usize) {
        self.reserve(count);
        self.bytes.resize(self.bytes.len() + count, 0);
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
    }

    #[inline]
    fn reserve(&mut self, more: usize) {
        self.run.charge(1 + more / BYTES_PER_STEP);
        let needed = self.bytes.len() + more;
        if needed > self.held {
            // The old and the new allocation both exist while the content moves.
            let capacity = needed.max(self.held + self.held / 2).max(128);
            self.run.hold(capacity);
            self.bytes.reserve_exact(capacity - self.bytes.len());
            self.run.heap.borrow_mut().release(std::mem::replace(&mut self.held, capacity));
        }
    }
}

impl Deref for Text<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Text<'_> {
    fn drop(&mut self) {
        self.run.heap.borrow_mut().release(self.held);
    }
}
