//! `RESTORE`. A payload is read twice: first to check it and to find memory, then to store it.

use std::cell::Cell;

use sealkv_rdb::payload::Payload;
use sealkv_rdb::{Error, Fault, Piece, StreamId};
use sealkv_store_core::{Editor, Growth, Key, Kind, MAX_VALUE_LEN, UnixMillis, Value};

use super::{TYPES, open_payload};
use crate::budget::Lease;
use crate::buffer::Buffer;
use crate::collections::stream::entries::{self, Fields};
use crate::collections::stream::groups::{Consumer, Group, Pending};
use crate::collections::stream::{self, Id, Metadata};
use crate::collections::{Dictionary, LIST, Scratch, sorted};
use crate::command::call::{BYTES_PER_WORK, Lookup, is};
use crate::command::expiry::TimeUnit;
use crate::command::notify::Events;
use crate::command::{Call, Failure, Outcome, keys};

const BAD_FORMAT: Failure = Failure::new("ERR Bad data format");
const TOO_LARGE: Failure =
    Failure::new("ERR the payload expands beyond the limit of 256 MiB, or 64 MiB for one string");

/// The most that a payload may expand to, where each item counts [`ITEM_WEIGHT`] beyond its bytes.
const MAX_WEIGHT: usize = 256 << 20;
const ITEM_WEIGHT: usize = 32;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.fault {
            Fault::NoRoom => Self::NO_BUDGET,
            Fault::TooCostly => TOO_LARGE,
            _ => BAD_FORMAT,
        }
    }
}

/// Returns whether `REPLACE` and `ABSTTL` are given.
fn options(call: &Call) -> Result<(bool, bool), Failure> {
    let (mut replaces, mut is_absolute, mut usage, mut index) = (false, false, None, 4);
    while let Some(word) = call.arguments.get(index) {
        index += 1;
        let has_value = index < call.arguments.len();
        if is(word, "replace") {
            replaces = true;
        } else if is(word, "absttl") {
            is_absolute = true;
        } else if has_value
            && let Some(option) = ["idletime", "freq"].into_iter().find(|option| is(word, option))
            && *usage.get_or_insert(option) == option
        {
            match (option, call.integer(index)?) {
                ("idletime", ..0) => {
                    return Err(Failure::new("ERR Invalid IDLETIME value, must be >= 0"));
                }
                ("freq", ..0 | 256..) => {
                    return Err(Failure::new("ERR Invalid FREQ value, must be >= 0 and <= 255"));
                }
                _ => index += 1,
            }
        } else {
            return Err(Failure::SYNTAX);
        }
    }
    Ok((replaces, is_absolute))
}

pub(in crate::command) fn restore(call: &mut Call) -> Outcome {
    let (key, (replaces, is_absolute)) = (&call.keys[0], options(call)?);
    if !replaces && call.exists(key, Lookup::Quiet)? {
        return Err(Failure::new("BUSYKEY Target key name already exists."));
    }
    let unit = if is_absolute { TimeUnit::UnixMillis } else { TimeUnit::Millis };
    let expiry = match call.integer(2)? {
        ..0 => return Err(Failure::new("ERR Invalid TTL value, must be >= 0")),
        0 => None,
        amount => Some(unit.deadline(Some(amount), call.store.now(), "restore")?),
    };
    let payload = open_payload(call.arguments[3])?;
    let needs = Needs::of(call, payload)?;
    if expiry.is_some_and(|expiry| expiry <= call.store.now()) {
        keys::remove(call, key)?;
        return call.reply_ok();
    }
    store(call, key, payload, needs, expiry)?;
    call.notify_new(key);
    call.notify(Events::GENERIC, "restore", key);
    call.reply_ok()
}

/// What storing a sound payload takes.
struct Needs {
    kind: Kind,
    growth: Growth,
    longest_name: usize,
    /// Covers what the reader allocates.
    _reader: Lease,
    /// Has room for any of a stream's entries.
    entry: Buffer,
}

