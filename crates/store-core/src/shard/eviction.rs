//! Sampling keys to evict. A bucket's keys are a random sample, and one check verifies them all.

use core::ops::Range;

use super::{Context, Hit, Shard};
use crate::cell::CellRef;
use crate::census::positions_of;
use crate::dice::weighted_index;
use crate::error::Result;
use crate::hint::{Address, KeyHash};
use crate::keyring::Stamp;
use crate::table::Position;
use crate::{Cause, EvictionPolicy, Keyspace, UnixMillis};

/// The best key of a sample.
#[derive(Clone, Copy)]
pub(crate) struct Candidate {
    /// The higher, the better to evict. Scores of different shards compare.
    pub score: u64,
    pub sample_size: usize,
    /// Any address of its bucket.
    address: Address,
    stamp: Stamp,
}

impl Shard {
    /// How many entries the policy may evict.
    pub fn evictable(&self) -> u64 {
        match self.limit.policy {
            EvictionPolicy::NoEviction => 0,
            policy if policy.needs_expiry() => self.census.expiring,
            _ => self.census.entries,
        }
    }

    pub fn frequency(&self, hit: &Hit, now: UnixMillis) -> Option<u8> {
        self.tracker.frequency(hit.slot.usage, now)
    }

    /// Samples the first bucket after a random place that has a key to evict other than `spared`.
    pub fn sample(
        &mut self,
        spared: Option<KeyHash>,
        now: UnixMillis,
    ) -> Result<Option<Candidate>> {
        if self.evictable() == 0 {
            return Ok(None);
        }
        // Keys with an expiry may be rare, so the search for one starts in a zone that has some.
        if self.limit.policy.needs_expiry() {
            let weights = self.census.zones.iter().map(|zone| zone.expiring.into());
            if let Some(zone) = weighted_index(weights, self.dice.below(self.census.expiring))
                && let Some(candidate) = self.sample_within(positions_of(zone), spared, now)?
            {
                return Ok(Some(candidate));
            }
        }
        self.sample_within(0..Position::END.0, spared, now)
    }

    fn sample_within(
        &mut self,
        range: Range<u32>,
        spared: Option<KeyHash>,
        now: UnixMillis,
    ) -> Result<Option<Candidate>> {
        let mut at = Position(range.start + self.dice.below(range.len() as u64) as u32);
        let mut walked = 0;
        while walked < range.len() {
            if let Some(candidate) = self.sample_bucket(at.address(), spared, now)? {
                return Ok(Some(candidate));
            }
            let end = self.table.end_of_bucket(at).0.min(range.end);
            walked += (end - at.0) as usize;
            at = Position(if end == range.end { range.start } else { end });
        }
        Ok(None)
    }

    pub fn evict(&mut self, candidate: Candidate, context: &mut Context<'_>) -> Result<()> {
        let hit = self.open_by_stamp(candidate.address, candidate.stamp)?;
        self.check_not_torn(hit.entry.address)?;
        let cause = if self.is_live(&hit, context.now) { Cause::Evicted } else { Cause::Expired };
        self.reclaim(&hit, cause, context)
    }

    fn sample_bucket(
        &mut self,
        address: Address,
        spared: Option<KeyHash>,
        now: UnixMillis,
    ) -> Result<Option<Candidate>> {
        let (number, policy) = (self.table.bucket_of(address), self.limit.policy);
        self.load_bucket(number)?;
        let spared =
            spared.filter(|key| self.table.bucket_of(key.address) == number).map(|key| key.hint);
        if policy == EvictionPolicy::VolatileTtl {
            self.prefetch_entries(|slot| slot.expiring);
        }
        let has_reserved = self.census.counts(Keyspace::RESERVED).keys > 0;
        let (mut best, mut sample_size) = (None, 0);
        for index in 0..self.bucket.len() {
            let slot = self.bucket.slot(index);
            let is_safe = Some(slot.hint) == spared || policy.needs_expiry() && !slot.expiring;
            if is_safe || slot.entry == CellRef::LOST {
                continue;
            }
            if has_reserved && self.open(slot)?.entry.attributes.keyspace == Keyspace::RESERVED {
                continue;
            }
            let score = match policy {
                EvictionPolicy::VolatileTtl => {
                    !self.open(slot)?.entry.attributes.expiry.unwrap_or_default().0
                }
                // The low bits break ties, and are the whole score of the random policies.
                _ => self.tracker.coldness(slot.usage, now) << 16 | self.dice.below(1 << 16),
            };
            best = best.max(Some((score, slot.entry.stamp)));
            sample_size += 1;
        }
        Ok(best.map(|(score, stamp)| Candidate { score, sample_size, address, stamp }))
    }
}
