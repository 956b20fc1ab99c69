//! The figures that `INFO` shows.

use std::mem;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A count that all workers share.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// Returns the new count.
    pub fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Relaxed).wrapping_add(amount)
    }

    pub fn subtract(&self, amount: u64) {
        self.0.fetch_sub(amount, Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Counters {
    pub connected: Counter,
    pub connections_received: Counter,
    pub connections_rejected: Counter,
    pub failed_logins: Counter,
    pub connections_evicted: Counter,
    pub subscribers_dropped: Counter,
    pub commands: Counter,
    pub errors: Counter,
    pub hits: Counter,
    pub misses: Counter,
    pub bytes_in: Counter,
    pub bytes_out: Counter,
}

/// What one worker has counted since it last published, so that requests share no cache line.
#[derive(Default)]
pub(crate) struct Tally {
    pub commands: u64,
    pub errors: u64,
    pub hits: u64,
    pub misses: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

impl Tally {
    pub fn publish(&mut self, counters: &Counters) {
        let Self { commands, errors, hits, misses, bytes_in, bytes_out } = mem::take(self);
        let amounts = [
            (&counters.commands, commands),
            (&counters.errors, errors),
            (&counters.hits, hits),
            (&counters.misses, misses),
            (&counters.bytes_in, bytes_in),
            (&counters.bytes_out, bytes_out),
        ];
        for (counter, amount) in amounts {
            if amount != 0 {
                counter.add(amount);
            }
        }
    }
}
