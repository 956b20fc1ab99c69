//! Sampling keys to evict. A bucket's keys are a random sample, and one check verifies them all.

use super::{Context, Shard};
use crate::census::positions_of;
use crate::dice::weighted_index;
use crate::error::Result;
use crate::hint::{Address, KeyHash};
use crate::keyring::Stamp;
use crate::table::Position;
use crate::{Cause, EvictionPolicy, UnixMillis};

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

    /// Samples the first bucket after a random place that has a key to evict other than `spared`.
    pub fn sample(
        &mut self,
        spared: Option<KeyHash>,
        now: UnixMillis,
    ) -> Result<Option<Candidate>> {
        if self.evictable() == 0 {
            return Ok(None);
        }
        let mut at = self.random_position();
        let mut walked = 0;
        while walked < Position::END.0 {
            if let Some(candidate) = self.sample_bucket(at.address(), spared, now)? {
                return Ok(Some(candidate));
            }
            let end = self.table.end_of_bucket(at);
            walked += end.0 - at.0;
            at = Position(end.0 % Position::END.0);
        }
        Ok(None)
    }

    pub fn evict(&mut self, candidate: Candidate, context: &mut Context<'_>) -> Result<()> {
        let hit = self.open_by_stamp(candidate.address, candidate.stamp)?;
        self.check_not_torn(hit.entry.address)?;
        let cause = if self.is_live(&hit, context.now) { Cause::Evicted } else { Cause::Expired };
        self.reclaim(&hit, cause, context)
    }

    /// Keys with an expiry may be rare, so the search for one starts in a zone that has some.
    fn random_position(&mut self) -> Position {
        let mut range = 0..Position::END.0;
        if self.limit.policy.needs_expiry() {
            let weights = self.census.zones.iter().map(|zone| zone.expiring.into());
            range = weighted_index(weights, self.dice.below(self.census.expiring))
                .map_or(range, positions_of);
        }
        Position(range.start + self.dice.below(range.len() as u64) as u32)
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
        let (mut best, mut sample_size) = (None, 0);
        for index in 0..self.bucket.len() {
            let slot = self.bucket.slot(index);
            if Some(slot.hint) == spared || policy.needs_expiry() && !slot.expiring {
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
