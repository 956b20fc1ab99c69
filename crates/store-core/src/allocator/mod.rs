//! The size-class allocator. It runs on the trusted side and asks the host only for large chunks.
//!
//! The cells of a class form one dense stack, across a chain of slabs. A freed cell becomes a hole,
//! which the next allocation reuses. When a class has more than a few holes, the shard moves the
//! class's last cell into one, so the arena is always compact and no free-space map is needed.
//!
//! What the allocator knows is the top of each stack and its few holes, in trusted memory, and the
//! links between slabs, which are verified cells. So the host cannot make it hand out a place
//! twice. All that damage can do is to keep slabs from being reused.

mod chain;
mod size_class;
mod slabs;

use alloc::vec::Vec;

use size_class::SLAB_HEADER;
pub(crate) use size_class::{Place, SizeClass};
use slabs::{Slab, Slabs};

use crate::arena::SLAB;
use crate::cell::{CellBuffer, CellRef, Cells, Role, buffer_len};
use crate::error::Result;
use crate::fields::Reader;

/// The most holes that a class keeps. Large classes keep fewer.
const MAX_HOLES: usize = 16;

/// The most bytes that one shard holds in holes and in slabs that are not full.
pub(crate) const MAX_SLACK: u64 = (SizeClass::COUNT * (SLAB + 4096)) as u64;

type LinkBuffer = CellBuffer<{ buffer_len(CellRef::LEN) }>;

struct Stack {
    /// The header of the last slab. Every slab before it is full.
    top: CellRef,
    /// The cells handed out of the last slab.
    filled: u16,
    capacity: u16,
    /// A cell's size with its share of the slab's header and tail.
    footprint: u16,
    max_holes: u16,
    holes: Vec<Place>,
}

impl Stack {
    fn new(class: SizeClass) -> Self {
        let max_holes = (4096 / class.cell_len()).clamp(1, MAX_HOLES);
        Self {
            top: CellRef::NULL,
            filled: 0,
            capacity: class.cells_in_slab() as u16,
            footprint: ((SLAB + class.cells_in_slab() / 2) / class.cells_in_slab()) as u16,
            max_holes: max_holes as u16,
            // One call frees at most a path of nodes and a few cells before compaction runs.
            holes: Vec::with_capacity(max_holes + 8),
        }
    }

    fn place(&self, class: SizeClass, index: u16) -> Place {
        let within = SLAB_HEADER + usize::from(index) * class.cell_len();
        Place::new(class, Slab::containing(self.top.place).offset(within))
    }
}

/// A cell that compaction should move.
pub(crate) struct Move {
    pub from: Place,
    pub to: Place,
}

pub(crate) struct Allocator {
    stacks: [Stack; SizeClass::COUNT],
    slabs: Slabs,
    /// A bit for each class that may have too many holes.
    crowded: u64,
    used: u64,
}

impl Allocator {
    /// The chains of verified cells: one of slabs for each class, and that of the free slabs.
    pub const CHAINS: usize = SizeClass::COUNT + 1;

    pub fn new() -> Self {
        let stacks = core::array::from_fn(|index| Stack::new(SizeClass::from_index(index)));
        Self { stacks, slabs: Slabs::new(), crowded: 0, used: 0 }
    }

    /// The arena bytes in live cells.
    pub fn used_bytes(&self) -> u64 {
        self.used
    }

    /// The arena bytes that the host must keep.
    pub fn held_bytes(&self) -> u64 {
        self.slabs.held_bytes()
    }

    pub fn heap_size(&self) -> usize {
        let holes: usize = self.stacks.iter().map(|stack| stack.holes.capacity()).sum();
        holes * size_of::<Place>() + Slabs::HEAP_SIZE
    }

    #[inline]
    pub fn allocate(&mut self, cells: &mut Cells, class: SizeClass) -> Result<Place> {
        let place = match self.stacks[class.index()].holes.pop() {
            Some(hole) => hole,
            None => self.push(cells, class)?,
        };
        self.used += u64::from(self.stacks[class.index()].footprint);
        Ok(place)
    }

    #[inline]
    pub fn free(&mut self, place: Place) {
        let stack = &mut self.stacks[place.class().index()];
        stack.holes.push(place);
        self.used -= u64::from(stack.footprint);
        self.crowded |=
            u64::from(stack.holes.len() > usize::from(stack.max_holes)) << place.class().index();
    }

    /// Makes sure that `writes` writes of `bytes` in all need nothing more from the host.
    pub fn reserve(&mut self, cells: &mut Cells, writes: usize, bytes: u64) -> Result<()> {
        // Each class that a write touches may start a slab.
        let started = writes.saturating_mul(8).min(SizeClass::COUNT) as u64;
        self.slabs.reserve(cells, bytes.div_ceil(SLAB as u64) + started)
    }