impl Needs {
    fn of(call: &mut Call, payload: Payload) -> Result<Self, Failure> {
        let found = payload.kind()?;
        let (kind, _) = TYPES.into_iter().find(|(_, known)| *known == found).ok_or(BAD_FORMAT)?;
        let (mut lease, mut entry) =
            (Lease::fixed(&call.shared.budget, 0)?, Buffer::new(&call.shared.budget));
        let (mut growth, mut longest_name) = (Growth::NONE, 0);
        let mut room = |more| lease.grow(more).is_ok();
        let effort = Cell::new(MAX_WEIGHT);
        let checked = payload.within(&effort).read_value(&mut room, &mut |piece| {
            let (name, value, more): (&[u8], &[u8], _) = match piece {
                Piece::String(value) => (b"", value, Growth { items: 1, bytes: value.len() }),
                Piece::Element(value) if kind == LIST => {
                    (b"", value, Growth { items: 1, bytes: value.len() })
                }
                Piece::Element(name) => {
                    (name, b"", Dictionary::growth([(name, &b""[..])].into_iter()))
                }
                Piece::Field(name, value, None) => {
                    (name, value, Dictionary::growth([(name, value)].into_iter()))
                }
                Piece::Scored(name, _) => (name, b"", sorted::growth([name].into_iter())),
                Piece::Entry(_, fields) => {
                    (b"", b"", stream::growth(1, encode(fields, &mut entry)?.stored_len()))
                }
                Piece::Group { name, .. } | Piece::Consumer { name, .. } => {
                    (name, b"", stream::growth(2, 2 * name.len()))
                }
                Piece::Counters(_) | Piece::Pending { .. } => (b"", b"", stream::growth(2, 0)),
                Piece::Field(..) => return Err(no_place_for("the TTL of a hash's field")),
                Piece::Foreign(what) => return Err(no_place_for(what)),
            };
            (growth, longest_name) = (growth.and(more), longest_name.max(name.len()));
            if value.len() > MAX_VALUE_LEN || growth.bytes + growth.items * ITEM_WEIGHT > MAX_WEIGHT
            {
                return Err(TOO_LARGE);
            }
            Ok(())
        });
        call.workspace.work += growth.items + (growth.bytes + lease.bytes()) / BYTES_PER_WORK;
        call.workspace.work += (MAX_WEIGHT - effort.get()) / ITEM_WEIGHT;
        checked?;
        (growth.items > 0)
            .then_some(Self { kind, growth, longest_name, _reader: lease, entry })
            .ok_or(BAD_FORMAT)
    }
}

fn no_place_for(what: &str) -> Failure {
    Failure::because(format_args!("the payload holds {what}, which sealkv cannot keep"))
}

fn encode<'b>(fields: sealkv_rdb::Fields, buffer: &'b mut Buffer) -> Result<Fields<'b>, Failure> {
    Fields::new(fields.flat_map(|(name, value)| [name, value]), buffer)
}

fn store(
    call: &mut Call,
    key: &Key<'_>,
    payload: Payload,
    needs: Needs,
    expiry: Option<UnixMillis>,
) -> Outcome {
    let Needs { kind, growth, longest_name, _reader, entry } = needs;
    if kind == Kind::STRING {
        return payload.read_value(&mut |_| true, &mut |piece| match piece {
            Piece::String(bytes) => Ok(call.store.put(key, Value { kind, bytes, expiry })?),
            _ => Err(BAD_FORMAT),
        });
    }
    // A stream's keys need the most room.
    stream::reserve_keys(&mut call.workspace.scratch(&call.shared.budget), longest_name)?;
    call.make_way(key, key, growth)?;
    let mut filler = Filler { kind, entry, group: Group::default(), consumer: Consumer::default() };
    let filled = call.edit(key, (kind, ""), growth, |row, scratch, _| {
        payload.read_value(&mut |_| true, &mut |piece| filler.add(row, scratch, piece))
    });
    match (filled, expiry) {
        (Err(failure), _) => call.store.remove(key).map(|_| Err(failure))?,
        (Ok(()), Some(_)) => Ok(call.store.set_expiry(key, expiry).map(drop)?),
        (Ok(()), None) => Ok(()),
    }
}

struct Filler {
    kind: Kind,
    entry: Buffer,
    /// The last of each.
    group: Group,
    consumer: Consumer,
}

impl Filler {
    /// A name that comes twice stands for one thing.
    fn add(&mut self, row: &mut Editor, scratch: &mut Scratch, piece: Piece) -> Outcome {
        let id = |StreamId(millis, sequence)| Id::new(millis, sequence);
        let mut insert =
            |pair| Dictionary::insert_all(row, scratch, self.kind, [pair].into_iter()).map(drop);
        match piece {
            Piece::Element(value) if self.kind == LIST => {
                scratch.put(row, Err(u64::MAX), [b"", b"", value])
            }
            Piece::Element(name) => insert((name, b"")),
            Piece::Field(name, value, _) => insert((name, value)),
            Piece::Scored(name, score) => sorted::set(row, scratch, name, score),
            Piece::Entry(at, fields) => {
                entries::append(row, scratch, id(at), &encode(fields, &mut self.entry)?)
            }
            Piece::Counters(it) => {
                let [last_id, max_deleted_id] = [it.last_id, it.max_deleted_id].map(id);
                stream::put_metadata(
                    row,
                    scratch,
                    Metadata { last_id, max_deleted_id, entries_added: it.entries_added },
                )
            }
            Piece::Group { name, last_id, entries_read } => {
                let known = Group::find(row, scratch, name)?;
                self.group = known.map_or_else(
                    || Group::create(row, scratch, name, id(last_id), entries_read),
                    Ok,
                )?;
                Ok(())
            }
            Piece::Consumer { name, seen, active } => {
                let known = self.group.consumer(row, scratch, name)?;
                self.consumer = known.map_or_else(
                    || self.group.create_consumer(row, scratch, name, seen, active),
                    Ok,
                )?;
                Ok(())
            }
            Piece::Pending { id: at, delivered, deliveries } => {
                let pending = Pending {
                    id: id(at),
                    owner: self.consumer.owner,
                    delivered_at: delivered,
                    deliveries,
                };
                pending.put(row, scratch).map(drop)
            }
            Piece::String(_) | Piece::Foreign(_) => Err(BAD_FORMAT),
        }
    }
}
