//! How recently or how often a key was used. It lives in the key's slot, under the bucket's MAC.

use crate::UnixMillis;
use crate::dice::Dice;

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

fn minute(now: UnixMillis) -> u32 {
    (now.0 / 60_000) as u32 & 0xff_ffff
}

/// The count falls by one for each idle minute.
fn decayed_count(usage: Usage, now: UnixMillis) -> u32 {
    (usage.0 & 0xff).saturating_sub(minute(now).wrapping_sub(usage.0 >> 8) & 0xff_ffff)
}