    /// Frees every cell, reading nothing.
    pub fn free_all(&mut self, cells: &mut Cells) {
        for stack in &mut self.stacks {
            stack.top = CellRef::NULL;
            stack.holes.clear();
        }
        self.slabs.release_all(cells);
        (self.crowded, self.used) = (0, 0);
    }

    #[inline]
    pub fn is_crowded(&self) -> bool {
        self.crowded != 0
    }

    /// The next move of compaction. Answer it with [`Allocator::moved`] or [`Allocator::stuck`].
    pub fn next_move(&mut self, cells: &mut Cells) -> Option<Move> {
        while self.is_crowded() {
            let class = SizeClass::from_index(self.crowded.trailing_zeros() as usize);
            let stack = &mut self.stacks[class.index()];
            if stack.top.is_null() {
                // Only after damage: the holes are in abandoned slabs, and no cell is left to move.
                stack.holes.truncate(usize::from(stack.max_holes));
            }
            if stack.holes.len() <= usize::from(stack.max_holes) {
                self.crowded &= !(1 << class.index());
                continue;
            }
            let last = stack.place(class, stack.filled - 1);
            match stack.holes.iter().position(|hole| *hole == last) {
                Some(at) => {
                    stack.holes.swap_remove(at);
                    self.pop(cells, class);
                }
                None => return stack.holes.last().map(|&to| Move { from: last, to }),
            }
        }
        None
    }

    /// The cell was copied, and its one reference now leads to the new place.
    pub fn moved(&mut self, cells: &mut Cells, done: Move) {
        let hole = self.stacks[done.to.class().index()].holes.pop();
        debug_assert_eq!(hole, Some(done.to), "a move allocates and frees nothing");
        self.pop(cells, done.from.class());
    }

    /// The cell's reference was not found. Its slab is abandoned: its cells stay valid, and may be
    /// freed and reused, but the slab itself is never released.
    pub fn stuck(&mut self, cells: &mut Cells, failed: Move) {
        self.stacks[failed.from.class().index()].holes.pop();
        self.unlink_top(cells, failed.from.class());
    }

    /// Checks one chain, and with `reseal` moves it to the current key.
    pub fn visit_chain(&mut self, cells: &mut Cells, chain: usize, reseal: bool) -> Result<()> {
        let top = self.stacks.get_mut(chain).map_or(&mut self.slabs.record, |stack| &mut stack.top);
        chain::check(cells, *top)?;
        if reseal { chain::reseal(cells, top) } else { Ok(()) }
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        for stack in &self.stacks {
            out.extend(stack.top.encode());
            out.extend(stack.filled.to_le_bytes());
            out.extend((stack.holes.len() as u32).to_le_bytes());
            out.extend(stack.holes.iter().flat_map(|hole| hole.bits().to_le_bytes()));
        }
        out.extend([self.crowded, self.used].into_iter().flat_map(u64::to_le_bytes));
        self.slabs.write(out);
    }

    /// Reads what [`Allocator::write`] wrote into a new allocator.
    pub fn read(&mut self, cells: &mut Cells, reader: &mut Reader<'_>) -> Option<()> {
        for stack in &mut self.stacks {
            (stack.top, stack.filled) =
                (CellRef::decode(reader.take(CellRef::LEN)?), reader.u16()?);
            for _ in 0..reader.u32()? {
                stack.holes.push(Place::from_bits(reader.u64()?));
            }
        }
        (self.crowded, self.used) = (reader.u64()?, reader.u64()?);
        self.slabs.read(cells, reader)
    }

    fn push(&mut self, cells: &mut Cells, class: SizeClass) -> Result<Place> {
        let stack = &mut self.stacks[class.index()];
        if stack.top.is_null() || stack.filled == stack.capacity {
            let slab = self.slabs.take(cells)?;
            let mut link = LinkBuffer::new();
            link.compose(CellRef::LEN).copy_from_slice(&stack.top.encode());
            let header = Place::new(SizeClass::for_body(CellRef::LEN), slab.offset(0));
            (stack.top, stack.filled) = (cells.seal(slab.owner(), header, &mut link), 0);
        }
        stack.filled += 1;
        Ok(stack.place(class, stack.filled - 1))
    }

    fn pop(&mut self, cells: &mut Cells, class: SizeClass) {
        let stack = &mut self.stacks[class.index()];
        stack.filled -= 1;
        if stack.filled == 0 {
            let emptied = Slab::containing(stack.top.place);
            self.unlink_top(cells, class);
            self.slabs.release(cells, emptied);
        }
    }

    /// Steps back to the slab before the last. A damaged link abandons all of those.
    fn unlink_top(&mut self, cells: &mut Cells, class: SizeClass) {
        let stack = &mut self.stacks[class.index()];
        let mut link = LinkBuffer::new();
        let opened = cells.open(Role::Allocator, stack.top, &mut link);
        stack.top = opened.map_or(CellRef::NULL, |_| CellRef::decode(link.body()));
        stack.filled = stack.capacity;
    }
}
