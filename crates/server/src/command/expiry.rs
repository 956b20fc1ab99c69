//! Setting and reading when keys expire.

use sealkv_store_core::{Key, UnixMillis};

use super::call::{Lookup, is};
use super::notify::Events;
use super::{Call, Failure, Outcome};

/// How a client states a time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeUnit {
    Seconds,
    Millis,
    UnixSeconds,
    UnixMillis,
}

impl TimeUnit {
    pub fn of_option(word: &[u8]) -> Option<Self> {
        let options = [
            ("ex", Self::Seconds),
            ("px", Self::Millis),
            ("exat", Self::UnixSeconds),
            ("pxat", Self::UnixMillis),
        ];
        options.into_iter().find(|(option, _)| is(word, option)).map(|(_, unit)| unit)
    }

    /// The milliseconds in one unit, and the time from which units count.
    fn scale(self, now: UnixMillis) -> (u64, u64) {
        match self {
            Self::Seconds => (1000, now.0),
            Self::Millis => (1, now.0),
            Self::UnixSeconds => (1000, 0),
            Self::UnixMillis => (1, 0),
        }
    }

    /// The time that `amount` stands for; any before 1970 is 0. No amount, or one that overflows,
    /// is an error that names `command`.
    pub fn deadline(
        self,
        amount: Option<i64>,
        now: UnixMillis,
        command: &str,
    ) -> Result<UnixMillis, Failure> {
        let (unit, origin) = self.scale(now);
        amount
            .and_then(|amount| amount.checked_mul(unit as i64)?.checked_add_unsigned(origin))
            .map(|millis| UnixMillis(millis.try_into().unwrap_or(0)))
            .ok_or_else(|| format!("ERR invalid expire time in '{command}' command").into())
    }
}

/// Gives a key another expiry. One that has come removes it. Returns whether the key existed.
pub(super) fn change(
    call: &mut Call,
    key: &Key<'_>,
    expiry: Option<UnixMillis>,
) -> Result<bool, Failure> {
    let (existed, class, event) = match expiry {
        Some(expiry) if expiry <= call.store.now() => {
            (call.store.remove(key)?, Events::EXPIRED, "expired")
        }
        Some(_) => (call.store.set_expiry(key, expiry)?, Events::GENERIC, "expire"),
        None => (call.store.set_expiry(key, None)?, Events::GENERIC, "persist"),
    };
    if existed {
        call.notify(class, event, key);
    }
    Ok(existed)
}

/// Takes away a key's expiry. Returns whether it had one.
pub(super) fn clear(call: &mut Call, key: &Key<'_>) -> Result<bool, Failure> {
    let expiry = call.find(key, Lookup::Quiet, |found, _| Ok(found.expiry()))?;
    Ok(expiry.flatten().is_some() && change(call, key, None)?)
}

pub(super) fn expire(call: &mut Call) -> Outcome {
    set(call, "expire", TimeUnit::Seconds)
}

pub(super) fn pexpire(call: &mut Call) -> Outcome {
    set(call, "pexpire", TimeUnit::Millis)
}

pub(super) fn expireat(call: &mut Call) -> Outcome {
    set(call, "expireat", TimeUnit::UnixSeconds)
}

pub(super) fn pexpireat(call: &mut Call) -> Outcome {
    set(call, "pexpireat", TimeUnit::UnixMillis)
}

fn set(call: &mut Call, command: &str, unit: TimeUnit) -> Outcome {
    let mut given = [false; 4];
    for word in &call.arguments[3..] {
        let index = ["nx", "xx", "gt", "lt"].iter().position(|option| is(word, option));
        given[index.ok_or_else(|| Failure::quoting("ERR Unsupported option ", word, ""))?] = true;
    }
    let [nx, xx, gt, lt] = given;
    if nx && (xx || gt || lt) {
        let text = "ERR NX and XX, GT or LT options at the same time are not compatible";
        return Err(Failure::new(text));
    }
    if gt && lt {
        return Err(Failure::new("ERR GT and LT options at the same time are not compatible"));
    }
    let deadline = unit.deadline(Some(call.integer(2)?), call.store.now(), command)?;

    let key = &call.keys[0];
    let allowed = !given.contains(&true)
        || match call.find(key, Lookup::Quiet, |found, _| Ok(found.expiry()))? {
            None => false,
            // No expiry is later than any.
            Some(None) => !xx && !gt,
            Some(Some(old)) => !nx && (!gt || deadline.0 > old.0) && (!lt || deadline.0 < old.0),
        };
    let changed = allowed && change(call, key, Some(deadline))?;
    call.reply_count(changed.into())
}

pub(super) fn persist(call: &mut Call) -> Outcome {
    let changed = clear(call, &call.keys[0])?;
    call.reply_count(changed.into())
}

pub(super) fn ttl(call: &mut Call) -> Outcome {
    report(call, TimeUnit::Seconds)
}

pub(super) fn pttl(call: &mut Call) -> Outcome {
    report(call, TimeUnit::Millis)
}

pub(super) fn expiretime(call: &mut Call) -> Outcome {
    report(call, TimeUnit::UnixSeconds)
}

pub(super) fn pexpiretime(call: &mut Call) -> Outcome {
    report(call, TimeUnit::UnixMillis)
}

fn report(call: &mut Call, unit: TimeUnit) -> Outcome {
    let (unit, origin) = unit.scale(call.store.now());
    let answer = match call.find(&call.keys[0], Lookup::Inspect, |found, _| Ok(found.expiry()))? {
        None => -2,
        Some(None) => -1,
        Some(Some(expiry)) => {
            let rounded = expiry.0.saturating_sub(origin).saturating_add(unit / 2) / unit;
            rounded.try_into().unwrap_or(i64::MAX)
        }
    };
    call.reply.integer(answer);
    Ok(())
}
