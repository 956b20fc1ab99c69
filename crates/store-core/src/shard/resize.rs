//! Growing and shrinking the table, by at most one bucket for each insert or removal.
//!
//! A step that meets damage or gets no memory is dropped, and tried again with the next change.
//! Until then buckets run longer than planned, and every key is still served.

use super::Shard;
use crate::bucket::MAX_SLOTS;
use crate::cell::CellRef;
use crate::error::Result;
use crate::merkle::Leaf;
use crate::table::{Buddies, Table};

impl Shard {
    #[inline]
    pub(super) fn grow(&mut self) {
        if let Some(buddies) = self.table.due_split(self.census.entries) {
            self.split(buddies).ok();
        }
    }

    #[inline]
    pub(super) fn shrink(&mut self) {
        if let Some(buddies) = self.table.due_merge(self.census.entries) {
            self.merge(buddies).ok();
        }
    }

    fn split(&mut self, buddies: Buddies) -> Result<()> {
        self.load_bucket(buddies.low)?;
        self.prefetch_entries(|_| true);
        self.buddy.clear(self.tracker.is_on());
        let mut moves = [false; MAX_SLOTS];
        // An entry's address counts only once its seal is verified: a false one would hide the key.
        for (index, moves) in moves.iter_mut().enumerate().take(self.bucket.len()) {
            *moves = buddies.is_high(self.open(self.bucket.slot(index))?.entry.address);
        }
        for index in (0..self.bucket.len()).rev().filter(|index| moves[*index]) {
            self.buddy.push(self.bucket.slot(index));
            self.bucket.swap_remove(index);
        }
        // The new bucket is beyond the table, where no lookup sees it, until the last line.
        self.buddy.save(&mut self.tree, buddies.high)?;
        self.save_bucket(buddies.low).inspect_err(|_| self.drop_bucket(buddies.high))?;
        self.table = Table::with_buckets(buddies.high + 1);
        Ok(())
    }

    fn merge(&mut self, buddies: Buddies) -> Result<()> {
        let high = self.tree.get(Leaf::bucket(buddies.high))?;
        self.buddy.load(&mut self.tree, buddies.high, high, self.tracker.is_on())?;
        self.load_bucket(buddies.low)?;
        if self.bucket.len() + self.buddy.len() > MAX_SLOTS {
            return Ok(());
        }
        self.buddy.slots().for_each(|slot| self.bucket.push(slot));
        self.save_bucket(buddies.low)?;
        self.table = Table::with_buckets(buddies.high);
        self.note_change(buddies.high);
        self.drop_bucket(buddies.high);
        Ok(())
    }

    /// Frees a bucket beyond the table. If damage prevents it, the next split there replaces it.
    fn drop_bucket(&mut self, number: u32) {
        if let Ok(Some(link)) = self.tree.find(Leaf::bucket(number)) {
            let old = self.tree.target(link);
            if !old.is_null() {
                self.tree.allocator.free(old.place);
            }
            self.tree.set(link, CellRef::NULL);
        }
    }
}
