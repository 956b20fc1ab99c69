//! Effects as the log holds them.

use sealkv_store_core::fields::{Reader, push_sized};
use sealkv_store_core::{Cause, Change, Effect, Keyspace, Kind, UnixMillis, Value};

/// The most bytes of a value in one effect. A longer one is written as several.
pub(crate) const PIECE: usize = 64 * 1024;

const PUT: u8 = 1;
const PUT_EXPIRING: u8 = 2;
const WRITE_AT: u8 = 3;
const EXPIRE: u8 = 4;
const PERSIST: u8 = 5;
const REMOVED: u8 = 6;
const EXPIRED: u8 = 7;
const EVICTED: u8 = 8;
const FLUSH: u8 = 9;
const FLUSH_ALL: u8 = 10;

/// Passes on `effect`, or several with at most a [`PIECE`] each that do the same.
#[inline]
pub(crate) fn in_pieces(effect: &Effect<'_>, mut take: impl FnMut(&Effect<'_>)) {
    let Effect::Key { keyspace, key, change } = *effect else { return take(effect) };
    let mut take_change = |change| take(&Effect::Key { keyspace, key, change });
    let (offset, rest) = match change {
        Change::Put(value) if value.bytes.len() > PIECE => {
            take_change(Change::Put(Value { bytes: &value.bytes[..PIECE], ..value }));
            (PIECE, &value.bytes[PIECE..])
        }
        Change::WriteAt { offset, bytes } if bytes.len() > PIECE => (offset, bytes),
        _ => return take_change(change),
    };
    for (offset, bytes) in (offset..).step_by(PIECE).zip(rest.chunks(PIECE)) {
        take_change(Change::WriteAt { offset, bytes });
    }
}

#[inline]
pub(crate) fn encode(effect: &Effect<'_>, out: &mut Vec<u8>) {
    let mut start = |code: u8, keyspace: Keyspace| {
        let [low, high] = keyspace.0.to_le_bytes();
        out.extend_from_slice(&[code, low, high]);
    };
    let (keyspace, key, change) = match *effect {
        Effect::Key { keyspace, key, change } => (keyspace, key, change),
        Effect::Flush(keyspace) => return start(FLUSH, keyspace),
        Effect::FlushAll => return start(FLUSH_ALL, Keyspace(0)),
    };
    let (code, expiry) = match change {
        Change::Put(Value { expiry: None, .. }) => (PUT, None),
        Change::Put(Value { expiry, .. }) => (PUT_EXPIRING, expiry),
        Change::WriteAt { .. } => (WRITE_AT, None),
        Change::Expiry(None) => (PERSIST, None),
        Change::Expiry(expiry) => (EXPIRE, expiry),
        Change::Removed(Cause::Asked) => (REMOVED, None),
        Change::Removed(Cause::Expired) => (EXPIRED, None),
        Change::Removed(Cause::Evicted) => (EVICTED, None),
    };
    start(code, keyspace);
    push_sized(out, key);
    if let Some(expiry) = expiry {
        out.extend(expiry.0.to_le_bytes());
    }
    match change {
        Change::Put(value) => {
            out.push(value.kind.0);
            push_sized(out, value.bytes);
        }
        Change::WriteAt { offset, bytes } => {
            out.extend((offset as u32).to_le_bytes());
            push_sized(out, bytes);
        }
        Change::Expiry(_) | Change::Removed(_) => {}
    }
}

#[inline]
pub(crate) fn decode<'a>(reader: &mut Reader<'a>) -> Option<Effect<'a>> {
    let (code, keyspace) = (reader.u8()?, Keyspace(reader.u16()?));
    match code {
        FLUSH => return Some(Effect::Flush(keyspace)),
        FLUSH_ALL => return Some(Effect::FlushAll),
        _ => {}
    }
    let key = reader.sized()?;
    let expiry = match code {
        PUT_EXPIRING | EXPIRE => Some(UnixMillis(reader.u64()?)),
        _ => None,
    };
    let change = match code {
        PUT | PUT_EXPIRING => {
            Change::Put(Value { kind: Kind(reader.u8()?), bytes: reader.sized()?, expiry })
        }
        WRITE_AT => Change::WriteAt { offset: reader.u32()? as usize, bytes: reader.sized()? },
        EXPIRE | PERSIST => Change::Expiry(expiry),
        REMOVED => Change::Removed(Cause::Asked),
        EXPIRED => Change::Removed(Cause::Expired),
        EVICTED => Change::Removed(Cause::Evicted),
        _ => return None,
    };
    Some(Effect::Key { keyspace, key, change })
}
