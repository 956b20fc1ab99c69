//! Reclaiming entries that have expired or were flushed: on access, and by a background sweep.

use alloc::vec::Vec;

use super::{Context, Hit, Shard};
use crate::census::{NEVER, ZONES, positions_of, zone_of};
use crate::error::Result;
use crate::table::Position;
use crate::{Cause, Change, Effect, UnixMillis};

/// A zone in which the sweep met damage waits this long for another try.
const RETRY_MILLIS: u64 = 60_000;

/// Where the sweep stands.
#[derive(Default)]
pub(super) struct Progress {
    zone: usize,
    /// The next position, while the zone is being swept.
    next: Option<Position>,
    /// Whether to open entries without an expiry too.
    finds_flushed: bool,
}

/// What a slice of the sweep did.
#[derive(Default)]
pub(crate) struct Sweep {
    /// The buckets and entries that it read.
    pub work: usize,
    pub freed: usize,
}

impl Shard {
    #[inline]
    pub(super) fn is_live(&self, hit: &Hit, now: UnixMillis) -> bool {
        let attributes = hit.entry.attributes;
        attributes.expiry.is_none_or(|expiry| now <= expiry)
            && !self.census.is_flushed(attributes.keyspace, hit.slot.entry.stamp)
    }

    /// Removes an entry that no caller asked to remove.
    #[cold]
    pub(super) fn reclaim(
        &mut self,
        hit: &Hit,
        cause: Cause,
        context: &mut Context<'_>,
    ) -> Result<()> {
        let keyspace = hit.entry.attributes.keyspace;
        if self.census.is_flushed(keyspace, hit.slot.entry.stamp) {
            // The flush was its effect.
            return self.unlink(hit, context);
        }
        let long_key = self.long_key(hit)?;
        self.unlink(hit, context)?;
        *(if cause == Cause::Evicted { &mut self.evicted } else { &mut self.expired }) += 1;
        let key = self.key_bytes(hit, &long_key);
        context.record(&Effect::Key { keyspace, key, change: Change::Removed(cause) });
        Ok(())
    }

    /// Sweeps zones that are due until about `work` is done. No work means that none is due.
    pub fn sweep(&mut self, work: usize, context: &mut Context<'_>) -> Sweep {
        let mut done = Sweep::default();
        while done.work < work {
            let Some(at) = self.sweeping.next.or_else(|| self.start_zone(context.now)) else {
                break;
            };
            let end = self.table.end_of_bucket(at);
            if self.sweep_bucket(at, context, &mut done).is_err() {
                let zone = &mut self.census.zones[self.sweeping.zone];
                zone.due = zone.due.min(UnixMillis(context.now.0.saturating_add(RETRY_MILLIS)));
                zone.has_flushed |= self.sweeping.finds_flushed;
            }
            self.sweeping.next = positions_of(self.sweeping.zone).contains(&end.0).then_some(end);
        }
        done
    }

    /// Leaves the zone that is being swept, so that it is due again.
    pub(super) fn abandon_sweep(&mut self) {
        if self.sweeping.next.take().is_some() {
            let zone = &mut self.census.zones[self.sweeping.zone];
            zone.due = UnixMillis(0);
            zone.has_flushed |= self.sweeping.finds_flushed;
        }
    }

    /// Takes the next zone that is due. Its bound is rebuilt from the entries that the sweep keeps
    /// and those that are written meanwhile.
    fn start_zone(&mut self, now: UnixMillis) -> Option<Position> {
        if self.census.expiring == 0 && self.census.flushed == 0 {
            return None;
        }
        for index in (1..=ZONES).map(|step| (self.sweeping.zone + step) % ZONES) {
            let zone = &mut self.census.zones[index];
            if zone.due < now || zone.due == UnixMillis(0) && zone.has_flushed {
                let finds_flushed =
                    core::mem::take(&mut zone.has_flushed) && self.census.flushed > 0;
                zone.due = NEVER;
                if finds_flushed || zone.expiring > 0 {
                    self.sweeping = Progress { zone: index, next: None, finds_flushed };
                    return Some(Position(positions_of(index).start));
                }
            }
        }
        None
    }

    /// Frees what it can in one bucket, and fails if anything there could not be judged.
    fn sweep_bucket(
        &mut self,
        at: Position,
        context: &mut Context<'_>,
        done: &mut Sweep,
    ) -> Result<()> {
        done.work += 1;
        self.load_bucket(self.table.bucket_of(at.address()))?;
        let all = self.sweeping.finds_flushed;
        self.prefetch_entries(|slot| all || slot.expiring);
        self.prefetch_bucket_at(self.table.end_of_bucket(at));
        let (mut garbage, mut outcome) = (Vec::new(), Ok(()));
        for index in 0..self.bucket.len() {
            let slot = self.bucket.slot(index);
            if !all && !slot.expiring {
                continue;
            }
            done.work += 1;
            match self.open(slot) {
                Ok(hit) if self.is_live(&hit, context.now) => {
                    let zone = &mut self.census.zones[zone_of(hit.entry.address)];
                    zone.due = zone.due.min(hit.entry.attributes.expiry.unwrap_or(NEVER));
                }
                Ok(hit) => garbage.push((hit.entry.address, slot.entry.stamp)),
                Err(error) => outcome = Err(error),
            }
        }
        // Each removal can move entries and merge buckets, so the rest are found anew.
        for (address, stamp) in garbage {
            let hit =
                self.check_not_torn(address).and_then(|()| self.open_by_stamp(address, stamp));
            match hit.and_then(|hit| self.reclaim(&hit, Cause::Expired, context)) {
                Ok(()) => done.freed += 1,
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}
