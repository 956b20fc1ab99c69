//! The slow commands that are remembered.

use std::collections::VecDeque;
use std::net::SocketAddr;

/// The seconds that an [`Event`] remembers, as in Redis.
const SAMPLES: usize = 160;

/// One entry of `SLOWLOG`.
#[derive(Clone)]
pub(crate) struct Slow {
    pub id: u64,
    pub unix_seconds: u64,
    pub micros: u64,
    pub command: &'static str,
    pub peer: SocketAddr,
    /// The start of the connection's name.
    pub client: Box<str>,
}

#[derive(Default)]
pub(crate) struct SlowLog {
    /// The newest first.
    pub entries: VecDeque<Slow>,
    next_id: u64,
}

impl SlowLog {
    /// Gives it the next id.
    pub fn add(&mut self, entry: Slow, most: usize) {
        self.entries.push_front(Slow { id: self.next_id, ..entry });
        self.entries.truncate(most);
        self.next_id += 1;
    }
}

/// One event of `LATENCY`. Its durations are in milliseconds.
#[derive(Clone, Default)]
pub(crate) struct Event {
    /// Each Unix second in which it happened, with its longest duration. The oldest is first.
    pub samples: VecDeque<(u64, u64)>,
    pub longest: u64,
    pub sum: u64,
    pub count: u64,
}

impl Event {
    pub fn add(&mut self, second: u64, millis: u64) {
        (self.longest, self.sum, self.count) =
            (self.longest.max(millis), self.sum.saturating_add(millis), self.count + 1);
        let before = self.samples.pop_back_if(|last| last.0 == second).map_or(0, |last| last.1);
        if self.samples.len() == SAMPLES {
            self.samples.pop_front();
        }
        self.samples.push_back((second, millis.max(before)));
    }
}
