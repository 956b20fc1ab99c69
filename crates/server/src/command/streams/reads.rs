//! `XREAD` and `XREADGROUP`.

use std::io::Write;
use std::ops::Range;

use sealkv_resp::{MAX_HEADER_LEN, Protocol, parse_integer};
use sealkv_store_core::Direction::Forward;
use sealkv_store_core::{Collection, Editor, Growth, Key};

use super::groups::{CONSUMER_CREATED, consumer_growth, meet_consumer, no_key_or_group};
use super::progress::Extent;
use super::{parse_id, unlimited_if_zero, write_entries};
use crate::budget::Lease;
use crate::collections::stream::groups::{Group, Owner, Pending};
use crate::collections::stream::{self, Id, entries};
use crate::collections::{STREAM, Scratch};
use crate::command::call::{Lookup, is};
use crate::command::collection::{Reply, count, slice};
use crate::command::notify::Events;
use crate::command::{Call, Failure, Outcome};
use crate::events::Awaited;

/// The positions of the keys. A group or consumer may be named `STREAMS` too.
pub(in crate::command) fn locate_keys(arguments: &[&[u8]]) -> Range<usize> {
    let mut index = 1;
    while let Some(word) = arguments.get(index) {
        index += 1;
        if is(word, "streams") {
            return index..index + (arguments.len() - index) / 2;
        }
        index += usize::from(is(word, "count") || is(word, "block"));
        index += 2 * usize::from(is(word, "group"));
    }
    0..0
}

struct Request<'c> {
    /// Each key's id stands as many places behind it as there are keys.
    keys: Range<usize>,
    limit: u64,
    deadline: Option<u64>,
    /// The names of the group and the consumer.
    reader: Option<[&'c [u8]; 2]>,
    keeps_pending: bool,
}

impl<'c> Request<'c> {
    fn parse(call: &Call<'c, '_>, in_group: bool) -> Result<Self, Failure> {
        let only_in_group = |option| {
            Failure::because(format!(
                "The {option} option is only supported by XREADGROUP. You called XREAD instead."
            ))
        };
        let mut request =
            Self { keys: 0..0, limit: u64::MAX, deadline: None, reader: None, keeps_pending: true };
        let mut index = 1;
        while request.keys.is_empty() {
            match call.arguments[index..] {
                [option, text, ..] if is(option, "block") => {
                    let millis = parse_integer(text)
                        .ok_or(Failure::new("ERR timeout is not an integer or out of range"))?;
                    (request.deadline, index) = (Some(call.deadline_in(millis)?), index + 1);
                }
                [option, _, ..] if is(option, "count") => {
                    index += 1;
                    request.limit = unlimited_if_zero(call.integer(index)?.max(0) as u64);
                }
                [option, ref rest @ ..] if is(option, "streams") && !rest.is_empty() => {
                    if rest.len() % 2 == 1 {
                        let (name, id) =
                            if in_group { ("xreadgroup", '>') } else { ("xread", '$') };
                        return Err(Failure::because(format!(
                            "Unbalanced '{name}' list of streams: for each stream key an ID or '{id}' must be specified."
                        )));
                    }
                    request.keys = locate_keys(call.arguments);
                }
                [option, _, _, ..] if is(option, "group") && !in_group => {
                    return Err(only_in_group("GROUP"));
                }
                [option, group, consumer, ..] if is(option, "group") => {
                    (request.reader, index) = (Some([group, consumer]), index + 2);
                }
                [option, ..] if is(option, "noack") && !in_group => {
                    return Err(only_in_group("NOACK"));
                }
                [option, ..] if is(option, "noack") => request.keeps_pending = false,
                _ => return Err(Failure::SYNTAX),
            }
            index += 1;
        }
        Ok(request)
    }

    fn id_text(&self, call: &Call<'c, '_>, position: usize) -> &'c [u8] {
        call.arguments[position + self.keys.len()]
    }
}

fn write_key(reply: &mut Reply, key: &Key<'_>) {
    if reply.protocol == Protocol::Resp2 {
        reply.array(2);
    }
    reply.bulk(key.bytes());
}

/// Puts the header before what was written for some streams, or answers null if there are none.
fn finish(reply: &mut Reply, streams: usize) -> Outcome {
    let elements_len = reply.sink.len();
    match (streams, reply.protocol) {
        (0, _) => reply.null_array(),
        (_, Protocol::Resp2) => reply.array(streams),
        (_, Protocol::Resp3) => reply.map(streams),
    }
    reply.sink.move_to_front(elements_len);
    Ok(())
}

