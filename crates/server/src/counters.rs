//! The figures that `INFO` shows.

use std::mem;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealkv_store_core::Stats;

use crate::events::lock;

/// A count that all workers share.
#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    /// Returns the new count.
    pub fn add(&self, amount: u64) -> u64 {
        self.0.fetch_add(amount, Relaxed).wrapping_add(amount)
    }

    /// Returns the new count, which is at least `least`.
    pub fn raise_to(&self, least: u64) -> u64 {
        self.0.fetch_max(least, Relaxed).max(least)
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
    /// The most `used_memory` that `INFO` has seen.
    pub peak_memory: Counter,
    rates: Mutex<Rates>,
    /// What [`Counters::lasting`] gave at the last reset.
    at_reset: [Counter; 3],
}

/// For commands, bytes in and bytes out.
#[derive(Default)]
struct Rates {
    uptime: u64,
    counts: [u64; 3],
    per_second: [u64; 3],
}

impl Counters {
    /// Renews the rates, once a second.
    pub fn sample(&self, uptime: u64) {
        let mut rates = lock(&self.rates);
        if let millis @ 1000.. = uptime.saturating_sub(rates.uptime) {
            let counts = [&self.commands, &self.bytes_in, &self.bytes_out].map(Counter::get);
            let per_second =
                [0, 1, 2].map(|at| counts[at].saturating_sub(rates.counts[at]) * 1000 / millis);
            *rates = Rates { uptime, counts, per_second };
        }
    }

    /// The commands, the bytes in and the bytes out of a recent second.
    pub fn rates(&self) -> [u64; 3] {
        lock(&self.rates).per_second
    }

    /// The counts that never go back: connections, which give client ids, and expired and evicted keys.
    fn lasting(&self, stats: &Stats) -> [u64; 3] {
        [self.connections_received.get(), stats.expired_keys, stats.evicted_keys]
    }

    pub fn since_reset(&self, stats: &Stats) -> [u64; 3] {
        [0, 1, 2].map(|at| self.lasting(stats)[at].saturating_sub(self.at_reset[at].get()))
    }

    /// For `CONFIG RESETSTAT`.
    pub fn reset(&self, stats: &Stats) {
        self.at_reset
            .iter()
            .zip(self.lasting(stats))
            .for_each(|(counter, now)| _ = counter.raise_to(now));
        let Self {
            connections_rejected,
            failed_logins,
            connections_evicted,
            subscribers_dropped,
            ..
        } = self;
        let Self { commands, errors, hits, misses, bytes_in, bytes_out, peak_memory, .. } = self;
        [connections_rejected, failed_logins, connections_evicted, subscribers_dropped]
            .into_iter()
            .chain([commands, errors, hits, misses, bytes_in, bytes_out, peak_memory])
            .for_each(|counter| counter.0.store(0, Relaxed));
    }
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
