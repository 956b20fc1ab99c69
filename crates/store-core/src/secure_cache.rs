//! Aria's secure cache: verified nodes of the Merkle tree, in trusted memory, within a budget.
//!
//! This module decides which nodes stay; [`crate::merkle`] loads and saves them.
//!
//! - A node is cached only while its parent is, so writing one back never has to read the arena.
//! - The upper levels are pinned, as many as fit in three quarters of the cache.
//! - Other nodes leave in FIFO order, so a hit updates nothing.
//! - While the hit rate is low, swapping stops: what is cached stays, and other nodes pass through
//!   a spare frame for each level. Now and then swapping is tried again.

use alloc::collections::TryReserveError;
use alloc::{vec, vec::Vec};

use crate::merkle::{HEIGHT, Node, NodeId};

/// Swapping stops below this hit rate, in percent.
const STOP_SWAP_BELOW: u64 = 70;
/// After this many windows without swapping, one window tries it again.
const WINDOWS_BEFORE_RETRY: u32 = 16;

/// The frame of a cached node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameId(u32);

impl FrameId {
    pub const ROOT: Self = Self(HEIGHT as u32 - 1);
    /// The frames below the root's are the spare ones, and those above it are the cache proper.
    const FIRST_RESIDENT: usize = HEIGHT;

    pub const fn spare(level: usize) -> Self {
        Self(level as u32)
    }

    const fn is_spare(self) -> bool {
        self.0 < Self::ROOT.0
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Frame {
    /// [`NodeId::NONE`] in an unused frame.
    pub id: NodeId,
    /// The parent's frame. In a freed frame, the next freed frame, or the root's for none.
    pub parent: FrameId,
    resident_children: u8,
    /// Whether the node is newer than its cell in the arena.
    pub dirty: bool,
}

impl Frame {
    const UNUSED: Self =
        Self { id: NodeId::NONE, parent: FrameId::ROOT, resident_children: 0, dirty: false };
}

pub(crate) struct SecureCache {
    nodes: Vec<Node>,
    frames: Vec<Frame>,
    directory: Directory,
    capacity: usize,
    freed: FrameId,
    /// The frame that was filled longest ago.
    oldest: usize,
    /// The nodes in the tree at each level, cached or not.
    population: [usize; HEIGHT],
    lowest_pinned: usize,
    /// The windows for which swapping has been stopped; 0 while it is on.
    stopped_for: u32,
    window_start: (u64, u64),
    pub hits: u64,
    pub misses: u64,
}

impl SecureCache {
    /// The directory has up to four places for each frame, and two more while it grows.
    const FRAME_COST: usize =
        size_of::<Node>() + size_of::<Frame>() + 6 * size_of::<(NodeId, FrameId)>();

    /// The smallest budget.
    pub const MIN_BUDGET: usize = 4 * HEIGHT * Self::FRAME_COST;

    pub fn new(budget: usize) -> Result<Self, TryReserveError> {
        // No tree has more nodes than this.
        let capacity = (budget / Self::FRAME_COST).min(1 << 26);
        let (mut nodes, mut frames) = (Vec::new(), Vec::new());
        nodes.try_reserve_exact(capacity)?;
        frames.try_reserve_exact(capacity)?;
        let mut cache = Self {
            nodes,
            frames,
            directory: Directory::new(),
            capacity,
            freed: FrameId::ROOT,
            oldest: 0,
            population: [0; HEIGHT],
            lowest_pinned: 0,
            stopped_for: 0,
            window_start: (0, 0),
            hits: 0,
            misses: 0,
        };
        cache.clear();
        Ok(cache)
    }

    /// Leaves only an empty root.
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.nodes.resize(FrameId::FIRST_RESIDENT, Node::EMPTY);
        self.frames.clear();
        self.frames.resize(FrameId::FIRST_RESIDENT, Frame::UNUSED);
        self.frame_mut(FrameId::ROOT).id = NodeId::ROOT;
        self.directory = Directory::new();
        (self.freed, self.oldest) = (FrameId::ROOT, FrameId::FIRST_RESIDENT);
        (self.population, self.lowest_pinned, self.stopped_for) = ([0; HEIGHT], 0, 0);
    }

    /// The trusted bytes in use.
    pub fn heap_size(&self) -> usize {
        self.frames.len() * (size_of::<Node>() + size_of::<Frame>())
            + size_of_val(&self.directory.places[..])
    }

    #[inline]
    pub fn node(&self, frame: FrameId) -> &Node {
        &self.nodes[frame.0 as usize]
    }

    /// The node, which counts as changed from now on.
    #[inline]
    pub fn node_mut(&mut self, frame: FrameId) -> &mut Node {
        self.frame_mut(frame).dirty = true;
        &mut self.nodes[frame.0 as usize]
    }

    #[inline]
    pub fn frame(&self, frame: FrameId) -> Frame {
        self.frames[frame.0 as usize]
    }

    #[inline]
    fn frame_mut(&mut self, frame: FrameId) -> &mut Frame {
        &mut self.frames[frame.0 as usize]
    }

    /// Every frame, used or not.
    pub fn frame_ids(&self) -> impl Iterator<Item = FrameId> + use<> {
        (0..self.frames.len() as u32).map(FrameId)
    }

    pub fn population(&self) -> [usize; HEIGHT] {
        self.population
    }

    /// The frame of a node below the root, unless it is only passing through.
    #[inline]
    pub fn resident(&self, id: NodeId) -> Option<FrameId> {
        self.directory.find(id).ok().map(|at| self.directory.places[at].1)
    }

    /// The frame for a new child of `parent` at `level`. The caller first saves and removes the
    /// node that is in it, if any. The spare frames hold nothing but `parent`'s own path.
    pub fn choose_frame(&mut self, level: usize, parent: FrameId) -> FrameId {
        if parent.is_spare() {
            return FrameId::spare(level);
        }
        if self.freed != FrameId::ROOT {
            return self.freed;
        }
        if self.frames.len() < self.capacity {
            self.nodes.push(Node::EMPTY);
            self.frames.push(Frame::UNUSED);
            self.freed = FrameId(self.frames.len() as u32 - 1);
            return self.freed;
        }
        self.review_hit_rate();
        if self.is_swapping() || level >= self.lowest_pinned {
            for _ in FrameId::FIRST_RESIDENT..self.capacity {
                let candidate = FrameId(self.oldest as u32);
                self.oldest = if self.oldest + 1 < self.capacity {
                    self.oldest + 1
                } else {
                    FrameId::FIRST_RESIDENT
                };
                let frame = self.frame(candidate);
                if frame.id.level() < self.lowest_pinned
                    && frame.resident_children == 0
                    && candidate != parent
                {
                    return candidate;
                }
            }
        }
        FrameId::spare(level)
    }

    /// Puts a clean node into the frame that [`SecureCache::choose_frame`] gave.
    pub fn insert(&mut self, frame: FrameId, id: NodeId, parent: FrameId, body: &[u8]) {
        if !frame.is_spare() {
            debug_assert_eq!(frame, self.freed);
            self.freed = self.frame(frame).parent;
            self.frame_mut(parent).resident_children += 1;
            self.directory.insert(id, frame);
        }
        *self.frame_mut(frame) = Frame { id, parent, ..Frame::UNUSED };
        self.nodes[frame.0 as usize].copy_from(body);
    }

    /// Drops a node that has no cached child.
    pub fn remove(&mut self, frame: FrameId) {
        let old = core::mem::replace(self.frame_mut(frame), Frame::UNUSED);
        if !frame.is_spare() {
            self.frame_mut(old.parent).resident_children -= 1;
            self.directory.remove(old.id);
            self.frame_mut(frame).parent = core::mem::replace(&mut self.freed, frame);
        }
    }

    /// Notes that the tree gained or lost a node, which may change what is pinned.
    pub fn count_node(&mut self, level: usize, change: isize) {
        self.population[level] = self.population[level].wrapping_add_signed(change);
        let room = (self.capacity - FrameId::FIRST_RESIDENT) * 3 / 4;
        let fits = |lowest: &usize| self.population[*lowest..].iter().sum::<usize>() <= room;
        self.lowest_pinned = (0..HEIGHT).find(fits).unwrap_or(HEIGHT);
    }

    pub fn is_swapping(&self) -> bool {
        self.stopped_for == 0
    }

    fn review_hit_rate(&mut self) {
        let (hits, misses) = (self.hits - self.window_start.0, self.misses - self.window_start.1);
        // Filling the whole cache anew costs a window this long an eighth of its hit rate.
        if hits + misses < (8 * self.capacity as u64).max(1024) {
            return;
        }
        self.window_start = (self.hits, self.misses);
        let low = hits * 100 < STOP_SWAP_BELOW * (hits + misses);
        self.stopped_for =
            if low { (self.stopped_for + 1) % (WINDOWS_BEFORE_RETRY + 1) } else { 0 };
    }
}

/// Finds a node's frame: open addressing with linear probing, at most half full.
struct Directory {
    places: Vec<(NodeId, FrameId)>,
    len: usize,
}

impl Directory {
    const VACANT: (NodeId, FrameId) = (NodeId::NONE, FrameId::ROOT);

