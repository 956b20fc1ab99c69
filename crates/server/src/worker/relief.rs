//! Who gives memory back when the budget runs short.
//!
//! Spare capacity goes first, then strangers, then the largest leases. A worker can end only its own connections,
//! so it leaves its small ones alone while another worker has a larger one.

use sealkv_actors::ConnectionId;

use super::Worker;
use crate::budget::{Exhausted, rank};
use crate::command::Failure;
use crate::connection::{Connection, Phase};
use crate::counters::Counters;

/// No connection is ended for a lease below this size.
const HARMLESS: usize = 2048;

/// A client that neither sends nor reads for this long has stalled.
const STALLED_MILLIS: u64 = 1000;

impl Worker {
    /// Ends the connections with the largest leases, if the budget is nearly used up.
    pub(super) fn relieve(&mut self) {
        if !self.shared.budget.needs_relief() {
            return;
        }
        self.trim_all();
        if self.dismiss_strangers() {
            return;
        }
        let (budget, counters, now) = (&self.shared.budget, &self.shared.counters, self.now);
        let mut evicted = true;
        while std::mem::take(&mut evicted) {
            let top = budget.top_rank().max(rank(HARMLESS));
            // Among leases of one rank, those of quiet clients go first.
            for quiet in [STALLED_MILLIS, 1, 0] {
                self.connections.update_all(|connection| {
                    let chosen = rank(connection.largest_lease()) >= top
                        && connection.quiet_for(now) >= quiet
                        && !budget.is_relieved();
                    if chosen {
                        evict(connection, counters);
                        evicted = true;
                    }
                    chosen
                });
            }
        }
    }

    /// Ends strangers, whose handshakes hold memory that no buffer shows. Those that have only just
    /// come are spared if one large lease is to blame. Returns whether any went: their memory is
    /// free once the run has closed them.
    fn dismiss_strangers(&mut self) -> bool {
        let (budget, now) = (&self.shared.budget, self.now);
        let least_age = if budget.is_large(1 << budget.top_rank()) { STALLED_MILLIS } else { 0 };
        let mut dismissed = 0;
        self.connections.update_all(|connection| {
            let is_due = connection.is_stranger()
                && connection.phase != Phase::Aborted
                && now.uptime >= connection.session.opened_at + least_age;
            if is_due {
                connection.abort();
                dismissed += 1;
            }
            is_due
        });
        self.shared.counters.connections_evicted.add(dismissed);
        dismissed > 0
    }

    /// Makes room for a lease that was refused on any worker, so that a retry can succeed.
    pub(super) fn answer_refusals(&mut self) {
        let (count, last) = self.shared.budget.refusals();
        if count != std::mem::replace(&mut self.refusals_seen, count) {
            self.trim_all();
            self.displace(last, None);
        }
    }

    /// Ends a connection other than `asker` for a refused lease. False if none should yield.
    ///
    /// An ordinary lease that is waiting displaces any larger one. A large lease displaces only a
    /// stalled client's of about its size, so that large transfers do not keep ending each other.
    pub(super) fn displace(&mut self, refused: Exhausted, asker: Option<ConnectionId>) -> bool {
        let (budget, now) = (&self.shared.budget, self.now);
        let may_yield = |connection: &&Connection| {
            let lease = connection.largest_lease();
            if budget.is_large(refused.wanted) {
                lease >= refused.wanted / 2 && connection.quiet_for(now) >= STALLED_MILLIS
            } else {
                asker.is_some() && lease > refused.wanted.max(HARMLESS)
            }
        };
        let others = self.connections.iter().filter(|connection| Some(connection.id) != asker);
        let Some(victim) = others.filter(may_yield).max_by_key(|each| each.largest_lease()) else {
            return false;
        };
        self.connections.update(victim.id, |victim| evict(victim, &self.shared.counters));
        true
    }

    pub(super) fn trim_all(&mut self) {
        self.workspace.trim();
        self.connections.update_all(|connection| {
            connection.trim();
            false
        });
    }
}

/// Takes back a connection's largest lease. If that is its input, it still gets its replies.
fn evict(connection: &mut Connection, counters: &Counters) {
    counters.connections_evicted.add(1);
    if connection.input.capacity() == connection.largest_lease() {
        connection.finish_with(&Failure::EVICTED);
    } else {
        connection.abort();
    }
}