pub(in crate::command) fn xread(call: &mut Call) -> Outcome {
    let (request, mut streams) = (Request::parse(call, false)?, 0);
    for position in request.keys.clone() {
        let (key, text) = (call.key_at(position)?, request.id_text(call, position));
        let after = match text {
            b"$" => Ok(Id::MAX),
            b">" => Err(Failure::new(
                "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> <consumer> option.",
            )),
            _ => parse_id(text),
        };
        call.read(&key, STREAM, Lookup::Read, |row, scratch, reply| {
            let ranks =
                slice(entries::after(row, scratch, after.clone()?)?, Forward, 0, request.limit);
            if !ranks.is_empty() {
                streams += 1;
                write_key(reply, &key);
                write_entries(row, scratch, reply, ranks, Forward)?;
            }
            Ok(())
        })?;
        after?;
    }
    match request.deadline {
        Some(deadline) if streams == 0 => wait_for_entries(call, &request, deadline),
        _ => finish(&mut call.reply, streams),
    }
}

/// The request that waits has ids in place of `$`, since it is run again after entries were added.
fn wait_for_entries<'c>(call: &mut Call<'c, '_>, request: &Request<'c>, deadline: u64) -> Outcome {
    type Text = [u8; 41];
    let size = call.arguments.len() * (size_of::<&[u8]>() + size_of::<Text>());
    let _lease = Lease::fixed(&call.shared.budget, size)?;
    let mut texts: Vec<Text> = vec![[0; _]; request.keys.len()];
    let mut arguments = call.arguments.to_vec();
    for (position, text) in request.keys.clone().zip(&mut texts) {
        if request.id_text(call, position) == b"$" {
            let found =
                call.read(&call.key_at(position)?, STREAM, Lookup::Quiet, |row, scratch, _| {
                    stream::metadata(row, scratch)
                })?;
            let Id { millis, sequence } = found.unwrap_or_default().last_id;
            write!(&mut text[..], "{millis:020}-{sequence:020}").map_err(Failure::because)?;
            arguments[position + request.keys.len()] = text;
        }
    }
    let awaited = Awaited::Kind(STREAM);
    call.block_as(&arguments, request.keys.clone(), awaited, deadline, |reply| reply.null_array())
}

/// What a consumer is due from one stream.
struct Due {
    group: Group,
    /// `None` if the consumer is new.
    owner: Option<Owner>,
    /// Whether these are ranks of new entries, and not of the consumer's pending ones.
    is_new: bool,
    ranks: Range<u64>,
}

impl Due {
    /// `None` if there is no such group.
    fn find(
        row: &mut Collection,
        scratch: &mut Scratch,
        [group, consumer]: [&[u8]; 2],
        id_text: &[u8],
        limit: u64,
    ) -> Result<Option<Self>, Failure> {
        let Some(group) = Group::find(row, scratch, group)? else { return Ok(None) };
        let owner = group.consumer(row, scratch, consumer)?.map(|consumer| consumer.owner);
        let first = match id_text {
            b">" => None,
            b"$" => {
                return Err(Failure::new(
                    "ERR The $ ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by specifying a proper ID, or use the > ID to get new messages. The $ ID would just return an empty result set.",
                ));
            }
            _ => parse_id(id_text)?.next(),
        };
        let ranks = match (first, owner) {
            (None, _) => entries::after(row, scratch, group.last_id)?,
            (Some(first), Some(owner)) => owner.pending(row, scratch, first..=Id::MAX)?,
            (Some(_), None) => 0..0,
        };
        let ranks = slice(ranks, Forward, 0, limit);
        Ok(Some(Self { group, owner, is_new: first.is_none(), ranks }))
    }

    /// Whether the stream has a part in the reply.
    fn is_listed(&self) -> bool {
        !self.is_new || !self.ranks.is_empty()
    }

    fn reply_len(&self, row: &mut Collection, scratch: &mut Scratch) -> Result<usize, Failure> {
        let mut len = 0;
        if self.is_new {
            scratch.visit(row, self.ranks.clone(), Forward, |item| {
                len += entries::reply_len(item);
                Ok(())
            })?;
            return Ok(len);
        }
        for rank in self.ranks.clone() {
            let id = Pending::at(row, scratch, rank)?.id;
            let entry = entries::get(row, scratch, id, |item| Ok(entries::reply_len(item)))?;
            len += entry.unwrap_or(MAX_HEADER_LEN + Id::MAX_REPLY_LEN);
        }
        Ok(len)
    }

    /// Moves the group past the new entries, which become pending if they have an `owner`. Their
    /// ranks are counted from the end, since pending entries come before them.
    fn deliver(
        &mut self,
        row: &mut Editor,
        scratch: &mut Scratch,
        from_end: Range<u64>,
        owner: Option<Owner>,
        now: u64,
    ) -> Outcome {
        let extent = Extent::read(row, scratch)?;
        for distance in from_end.rev() {
            let rank = row.len() - 1 - distance;
            let id = entries::id_at(row, scratch, rank)?;
            extent.advance(&mut self.group, id);
            if let Some(owner) = owner {
                Pending { id, owner, delivered_at: now, deliveries: 1 }.put(row, scratch)?;
            }
        }
        Ok(())
    }

