//! What the forest does for its trees: whole pages, and chunks.

use super::Shard;
use crate::chunks::{Chunked, PageChanges};
use crate::error::Result;
use crate::pages::{PageId, Pages};

impl Shard {
    /// A page's verified body.
    pub fn open_page(&mut self, page: PageId) -> Result<&[u8]> {
        Pages::open(&mut self.tree, page, &mut self.opened)?;
        Ok(self.opened.body())
    }

    fn compose_page(&mut self, parts: &[&[u8]]) {
        self.draft.compose(0);
        parts.iter().for_each(|part| self.draft.append(part));
    }

    pub fn create_page(&mut self, parts: &[&[u8]]) -> Result<PageId> {
        self.compose_page(parts);
        self.chunks.pages.create(&mut self.tree, &mut self.draft)
    }

    /// Gives a page a new body, under a new stamp.
    pub fn write_page(&mut self, page: PageId, parts: &[&[u8]]) -> Result<()> {
        self.preserve_page(page);
        self.compose_page(parts);
        Pages::replace(&mut self.tree, page, &mut self.draft)?;
        self.compact();
        Ok(())
    }

    pub fn create_chunks(&mut self, bytes: &[u8]) -> Result<Chunked> {
        let mut changes = PageChanges::default();
        let written = self.chunks.write(&mut self.tree, &Chunked::EMPTY, 0, bytes, &mut changes);
        written.inspect_err(|_| changes.created.into_iter().for_each(|page| self.free_page(page)))
    }

    #[inline]
    pub fn free_chunks(&mut self, chunked: Option<Chunked>) {
        let Some(chunked) = chunked else { return };
        for list in (0..chunked.lists()).rev() {
            // The chunks of a damaged list cannot be named, so they stay allocated.
            if self.chunks.open_list(&mut self.tree, &chunked, list).is_ok() {
                (0..chunked.chunks_in(list))
                    .rev()
                    .for_each(|index| self.free_page(self.chunks.listed(index)));
            }
            self.free_page(chunked.list_page(list));
        }
    }

    pub fn free_page(&mut self, page: PageId) {
        self.preserve_page(page);
        self.chunks.pages.free(&mut self.tree, page);
        self.compact();
    }
}
