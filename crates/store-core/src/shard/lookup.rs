//! Finding a key, at once or in the stages of a batch.
//!
//! A lookup misses the CPU's cache three times: on the tree's leaf, the bucket and the entry. A
//! batch takes all of its keys through each stage before the next, so that their misses overlap.
//! Staging skips no check. It only does the bucket's check early, and keeps the result.

use super::{CHANGE_RECORDS, Context, Hit, Shard};
use crate::bucket::Slot;
use crate::cell::CellRef;
use crate::census::zone_of;
use crate::chunks::Chunked;
use crate::error::{Result, Violation};
use crate::hint::{Address, Hint};
use crate::merkle::Leaf;
use crate::usage::Usage;
use crate::{Cause, Key, UnixMillis};

/// What a verified bucket said about a key's hint. It holds until that bucket changes.
#[derive(Clone, Copy)]
pub(crate) struct Probe {
    /// A slot with the hint. Its reference is null if there was none.
    slot: Slot,
    /// The shard's count of changes at the time.
    taken_at: u64,
    bucket: u32,
}

impl Probe {
    /// Older than any bucket.
    pub const NONE: Self = Self {
        slot: Slot { entry: CellRef::NULL, usage: Usage(0), hint: Hint(0), expiring: false },
        taken_at: 0,
        bucket: 0,
    };
}

impl Shard {
    /// Stage 1.
    #[inline]
    pub fn prefetch_leaf(&self, key: &Key<'_>) {
        self.tree.prefetch(Leaf::bucket(self.table.bucket_of(key.hash.address)));
    }

    /// Stage 2: the reference to the bucket of `address`. An error is left for the lookup to meet.
    #[inline]
    pub fn bucket_ref(&mut self, address: Address) -> Option<CellRef> {
        self.tree.get(Leaf::bucket(self.table.bucket_of(address))).ok()
    }

    /// Stage 3: verifies the bucket that stage 2 found, and returns the entry to fetch.
    #[inline]
    pub fn probe(&mut self, key: &mut Key<'_>, cell: CellRef) -> Option<CellRef> {
        let bucket = self.table.bucket_of(key.hash.address);
        self.bucket.load(&mut self.tree, bucket, cell).ok()?;
        let index = self.bucket.find_hint(key.hash.hint, self.bucket.len());
        let slot = index.map_or(Probe::NONE.slot, |index| self.bucket.slot(index));
        key.probe = Probe { slot, taken_at: self.changes, bucket };
        Some(slot.entry)
    }

    /// The key's entry, if it is live. One that is not is reclaimed.
    #[inline(always)]
    pub fn find(&mut self, key: &Key<'_>, context: &mut Context<'_>) -> Result<Option<Hit>> {
        self.check_not_torn(key.hash.address)?;
        let now = if context.expires { context.now } else { UnixMillis(0) };
        match self.locate(key)? {
            Some(hit) if !self.is_live(&hit, now) => {
                self.reclaim(&hit, Cause::Expired, context)?;
                Ok(None)
            }
            found => Ok(found),
        }
    }

    /// Notes a use of an entry, for eviction.
    #[inline]
    pub fn touch(&mut self, hit: &Hit, context: &Context<'_>) -> Result<()> {
        self.last_uses.note(hit.slot.hint, context.now);
        if !self.tracker.is_on() {
            return Ok(());
        }
        let usage = self.next_use(hit, context);
        if usage == hit.slot.usage {
            return Ok(());
        }
        let (number, index) = self.find_slot(hit.entry.address, hit.slot.entry.stamp)?;
        self.bucket.set(index, Slot { usage, ..hit.slot });
        // Only a bucket that had no usage yet can need memory here. A read should not
        // fail for that, and its own checks have passed.
        self.save_bucket(number).ok();
        self.compact();
        Ok(())
    }

    #[inline]
    pub(super) fn next_use(&mut self, hit: &Hit, context: &Context<'_>) -> Usage {
        self.tracker.next_use(hit.slot.usage, context.now, self.census.entries / 16, &mut self.dice)
    }

    /// Withholds every key in the zone of `address`, until the shard is cleared.
    pub fn tear(&mut self, address: Address) {
        self.torn |= 1 << zone_of(address);
    }

    /// Fails if any key is withheld, for calls whose answer covers them all.
    pub fn check_whole(&self) -> Result<()> {
        if self.torn == 0 { Ok(()) } else { Err(Violation::TornBatch.into()) }
    }

    #[inline]
    pub(super) fn check_not_torn(&self, address: Address) -> Result<()> {
        if self.torn != 0 && self.torn >> zone_of(address) & 1 != 0 {
            return Err(Violation::TornBatch.into());
        }
        Ok(())
    }

    #[inline(always)]
    fn locate(&mut self, key: &Key<'_>) -> Result<Option<Hit>> {
        let probe = &key.probe;
        if self.changed_at[probe.bucket as usize % CHANGE_RECORDS] <= probe.taken_at {
            if probe.slot.entry.is_null() {
                return Ok(None);
            }
            // Another key with the same hint, or damage, is for the full search to judge.
            if let Ok(Some(hit)) = self.open_if_key(probe.slot, key) {
                return Ok(Some(hit));
            }
        }
        self.search(key)
    }

    /// Opens each entry with the key's hint. It is a miss only if all of them verify as other keys.
    fn search(&mut self, key: &Key<'_>) -> Result<Option<Hit>> {
        self.load_bucket(self.table.bucket_of(key.hash.address))?;
        let (mut end, mut miss) = (self.bucket.len(), Ok(None));
        while let Some(index) = self.bucket.find_hint(key.hash.hint, end) {
            match self.open_if_key(self.bucket.slot(index), key) {
                Ok(Some(hit)) => return Ok(Some(hit)),
                Ok(None) => {}
                Err(error) => miss = Err(error),
            }
            end = index;
        }
        miss
    }

    #[inline(always)]
    fn open_if_key(&mut self, slot: Slot, key: &Key<'_>) -> Result<Option<Hit>> {
        let hit = self.open(slot)?;
        if hit.entry.address != key.hash.address || hit.entry.attributes.keyspace != key.keyspace {
            return Ok(None);
        }
        let stored = hit.entry.key(&self.opened);
        let same = match Chunked::of(stored) {
            None => stored.bytes == key.bytes,
            Some(chunked) => *self.read_long_key(&chunked)? == key.bytes,
        };
        Ok(same.then_some(hit))
    }
}
