//! Effects that are committed and not yet written, in their one order.
//!
//! A transaction normally arrives whole. One too large for its recorder arrives in parts, and holds
//! the queue meanwhile, so that no other comes between them.

use zeroize::Zeroizing;

use crate::Ticket;

/// A frame takes further transactions up to this size.
const FRAME_FILL: usize = 64 * 1024;

/// Effects, already cut into frames.
#[derive(Default)]
pub(crate) struct Batch {
    bytes: Zeroizing<Vec<u8>>,
    /// For each frame, its length, and whether it ends a transaction.
    frames: Vec<(usize, bool)>,
    /// The frames, and their bytes, that [`Batch::next_frame`] has given.
    taken: (usize, usize),
}

impl Batch {
    pub fn next_frame(&mut self) -> Option<(&[u8], bool)> {
        let (index, start) = self.taken;
        let (len, is_whole) = *self.frames.get(index)?;
        self.taken = (index + 1, start + len);
        Some((&self.bytes[start..start + len], is_whole))
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.frames.clear();
        self.taken = (0, 0);
    }
}

pub(crate) struct Queue {
    batch: Batch,
    capacity: usize,
    /// The bytes of all effects since the store began.
    pub position: u64,
    /// The ticket of the last whole transaction. It grows with `position`, and with each question.
    pub ticket: Ticket,
    /// What `ticket` lacks of `position`: the parts of a transaction so far.
    parts: u64,
    pub effects: u64,
    /// Whether someone needs the queue to itself.
    pub is_held: bool,
    /// Whether effects were dropped. The log cannot go on then, and only a snapshot can.
    pub has_gap: bool,
}

impl Queue {
    pub fn new(capacity: usize) -> Self {
        Self {
            batch: Batch::default(),
            capacity,
            position: 0,
            ticket: Ticket(0),
            parts: 0,
            effects: 0,
            is_held: false,
            has_gap: false,
        }
    }

    pub fn len(&self) -> usize {
        self.batch.bytes.len()
    }

    pub fn has_room(&self, len: usize) -> bool {
        self.has_gap || self.len() == 0 || self.len() + len <= self.capacity
    }

    /// The position after the last whole transaction.
    pub fn whole_position(&self) -> u64 {
        self.position - self.parts
    }

    pub fn push(&mut self, bytes: &[u8], is_whole: bool) {
        self.position += bytes.len() as u64;
        self.parts += bytes.len() as u64;
        if is_whole {
            self.ticket.0 += std::mem::take(&mut self.parts);
        }
        if self.has_gap {
            return;
        }
        let Batch { bytes: held, frames, .. } = &mut self.batch;
        if held.capacity() == 0 {
            held.reserve_exact(self.capacity);
        }
        held.extend_from_slice(bytes);
        match frames.last_mut() {
            Some((len, true)) if is_whole && *len + bytes.len() <= FRAME_FILL => {
                *len += bytes.len()
            }
            _ => frames.push((bytes.len(), is_whole)),
        }
    }

    /// Trades its effects for `spent`, all of which has been written.
    pub fn take(&mut self, spent: &mut Batch) {
        spent.clear();
        std::mem::swap(&mut self.batch, spent);
    }

    /// Drops all effects, which a snapshot of this moment makes needless.
    pub fn start_over(&mut self) {
        self.batch.clear();
        self.has_gap = false;
    }
}