    fn deliver_again(
        &self,
        row: &mut Editor,
        scratch: &mut Scratch,
        reply: &mut Reply,
        now: u64,
    ) -> Outcome {
        reply.array(count(&self.ranks));
        for rank in self.ranks.clone() {
            let pending = Pending::at(row, scratch, rank)?;
            if entries::get(row, scratch, pending.id, |it| entries::write(reply, it))?.is_some() {
                let deliveries = pending.deliveries.saturating_add(1);
                Pending { delivered_at: now, deliveries, ..pending }.put(row, scratch)?;
            } else {
                reply.array(2);
                pending.id.write(reply);
                reply.null_array();
            }
        }
        Ok(())
    }
}

pub(in crate::command) fn xreadgroup(call: &mut Call) -> Outcome {
    let request = Request::parse(call, true)?;
    let names = request.reader.ok_or(Failure::new("ERR Missing GROUP option for XREADGROUP"))?;
    let (is_due, growth) = prepare(call, &request, names)?;
    let mut streams = 0;
    // Any write to a stream has its waiters tried again. One that is due nothing writes nothing.
    if is_due || !call.workspace.is_retry {
        for position in request.keys.clone() {
            // Room for all of them is found before the first changes.
            let growth = if position == request.keys.start { growth } else { Growth::NONE };
            streams += usize::from(serve(call, &request, names, position, growth)?);
        }
    }
    match request.deadline {
        Some(deadline) if streams == 0 => {
            let (arguments, keys) = (call.arguments, request.keys);
            call.block_as(arguments, keys, Awaited::Change, deadline, |reply| reply.null_array())
        }
        _ => finish(&mut call.reply, streams),
    }
}

/// Checks all streams and makes room for the reply. Returns whether that lists any, and what the
/// streams will grow by.
fn prepare<'c>(
    call: &mut Call<'c, '_>,
    request: &Request<'c>,
    names: [&[u8]; 2],
) -> Result<(bool, Growth), Failure> {
    let (mut is_due, mut growth, mut reply_len) = (false, Growth::NONE, MAX_HEADER_LEN);
    for position in request.keys.clone() {
        let (key, text) = (call.key_at(position)?, request.id_text(call, position));
        let found = call.read(&key, STREAM, Lookup::Read, |row, scratch, _| {
            let due = Due::find(row, scratch, names, text, request.limit)?;
            due.map(|due| Ok((due.reply_len(row, scratch)?, due))).transpose()
        })?;
        let missing = || no_key_or_group(key.bytes(), names[0], " in XREADGROUP with GROUP option");
        let (len, due) = found.flatten().ok_or_else(missing)?;
        is_due |= due.is_listed();
        reply_len += 3 * MAX_HEADER_LEN + key.bytes().len() + len;
        call.reply.sink.reserve(reply_len)?;
        if due.owner.is_none() {
            growth = growth.and(consumer_growth(names[1]));
        }
        if due.is_new && request.keeps_pending {
            growth = growth.and(stream::growth(2 * count(&due.ranks), 0));
        }
    }
    Ok((is_due, growth))
}

/// Delivers what is due from one stream. Returns whether that is part of the reply.
fn serve<'c>(
    call: &mut Call<'c, '_>,
    request: &Request<'c>,
    names @ [group, consumer]: [&[u8]; 2],
    position: usize,
    growth: Growth,
) -> Result<bool, Failure> {
    let (key, text) = (call.key_at(position)?, request.id_text(call, position));
    let now = call.store.now().0;
    let served = call.edit(&key, (STREAM, ""), growth, |row, scratch, reply| {
        stream::reserve_keys(scratch, group.len().max(consumer.len()))?;
        // It may have been evicted to make room.
        let Some(mut due) = Due::find(row, scratch, names, text, request.limit)? else {
            return Ok(None);
        };
        if due.is_listed() {
            write_key(reply, &key);
        }
        let (delivers, len) = (due.is_new && !due.ranks.is_empty(), row.len());
        if delivers {
            write_entries(row, scratch, reply, due.ranks.clone(), Forward)?;
        } else if !due.is_new {
            due.deliver_again(row, scratch, reply, now)?;
        }
        let is_active = delivers && request.keeps_pending;
        let owner = meet_consumer(row, scratch, (due.group, consumer), now, is_active)?.owner;
        if delivers {
            let from_end = len - due.ranks.end..len - due.ranks.start;
            due.deliver(row, scratch, from_end, request.keeps_pending.then_some(owner), now)?;
            due.group.save(row, scratch, group)?;
        }
        Ok(Some(due))
    })?;
    if served.as_ref().is_some_and(|due| due.owner.is_none()) {
        call.notify(Events::STREAM, CONSUMER_CREATED, &key);
    }
    Ok(served.is_some_and(|due| due.is_listed()))
}
