//! Holds replies back, in order, until the effects that they reveal are released.

use crate::Position;

const MAX_HOLDS: usize = 4;

/// The stream from offset `from` on waits until `until` is released.
#[derive(Clone, Copy, Default)]
struct Hold {
    from: u64,
    until: Position,
}

/// The holds on one connection's stream of replies, oldest first.
#[derive(Default)]
pub(super) struct Gate {
    holds: [Hold; MAX_HOLDS],
    len: usize,
}

impl Gate {
    /// When all places are taken, the newest hold waits longer. No reply ever leaves early.
    pub fn hold(&mut self, from: u64, until: Position) {
        let full = self.len == MAX_HOLDS;
        match self.holds[..self.len].last_mut() {
            Some(last) if full || last.until >= until => last.until = last.until.max(until),
            _ => {
                self.holds[self.len] = Hold { from, until };
                self.len += 1;
            }
        }
    }

    /// Lifts the holds up to `released`, and returns the offset at which sending must stop.
    pub fn release(&mut self, released: Position) -> u64 {
        while self.is_closed() && self.holds[0].until <= released {
            self.holds.copy_within(1..self.len, 0);
            self.len -= 1;
        }
        if self.is_closed() { self.holds[0].from } else { u64::MAX }
    }

    pub fn is_closed(&self) -> bool {
        self.len != 0
    }
}
