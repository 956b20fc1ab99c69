//! The supply of slabs: fresh ones from the end of the arena, and freed ones.
//!
//! A few free slabs are listed in trusted memory. The rest are listed in the arena, in a stack of
//! verified records, and their memory goes back to the host.

use alloc::vec::Vec;

use super::size_class::{Place, SizeClass};
use crate::arena::{ArenaOffset, MAX_ARENA_LEN, SLAB, WORD};
use crate::cell::{CellBuffer, CellRef, Cells, Owner, Role, buffer_len, field};
use crate::error::{Result, Shortage};
use crate::fields::Reader;

/// The slabs that one record lists, besides the one that it is written in.
const LISTED: usize = 31;
pub(super) const RECORD_LEN: usize = CellRef::LEN + 4 * LISTED;
/// The most free slabs in trusted memory.
const AT_HAND: usize = 2 * (LISTED + 1);
/// The least and the most slabs by which the arena grows unasked.
const GROWTH: (u32, u32) = (16, 4096);

/// The number of a slab in its arena.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slab(u32);

impl Slab {
    pub fn containing(place: Place) -> Self {
        Self((place.offset().bytes() / SLAB as u64) as u32)
    }

    pub fn offset(self, bytes: usize) -> ArenaOffset {
        ArenaOffset::from_words((u64::from(self.0) * SLAB as u64 + bytes as u64) / WORD as u64)
    }

    pub fn owner(self) -> Owner {
        Owner { role: Role::Allocator, number: self.0 }
    }
}

pub(super) struct Slabs {
    /// The arena's length.
    granted: u32,
    /// No slab from here on has been handed out.
    fresh: u32,
    at_hand: Vec<Slab>,
    /// The top of the stack of records, and how many there are.
    pub record: CellRef,
    records: u32,
}

impl Slabs {
    pub const HEAP_SIZE: usize = AT_HAND * size_of::<Slab>();

    pub fn new() -> Self {
        let at_hand = Vec::with_capacity(AT_HAND);
        Self { granted: 0, fresh: 0, at_hand, record: CellRef::NULL, records: 0 }
    }

    /// The bytes of the slabs that were handed out and not given back to the host.
    pub fn held_bytes(&self) -> u64 {
        u64::from(self.fresh - self.records * LISTED as u32) * SLAB as u64
    }

    pub fn take(&mut self, cells: &mut Cells) -> Result<Slab> {
        if self.at_hand.is_empty() && !self.record.is_null() {
            self.pop_record(cells);
        }
        if let Some(slab) = self.at_hand.pop() {
            return Ok(slab);
        }
        self.reserve(cells, 1)?;
        self.fresh += 1;
        Ok(Slab(self.fresh - 1))
    }

    /// Makes sure that `count` slabs can be taken without asking the host.
    pub fn reserve(&mut self, cells: &mut Cells, count: u64) -> Result<()> {
        let free = self.at_hand.len() as u64 + u64::from(self.records) * (LISTED as u64 + 1);
        let needed = u64::from(self.fresh) + count.saturating_sub(free);
        if needed <= u64::from(self.granted) {
            return Ok(());
        }
        let most = MAX_ARENA_LEN / SLAB as u64;
        if needed > most {
            return Err(Shortage::Capacity.into());
        }
        let step = (self.granted / 16).clamp(GROWTH.0, GROWTH.1);
        let slabs = needed.max(u64::from(self.granted + step)).min(most);
        cells.arena.grow(slabs * SLAB as u64).map_err(|_| Shortage::HostMemory)?;
        self.granted = slabs as u32;
        Ok(())
    }

    pub fn release(&mut self, cells: &mut Cells, slab: Slab) {
        self.at_hand.push(slab);
        if self.at_hand.len() == AT_HAND {
            self.push_record(cells);
        }
    }

    /// Frees every slab, reading nothing.
    pub fn release_all(&mut self, cells: &mut Cells) {
        if self.fresh > 0 {
            cells.arena.discard(Slab(0).offset(0), u64::from(self.fresh) * SLAB as u64);
        }
        *self = Self { granted: self.granted, ..Self::new() };
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.record.encode());
        let counts = [self.granted, self.fresh, self.records, self.at_hand.len() as u32];
        let numbers = counts.into_iter().chain(self.at_hand.iter().map(|slab| slab.0));
        out.extend(numbers.flat_map(u32::to_le_bytes));
    }

    pub fn read(&mut self, cells: &mut Cells, reader: &mut Reader<'_>) -> Option<()> {
        self.record = CellRef::decode(reader.take(CellRef::LEN)?);
        (self.granted, self.fresh, self.records) = (reader.u32()?, reader.u32()?, reader.u32()?);
        for _ in 0..reader.u32()? {
            self.at_hand.push(Slab(reader.u32()?));
        }
        cells.arena.grow(u64::from(self.granted) * SLAB as u64).ok()
    }

    /// Moves the half of the list that has waited longest into the arena.
    fn push_record(&mut self, cells: &mut Cells) {
        self.at_hand[..=LISTED].sort_unstable();
        let (home, listed) = (self.at_hand[0], &self.at_hand[1..=LISTED]);
        let mut buffer = CellBuffer::<{ buffer_len(RECORD_LEN) }>::new();
        let (link, numbers) = buffer.compose(RECORD_LEN).split_at_mut(CellRef::LEN);
        link.copy_from_slice(&self.record.encode());
        for (number, slab) in numbers.as_chunks_mut().0.iter_mut().zip(listed) {
            *number = slab.0.to_le_bytes();
        }
        let place = Place::new(SizeClass::for_body(RECORD_LEN), home.offset(0));
        self.record = cells.seal(home.owner(), place, &mut buffer);
        self.records += 1;
        for run in listed.chunk_by(|a, b| a.0 + 1 == b.0) {
            cells.arena.discard(run[0].offset(0), (run.len() * SLAB) as u64);
        }
        self.at_hand.drain(..=LISTED);
    }

    /// A damaged record costs the host the slabs that it and those below it list, and nothing else.
    fn pop_record(&mut self, cells: &mut Cells) {
        let mut buffer = CellBuffer::<{ buffer_len(RECORD_LEN) }>::new();
        if cells.open(Role::Allocator, self.record, &mut buffer).is_err() {
            (self.record, self.records) = (CellRef::NULL, 0);
            return;
        }
        let body = buffer.body();
        let listed = (0..LISTED)
            .rev()
            .map(|at| Slab(u32::from_le_bytes(field(body, CellRef::LEN + 4 * at))));
        self.at_hand.extend(listed);
        self.at_hand.push(Slab::containing(self.record.place));
        self.record = CellRef::decode(body);
        self.records -= 1;
    }
}
