//! How recently or how often a key was used. What eviction needs lives in the key's slot, under the
//! bucket's MAC.

use crate::UnixMillis;
use crate::dice::Dice;
use crate::hint::Hint;

/// Under LRU, the store's count of writes at the last use. Under LFU, the minute of the last use
/// (24 bits) and a logarithmic count of uses (8 bits).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Usage(pub u32);

/// A new key starts with this count, so that it is not the first to go.
const FIRST_COUNT: u32 = 5;
/// Each step of the count takes this many more uses than the one before.
const LOG_FACTOR: u64 = 10;

/// What an eviction policy needs to know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tracking {
    Nothing,
    Recency,
    Frequency,
}

pub(crate) struct Tracker {
    pub tracking: Tracking,
    /// The clock for recency. Only writes cause eviction, so only they advance it, and how well it
    /// tells keys apart does not depend on the rate of requests or on the host's clock.
    pub writes: u32,
}

impl Tracker {
    #[inline]
    pub fn is_on(&self) -> bool {
        self.tracking != Tracking::Nothing
    }

    #[inline]
    pub fn first_use(&self, now: UnixMillis) -> Usage {
        match self.tracking {
            Tracking::Nothing => Usage(0),
            Tracking::Recency => Usage(self.writes),
            Tracking::Frequency => Usage(minute(now) << 8 | FIRST_COUNT),
        }
    }

    /// `usage` after one more use. A change costs a new MAC on the bucket, so a key that was used in
    /// the last `slack` writes is left as it is.
    #[inline]
    pub fn next_use(&self, usage: Usage, now: UnixMillis, slack: u64, dice: &mut Dice) -> Usage {
        match self.tracking {
            Tracking::Recency if self.coldness(usage, now) > slack => Usage(self.writes),
            Tracking::Nothing | Tracking::Recency => usage,
            Tracking::Frequency => {
                let count = decayed_count(usage, now);
                let odds = u64::from(count.saturating_sub(FIRST_COUNT)) * LOG_FACTOR + 1;
                Usage(minute(now) << 8 | (count + u32::from(dice.below(odds) == 0)).min(0xff))
            }
        }
    }

    pub fn frequency(&self, usage: Usage, now: UnixMillis) -> Option<u8> {
        (self.tracking == Tracking::Frequency).then(|| decayed_count(usage, now) as u8)
    }

    /// The higher, the better a key is to evict.
    pub fn coldness(&self, usage: Usage, now: UnixMillis) -> u64 {
        match self.tracking {
            Tracking::Nothing => 0,
            Tracking::Recency => self.writes.wrapping_sub(usage.0).into(),
            Tracking::Frequency => (0xff - decayed_count(usage, now)).into(),
        }
    }
}

/// When the keys of each group were last used, in trusted memory. A time for each key would cost
/// every read a write to the arena.
pub(crate) struct LastUses([UnixMillis; 32]);

impl LastUses {
    /// Nothing is known of the time before a start.
    pub const UNKNOWN: Self = Self([UnixMillis(0); _]);

    #[inline]
    fn of(&mut self, hint: Hint) -> &mut UnixMillis {
        &mut self.0[usize::from(hint.0) % self.0.len()]
    }

    #[inline]
    pub fn note(&mut self, hint: Hint, now: UnixMillis) {
        *self.of(hint) = now;
    }

    /// For how many milliseconds no key of this group has been used, as far as is known.
    pub fn idle_millis(&mut self, hint: Hint, now: UnixMillis) -> u64 {
        let last = self.of(hint);
        if last.0 == 0 {
            *last = now;
        }
        now.0.saturating_sub(last.0)
    }
}

fn minute(now: UnixMillis) -> u32 {
    (now.0 / 60_000) as u32 & 0xff_ffff
}

/// The count falls by one for each idle minute.
fn decayed_count(usage: Usage, now: UnixMillis) -> u32 {
    (usage.0 & 0xff).saturating_sub(minute(now).wrapping_sub(usage.0 >> 8) & 0xff_ffff)
}
