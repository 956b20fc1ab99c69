//! The shape of a shard's hash table: linear hashing, one bucket more or fewer at a time.
//!
//! A bucket holds the addresses that end in its number, so with their bits reversed it holds one
//! interval of [`Position`]s. A split halves an interval and a merge joins two. Scans walk in that
//! order, so a resize never carries a key across a cursor.

use crate::hint::{ADDRESS_BITS, Address};
use crate::merkle::Leaf;

/// The table grows above this many entries for each bucket, and shrinks below a third of it.
/// More would save memory, and make each lookup verify a longer bucket.
const LOAD: u64 = 8;

/// An address with its bits reversed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position(pub u32);

impl Position {
    pub const END: Self = Self(1 << ADDRESS_BITS);

    pub const fn of(address: Address) -> Self {
        Self(address.0.reverse_bits() >> (32 - ADDRESS_BITS))
    }

    /// How many thousandths of all positions are before it.
    pub const fn permille(self) -> u32 {
        (self.0 as u64 * 1000 / Self::END.0 as u64) as u32
    }

    pub const fn address(self) -> Address {
        Address(self.0.reverse_bits() >> (32 - ADDRESS_BITS))
    }
}

/// The last bucket of a table, and the one that it split from.
#[derive(Clone, Copy)]
pub(crate) struct Buddies {
    pub low: u32,
    pub high: u32,
}

impl Buddies {
    const fn of(high: u32) -> Self {
        Self { low: high - (1 << high.ilog2()), high }
    }

    /// Whether an address of the pair belongs to the high bucket.
    pub const fn is_high(self, address: Address) -> bool {
        address.0 & (self.high - self.low) != 0
    }
}

pub(crate) struct Table {
    buckets: u32,
    /// The buckets, rounded up to a power of two, less one.
    mask: u32,
}

impl Table {
    pub const fn with_buckets(buckets: u32) -> Self {
        Self { buckets, mask: buckets.next_power_of_two() - 1 }
    }

    pub const fn buckets(&self) -> u32 {
        self.buckets
    }

    #[inline]
    pub const fn bucket_of(&self, address: Address) -> u32 {
        let bucket = address.0 & self.mask;
        if bucket < self.buckets { bucket } else { bucket & self.mask >> 1 }
    }

    /// The position after the last one of the bucket that holds `position`.
    pub const fn end_of_bucket(&self, position: Position) -> Position {
        let is_split = ((position.address().0 & self.mask) | self.mask.div_ceil(2)) < self.buckets;
        let depth = self.mask.count_ones() - !is_split as u32;
        Position((position.0 | ((Position::END.0 >> depth) - 1)) + 1)
    }

    #[inline]
    pub fn due_split(&self, entries: u64) -> Option<Buddies> {
        let due = entries > u64::from(self.buckets) * LOAD && self.buckets < Leaf::RANGE;
        due.then(|| Buddies::of(self.buckets))
    }

    #[inline]
    pub fn due_merge(&self, entries: u64) -> Option<Buddies> {
        let due = entries * 3 < u64::from(self.buckets) * LOAD && self.buckets > 1;
        due.then(|| Buddies::of(self.buckets - 1))
    }
}
