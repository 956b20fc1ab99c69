//! `DUMP` and `RESTORE`, whose payloads move between sealkv, Redis and Valkey.

mod restore;

use sealkv_rdb::payload::Payload;
use sealkv_rdb::{Counters, Output, StreamId, StreamWriter, Type, Writer, payload};
use sealkv_resp::{MAX_BULK_LEN, Sink};
use sealkv_store_core::{Collection, Direction, Kind};

pub(super) use restore::restore;

use super::call::{BYTES_PER_WORK, Lookup, read_whole};
use super::{Call, Failure, Outcome};
use crate::buffer::Buffer;
use crate::collections::stream::groups::{Consumer, Group, Pending};
use crate::collections::stream::{self, Id, entries};
use crate::collections::{HASH, LIST, SET, SORTED_SET, STREAM, Scratch, item, sorted};

const TYPES: [(Kind, Type); 6] = [
    (Kind::STRING, Type::String),
    (LIST, Type::List),
    (SET, Type::Set),
    (SORTED_SET, Type::SortedSet),
    (HASH, Type::Hash),
    (STREAM, Type::Stream),
];

pub(super) fn open_payload(bytes: &[u8]) -> Result<Payload<'_>, Failure> {
    Payload::open(bytes).map_err(|_| Failure::new("ERR DUMP payload version or checksum are wrong"))
}

/// A payload in the making. It takes no more once the budget refuses, or `RESTORE` would.
pub(super) struct Draft {
    bytes: Buffer,
    outcome: Outcome,
}

impl Draft {
    pub fn new(call: &Call) -> Self {
        Self { bytes: Buffer::new(&call.shared.budget), outcome: Ok(()) }
    }

    fn check(&self) -> Outcome {
        self.outcome.clone()
    }

    /// Ends it with its trailer, and answers it.
    pub fn send(mut self, call: &mut Call) -> Outcome {
        self.put(&payload::trailer(self.bytes.as_slice()));
        call.workspace.work += 2 * self.bytes.len() / BYTES_PER_WORK;
        self.outcome.map(|()| call.reply.bulk(self.bytes.as_slice()))
    }
}

impl Sink for Draft {
    fn put(&mut self, bytes: &[u8]) {
        if self.outcome.is_err() {
            return;
        }
        if self.bytes.len() + bytes.len() > MAX_BULK_LEN {
            self.outcome = Err(Failure::new(
                "ERR the dump would exceed the limit of 64 MiB; `sealkv export` has none",
            ));
        } else if let Err(refused) = self.bytes.push(bytes) {
            self.outcome = Err(refused.into());
        }
    }
}

impl Output for Draft {
    fn written(&mut self) -> &mut [u8] {
        self.bytes.as_mut_slice()
    }
}

pub(super) fn dump(call: &mut Call) -> Outcome {
    let (key, mut out, mut value) =
        (&call.keys[0], Writer(Draft::new(call)), Buffer::new(&call.shared.budget));
    let found = call.find(key, Lookup::Read, |mut found, _| {
        let known = TYPES.into_iter().find(|(kind, _)| *kind == found.kind());
        let (kind, code) = known.ok_or(Failure::WRONG_TYPE)?;
        out.0.put(&[code.code()]);
        if kind == Kind::STRING {
            read_whole(&mut found, &mut value)?;
            out.string(value.as_slice());
        }
        Ok(kind)
    })?;
    match found {
        None => {
            call.reply.null();
            return Ok(());
        }
        Some(Kind::STRING) => {}
        Some(kind) => {
            _ = call.read(key, kind, Lookup::Quiet, |row, scratch, _| match kind {
                STREAM => write_stream(row, scratch, StreamWriter::new(&mut out), &mut value),
                _ => write_elements(row, scratch, kind, &mut out),
            })?
        }
    }
    drop(value);
    out.0.send(call)
}

fn write_elements(
    row: &mut Collection,
    scratch: &mut Scratch,
    kind: Kind,
    out: &mut Writer<Draft>,
) -> Outcome {
    let ranks = sorted::elements(row, kind);
    out.length(ranks.end - ranks.start);
    scratch.visit_while(row, ranks, Direction::Forward, |item, buffer| {
        if kind != LIST {
            out.string(item::name(item, buffer)?);
        }
        if kind == SORTED_SET {
            out.score(item::score(item));
        } else if kind != SET {
            out.length(item.value_len() as u64);
            item.read_value(&mut |piece| out.0.put(piece))?;
        }
        out.0.check().map(|()| true)
    })
}

fn rdb_id(id: Id) -> StreamId {
    StreamId(id.millis, id.sequence)
}

fn write_stream(
    row: &mut Collection,
    scratch: &mut Scratch,
    mut out: StreamWriter<Draft>,
    bytes: &mut Buffer,
) -> Outcome {
    let ranks = entries::all(row, scratch)?;
    scratch.visit(row, ranks, Direction::Forward, |item| {
        bytes.truncate(0);
        item::append_value(item, bytes)?;
        out.entry(rdb_id(entries::id(item)), entries::words(bytes.as_slice()));
        out.output().check()
    })?;
    let (metadata, groups) = (stream::metadata(row, scratch)?, Group::all(row, scratch)?);
    let [last_id, max_deleted_id] = [metadata.last_id, metadata.max_deleted_id].map(rdb_id);
    let counters = Counters { last_id, max_deleted_id, entries_added: metadata.entries_added };
    out.counters(counters, groups.end - groups.start);
    for rank in groups {
        bytes.truncate(0);
        let group = scratch.at(row, rank, |item, _| {
            item::append_key(item, Group::NAME_AT, bytes).map(|()| Group::of(item))
        })?;
        write_group(row, scratch, group.unwrap_or_default(), &mut out, bytes)?;
    }
    Ok(())
}

fn write_group(
    row: &mut Collection,
    scratch: &mut Scratch,
    group: Group,
    out: &mut StreamWriter<Draft>,
    name: &mut Buffer,
) -> Outcome {
    let pending = group.pending(row, scratch, Id::ALL)?;
    out.group(
        name.as_slice(),
        rdb_id(group.last_id),
        group.entries_read,
        pending.end - pending.start,
    );
    for rank in pending {
        let Pending { id, delivered_at, deliveries, .. } = Pending::at(row, scratch, rank)?;
        out.pending(rdb_id(id), delivered_at, deliveries);
        out.output().check()?;
    }
    let consumers = group.consumers(row, scratch)?;
    out.consumers(consumers.end - consumers.start);
    for rank in consumers {
        name.truncate(0);
        let consumer = scratch.at(row, rank, |item, _| {
            item::append_key(item, Consumer::NAME_AT, name).map(|()| Consumer::of(item))
        })?;
        let Consumer { owner, seen_at, active_at } = consumer.unwrap_or_default();
        let owned = owner.pending(row, scratch, Id::ALL)?;
        out.consumer(name.as_slice(), seen_at, active_at, owned.end - owned.start);
        for rank in owned {
            out.owned(rdb_id(Pending::at(row, scratch, rank)?.id));
        }
        out.output().check()?;
    }
    out.output().check()
}
