//! The only code that touches mapped host memory.
//!
//! Every access is bounds-checked, volatile and one aligned word wide. No Rust reference to the
//! memory is ever made, so the compiler cannot read a word twice or assume that it stays the same.

#![allow(unsafe_code)]

use core::ptr::NonNull;

use super::{ArenaOffset, OutOfBounds, WORD, Word};

/// A range of memory that others may change at any time. Mapped arenas are built on it.
pub struct HostRange {
    base: NonNull<u64>,
    words: usize,
}

// SAFETY: the range is plain memory that belongs to no thread, and every access is a volatile copy.
unsafe impl Send for HostRange {}

impl HostRange {
    /// A range of no bytes.
    pub const EMPTY: Self = Self { base: NonNull::dangling(), words: 0 };

    /// The `len` bytes at `base`.
    ///
    /// # Safety
    /// `base` is aligned to 8 bytes. The range stays mapped, readable and writable for as long as
    /// the result is used, and holds no Rust object.
    #[must_use]
    pub const unsafe fn new(base: NonNull<u64>, len: usize) -> Self {
        Self { base, words: len / WORD }
    }

    #[inline]
    fn locate(&self, offset: ArenaOffset, words: usize) -> Result<*mut u64, OutOfBounds> {
        let start = usize::try_from(offset.words()).map_err(|_| OutOfBounds)?;
        if start > self.words || words > self.words - start {
            return Err(OutOfBounds);
        }
        Ok(self.base.as_ptr().wrapping_add(start))
    }

    /// As [`Arena::read`](super::Arena::read).
    ///
    /// # Errors
    /// The words are not wholly inside the range.
    #[inline]
    pub fn read(&self, offset: ArenaOffset, words: &mut [Word]) -> Result<(), OutOfBounds> {
        let source = self.locate(offset, words.len())?;
        for (index, word) in words.iter_mut().enumerate() {
            // SAFETY: `locate` found all of the words inside the range, which is mapped and aligned.
            *word = unsafe { source.add(index).read_volatile() }.to_ne_bytes();
        }
        Ok(())
    }

    /// As [`Arena::write`](super::Arena::write).
    #[inline]
    pub fn write(&mut self, offset: ArenaOffset, words: &[Word]) {
        let Ok(target) = self.locate(offset, words.len()) else {
            return;
        };
        for (index, word) in words.iter().enumerate() {
            // SAFETY: `locate` found all of the words inside the range, which is mapped and aligned.
            unsafe { target.add(index).write_volatile(u64::from_ne_bytes(*word)) };
        }
    }

    /// As [`Arena::prefetch`](super::Arena::prefetch).
    #[inline]
    pub fn prefetch(&self, offset: ArenaOffset, len: usize) {
        if let Ok(start) = self.locate(offset, len / WORD) {
            prefetch(start.cast(), len);
        }
    }
}

/// Asks the CPU for the cache lines of `len` bytes at `start`. It reads nothing.
#[inline]
pub(crate) fn prefetch(start: *const u8, len: usize) {
    const LINE: usize = 64;
    let last = len.saturating_sub(1);
    // Lines go out in fixed groups, repeating the last one, so that the usual sizes do not branch.
    let lines = |from: usize, to: usize| {
        (from..to).for_each(|line| prefetch_line(start.wrapping_add((line * LINE).min(last))));
    };
    lines(0, 2);
    if len > LINE {
        lines(2, 6);
    }
    // Beyond ten lines the hardware's own prefetcher has caught on.
    if len > 5 * LINE {
        lines(6, 10);
    }
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn prefetch_line(address: *const u8) {
    use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 CPU has SSE, and a prefetch never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) };
}

#[cfg(not(target_arch = "x86_64"))]
fn prefetch_line(_address: *const u8) {}
