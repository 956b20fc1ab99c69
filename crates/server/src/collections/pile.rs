//! Copies of items, in memory that is leased from the budget.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use sealkv_store_core::{Collection, Direction, Growth};

use super::{Result, Scratch, item};
use crate::budget::{Budget, Lease};
use crate::buffer::Buffer;

/// What is copied of an item, besides its score.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Part {
    Name,
    NameAndValue,
    KeyAndValue,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    /// Where its bytes start.
    start: usize,
    /// How many were copied before it.
    pub serial: usize,
    name_len: u32,
    value_len: u32,
    pub score: f64,
}

impl Entry {
    fn name(self, bytes: &Buffer) -> &[u8] {
        &bytes.as_slice()[self.start..][..self.name_len as usize]
    }

    fn view(self, bytes: &Buffer) -> View<'_> {
        let rest = &bytes.as_slice()[self.start + self.name_len as usize..];
        (self.name(bytes), &rest[..self.value_len as usize], self.score)
    }
}

/// An entry's name, value and score.
type View<'p> = (&'p [u8], &'p [u8], f64);

pub(crate) struct Pile {
    bytes: Buffer,
    entries: Vec<Entry>,
    lease: Lease,
}

impl Pile {
    pub fn new(budget: &Arc<Budget>) -> Self {
        Self { bytes: Buffer::new(budget), entries: Vec::new(), lease: Lease::revocable(budget) }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.bytes.truncate(0);
    }

    pub fn reserve(&mut self, more: Growth) -> Result {
        let (needed, capacity) = (self.len() + more.items, self.entries.capacity());
        if needed > capacity {
            let grown = needed.max(2 * capacity).max(8);
            // The old and the new allocation both exist while the content moves.
            self.lease.resize((capacity + grown) * size_of::<Entry>())?;
            self.entries.reserve_exact(grown - self.len());
            self.lease.shrink_to(grown * size_of::<Entry>());
        }
        Ok(self.bytes.reserve(more.bytes)?)
    }

    /// Adds copies of the items with these ranks.
    pub fn gather(
        &mut self,
        row: &mut Collection,
        scratch: &mut Scratch,
        ranks: Range<u64>,
        part: Part,
    ) -> Result {
        scratch.visit(row, ranks, Direction::Forward, |item| {
            self.reserve(Growth { items: 1, bytes: 0 })?;
            let skipped = if part == Part::KeyAndValue { 0 } else { item::prefix_len(item) };
            let (start, name_len) = (self.bytes.len(), item.key_len() - skipped);
            item::append_key(item, skipped, &mut self.bytes)?;
            if part != Part::Name {
                item::append_value(item, &mut self.bytes)?;
            }
            self.entries.push(Entry {
                start,
                serial: self.entries.len(),
                name_len: name_len as u32,
                value_len: (self.bytes.len() - start - name_len) as u32,
                score: item::score(item),
            });
            Ok(())
        })
    }

    pub fn push(&mut self, name: &[u8], value: &[u8], score: f64) -> Result {
        self.reserve(Growth { items: 1, bytes: name.len() + value.len() })?;
        let (start, serial) = (self.bytes.len(), self.len());
        let (name_len, value_len) = (name.len() as u32, value.len() as u32);
        self.bytes.push(name)?;
        self.bytes.push(value)?;
        self.entries.push(Entry { start, serial, name_len, value_len, score });
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = View<'_>> + Clone {
        self.entries.iter().map(|entry| entry.view(&self.bytes))
    }

    /// Drops the entries outside these places.
    pub fn keep(&mut self, places: Range<usize>) {
        self.entries.truncate(places.end);
        self.entries.drain(..places.start.min(self.len()));
    }

    /// Gives each entry the score that follows from its value.
    pub fn rescore(&mut self, score: impl Fn(&[u8]) -> f64) {
        self.entries.iter_mut().for_each(|entry| entry.score = score(entry.view(&self.bytes).1));
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.iter().map(|(name, ..)| name)
    }

    pub fn growth(&self) -> Growth {
        let bytes = self.iter().map(|(name, value, _)| name.len() + value.len()).sum();
        Growth { items: self.len(), bytes }
    }

    /// Of the entries from `first` on, which must be in the order of their copying, keeps those for
    /// which `keep` answers true.
    pub fn retain_from(
        &mut self,
        first: usize,
        mut keep: impl FnMut(&[u8], &mut Entry) -> Result<bool>,
    ) -> Result {
        let Some(mut end) = self.entries.get(first).map(|entry| entry.start) else { return Ok(()) };
        let mut kept = first;
        for index in first..self.len() {
            let mut entry = self.entries[index];
            if keep(entry.name(&self.bytes), &mut entry)? {
                let len = entry.name_len as usize + entry.value_len as usize;
                self.bytes.as_mut_slice().copy_within(entry.start..entry.start + len, end);
                self.entries[kept] = Entry { start: end, ..entry };
                (kept, end) = (kept + 1, end + len);
            }
        }
        self.entries.truncate(kept);
        self.bytes.truncate(end);
        Ok(())
    }

    /// Leaves the first entry of each name, with the scores of the later ones folded into its own.
    pub fn merge(&mut self, fold: impl Fn(f64, f64) -> f64) {
        let bytes = &self.bytes;
        self.entries.sort_unstable_by_key(|entry| (entry.name(bytes), entry.serial));
        self.entries.dedup_by(|later, first| {
            let is_same = later.name(bytes) == first.name(bytes);
            if is_same {
                first.score = fold(first.score, later.score);
            }
            is_same
        });
        self.entries.sort_unstable_by_key(|entry| entry.serial);
    }

    pub fn sort_by_score(&mut self) {
        self.sort_by(|a, b| {
            a.2.partial_cmp(&b.2).unwrap_or(Ordering::Equal).then_with(|| a.0.cmp(b.0))
        });
    }

    /// Equal entries stay in the order of their copying.
    pub fn sort_by(&mut self, order: impl Fn(View<'_>, View<'_>) -> Ordering) {
        let bytes = &self.bytes;
        self.entries.sort_unstable_by(|a, b| {
            order(a.view(bytes), b.view(bytes)).then(a.serial.cmp(&b.serial))
        });
    }
}
