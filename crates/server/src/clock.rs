//! Time on the trusted side, made from the host's ticks.
//!
//! It follows the wall clock forwards and never runs backwards, on any worker. After the wall clock
//! steps back it goes on by elapsed time, and the difference is the skew.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use sealkv_store_core::UnixMillis;

/// Some 70,000 years. Readings are capped here, so that no sum of them overflows.
const MAX_MICROS: u64 = 1 << 61;

/// A tick's two readings are not taken at one instant. A wall clock that lags by less than this has
/// not stepped, and is waited for.
const JITTER_MICROS: i64 = 100_000;

pub(crate) struct Clock {
    /// Unix time less elapsed time.
    origin: AtomicI64,
    unix_micros: AtomicI64,
    elapsed_micros: AtomicI64,
    skew_micros: AtomicI64,
}

/// One reading of the [`Clock`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Now {
    pub unix_micros: u64,
    /// Milliseconds since the host started, for time-outs.
    pub uptime: u64,
}

impl Now {
    pub fn unix_millis(self) -> UnixMillis {
        UnixMillis(self.unix_micros / 1000)
    }
}

impl Default for Clock {
    fn default() -> Self {
        let [unix_micros, elapsed_micros, skew_micros] = Default::default();
        Self { origin: AtomicI64::new(i64::MIN), unix_micros, elapsed_micros, skew_micros }
    }
}

impl Clock {
    pub fn tick(&self, unix_micros: u64, elapsed_micros: u64) {
        let [wall, elapsed] = [unix_micros, elapsed_micros].map(|time| time.min(MAX_MICROS) as i64);
        let lag = self.origin.load(Relaxed).saturating_sub(wall - elapsed);
        let skew = if lag < JITTER_MICROS { 0 } else { lag };
        if skew == 0 {
            self.origin.store(wall - elapsed, Relaxed);
        }
        self.skew_micros.store(skew, Relaxed);
        self.unix_micros.fetch_max(wall + skew, Relaxed);
        self.elapsed_micros.fetch_max(elapsed, Relaxed);
    }

    pub fn now(&self) -> Now {
        Now {
            unix_micros: self.unix_micros.load(Relaxed) as u64,
            uptime: self.elapsed_micros.load(Relaxed) as u64 / 1000,
        }
    }

    /// How far this clock is ahead of the host's wall clock.
    pub fn skew_millis(&self) -> i64 {
        self.skew_micros.load(Relaxed) / 1000
    }
}
