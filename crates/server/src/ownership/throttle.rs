//! Slows the guessing of passwords and credentials from one address.
//!
//! Each failure books the address for a while, and the answer to its next attempt waits for that,
//! right or wrong. So guessing over many connections at once is no faster, and a right guess cannot
//! be told by its speed. The host supplies addresses and time, so this does not restrain the host.

use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};

/// What a failure costs.
const FAILURE_MILLIS: u64 = 250;
/// Bookings up to this far ahead delay nothing, so a few slips are free.
const GRACE_MILLIS: u64 = 4 * FAILURE_MILLIS;
/// An attempt that would wait longer is refused without being checked.
const MAX_DELAY_MILLIS: u64 = 5000;
/// Addresses share this many bookings.
const SLOTS: usize = 1024;

pub(crate) struct Throttle {
    /// The uptime until which each slot is booked.
    booked: Mutex<Vec<u64>>,
    /// Random, so that nobody can pick an address that shares another's slot.
    multiplier: u64,
}

impl Throttle {
    pub fn new(random: u64) -> Self {
        Self { booked: Mutex::new(vec![0; SLOTS]), multiplier: random | 1 }
    }

    /// Runs `check`, and returns its result with the uptime at which the client may learn it.
    /// `None` if the address has failed too often to be heard now.
    pub fn attempt<T>(
        &self,
        peer: IpAddr,
        uptime: u64,
        check: impl FnOnce() -> Option<T>,
    ) -> Option<(Option<T>, u64)> {
        let network = match peer.to_canonical() {
            IpAddr::V4(address) => address.to_bits().into(),
            // One customer has all of a /64.
            IpAddr::V6(address) => (address.to_bits() >> 64) as u64,
        };
        let mut booked = self.booked.lock().unwrap_or_else(PoisonError::into_inner);
        let booked =
            &mut booked[(network.wrapping_mul(self.multiplier) >> (64 - SLOTS.ilog2())) as usize];
        let answer_at = booked.saturating_sub(GRACE_MILLIS).max(uptime);
        if answer_at > uptime + MAX_DELAY_MILLIS {
            return None;
        }
        let outcome = check();
        if outcome.is_none() {
            *booked = uptime.max(*booked) + FAILURE_MILLIS;
        }
        Some((outcome, answer_at))
    }
}