    fn new() -> Self {
        Self { places: vec![Self::VACANT; 16], len: 0 }
    }

    /// Fibonacci hashing spreads consecutive numbers, which node ids are, almost evenly.
    #[inline]
    fn home(&self, id: NodeId) -> usize {
        ((u64::from(id.number().wrapping_mul(0x9e37_79b9)) * self.places.len() as u64) >> 32)
            as usize
    }

    /// Where `id` is, or the vacant place where it would go.
    #[inline]
    fn find(&self, id: NodeId) -> Result<usize, usize> {
        let mut at = self.home(id);
        loop {
            match self.places[at].0 {
                found if found == id => return Ok(at),
                NodeId::NONE => return Err(at),
                _ => at = (at + 1) & (self.places.len() - 1),
            }
        }
    }

    fn insert(&mut self, id: NodeId, frame: FrameId) {
        if 2 * self.len == self.places.len() {
            let old =
                core::mem::replace(self, Self { places: vec![Self::VACANT; 4 * self.len], len: 0 });
            for (id, frame) in old.places.into_iter().filter(|place| *place != Self::VACANT) {
                self.insert(id, frame);
            }
        }
        let (Ok(at) | Err(at)) = self.find(id);
        self.places[at] = (id, frame);
        self.len += 1;
    }

    fn remove(&mut self, id: NodeId) {
        let Ok(mut gap) = self.find(id) else { return };
        self.len -= 1;
        let mask = self.places.len() - 1;
        let mut at = (gap + 1) & mask;
        // Whatever was probed past the gap moves back into it.
        while self.places[at] != Self::VACANT {
            if at.wrapping_sub(self.home(self.places[at].0)) & mask >= at.wrapping_sub(gap) & mask {
                self.places[gap] = self.places[at];
                gap = at;
            }
            at = (at + 1) & mask;
        }
        self.places[gap] = Self::VACANT;
    }
}
