//! Long keys and values, sealed in chunks.
//!
//! The entry holds a [`Chunked`]: the length and up to 17 list pages, each of which names up to
//! 1,017 chunk pages. A page never changes. A write makes new pages for just the chunks that it
//! touches, and the old ones are freed once the new entry is in place, so a write that fails
//! half-way leaves the old value whole.

use alloc::vec::Vec;
use core::ops::Range;

use crate::MAX_VALUE_LEN;
use crate::cell::{CellBuffer, MAX_BODY, field};
use crate::entry::Part;
use crate::error::Result;
use crate::merkle::Tree;
use crate::pages::{PageId, Pages};

const CHUNK: usize = MAX_BODY;
const CHUNKS_IN_LIST: usize = MAX_BODY / 4;
const MAX_LISTS: usize = MAX_VALUE_LEN.div_ceil(CHUNK * CHUNKS_IN_LIST);

fn page_at(list: &[u8], index: usize) -> PageId {
    PageId(u32::from_le_bytes(field(list, 4 * index)))
}

fn set_page_at(list: &mut [u8], index: usize, page: PageId) {
    list[4 * index..][..4].copy_from_slice(&page.0.to_le_bytes());
}

/// A length, then the numbers of the list pages.
#[derive(Clone, Copy)]
pub(crate) struct Chunked([u8; 4 + 4 * MAX_LISTS]);

impl Chunked {
    pub const EMPTY: Self = Self([0; 4 + 4 * MAX_LISTS]);

    #[inline]
    pub fn of(part: Part<'_>) -> Option<Self> {
        part.chunked.then(|| {
            let mut chunked = Self::EMPTY;
            chunked.0[..part.bytes.len()].copy_from_slice(part.bytes);
            chunked
        })
    }

    pub fn as_part(&self) -> Part<'_> {
        Part { bytes: &self.0[..4 + 4 * self.lists()], chunked: true }
    }

    pub fn len(&self) -> usize {
        u32::from_le_bytes(field(&self.0, 0)) as usize
    }

    fn chunks(&self) -> usize {
        self.len().div_ceil(CHUNK)
    }

    pub fn lists(&self) -> usize {
        self.chunks().div_ceil(CHUNKS_IN_LIST)
    }

    pub fn list_page(&self, list: usize) -> PageId {
        page_at(&self.0[4..], list)
    }

    pub fn chunks_in(&self, list: usize) -> usize {
        (self.chunks() - list * CHUNKS_IN_LIST).min(CHUNKS_IN_LIST)
    }
}

/// The pages of a write in progress: four trusted bytes for each 4 KiB written.
#[derive(Default)]
pub(crate) struct PageChanges {
    /// To free if the write fails.
    pub created: Vec<PageId>,
    /// To free if it succeeds.
    pub replaced: Vec<PageId>,
}

pub(crate) struct Chunks {
    pub pages: Pages,
    list: CellBuffer,
    chunk: CellBuffer,
}

impl Chunks {
    pub fn new() -> Self {
        Self { pages: Pages::default(), list: CellBuffer::new(), chunk: CellBuffer::new() }
    }

    /// Passes the verified bytes of `range`, which lies within `source`, to `sink` in order.
    pub fn read(
        &mut self,
        tree: &mut Tree,
        source: &Chunked,
        range: Range<usize>,
        sink: &mut dyn FnMut(&[u8]),
    ) -> Result<()> {
        let mut at = range.start;
        while at < range.end {
            let chunk = at / CHUNK;
            if at == range.start || chunk.is_multiple_of(CHUNKS_IN_LIST) {
                self.open_list(tree, source, chunk / CHUNKS_IN_LIST)?;
            }
            Pages::open(tree, self.listed(chunk % CHUNKS_IN_LIST), &mut self.chunk)?;
            let end = range.end.min((chunk + 1) * CHUNK);
            sink(&self.chunk.body()[at % CHUNK..][..end - at]);
            at = end;
        }
        Ok(())
    }

    /// `old` with `bytes` at `offset`, and zeros in any gap before them.
    pub fn write(
        &mut self,
        tree: &mut Tree,
        old: &Chunked,
        offset: usize,
        bytes: &[u8],
        changes: &mut PageChanges,
    ) -> Result<Chunked> {
        let touched = offset.min(old.len())..offset + bytes.len();
        let mut new = *old;
        if touched.is_empty() {
            return Ok(new);
        }
        new.0[..4].copy_from_slice(&(old.len().max(touched.end) as u32).to_le_bytes());
        let chunks = touched.start / CHUNK..touched.end.div_ceil(CHUNK);
        for list in chunks.start / CHUNKS_IN_LIST..chunks.end.div_ceil(CHUNKS_IN_LIST) {
            if list < old.lists() {
                self.open_list(tree, old, list)?;
                changes.replaced.push(old.list_page(list));
            }
            self.list.resize(4 * new.chunks_in(list));
            let first = list * CHUNKS_IN_LIST;
            for chunk in chunks.start.max(first)..chunks.end.min(first + CHUNKS_IN_LIST) {
                let span = chunk * CHUNK..new.len().min((chunk + 1) * CHUNK);
                self.chunk.compose(0);
                if chunk < old.chunks() {
                    let page = self.listed(chunk - first);
                    if span.start < offset || span.end > touched.end {
                        Pages::open(tree, page, &mut self.chunk)?;
                    }
                    changes.replaced.push(page);
                }
                let body = self.chunk.resize(span.len());
                let (from, to) = (span.start.max(offset), span.end.min(touched.end));
                if from < to {
                    body[from - span.start..to - span.start]
                        .copy_from_slice(&bytes[from - offset..to - offset]);
                }
                let page = self.pages.create(tree, &mut self.chunk)?;
                changes.created.push(page);
                set_page_at(self.list.body_mut(), chunk - first, page);
            }
            let page = self.pages.create(tree, &mut self.list)?;
            changes.created.push(page);
            set_page_at(&mut new.0[4..], list, page);
        }
        Ok(new)
    }

    /// Loads one of the lists of `source`, for [`Chunks::listed`].
    pub fn open_list(&mut self, tree: &mut Tree, source: &Chunked, list: usize) -> Result<()> {
        Pages::open(tree, source.list_page(list), &mut self.list)
    }

    pub fn listed(&self, index: usize) -> PageId {
        page_at(self.list.body(), index)
    }
}
