//! `XGROUP`, `XACK` and `XPENDING`.

use sealkv_resp::Decimal;
use sealkv_store_core::{Collection, Editor, Growth};

use super::{parse_id, parse_id_or_end, parse_ids, parse_range};
use crate::collections::stream::groups::{Consumer, Group, Pending};
use crate::collections::stream::{self, Id};
use crate::collections::{STREAM, Scratch, item};
use crate::command::call::is;
use crate::command::collection::{Reply, count, write_counted};
use crate::command::failure::{MAX_QUOTED, clip};
use crate::command::{Call, Failure, Outcome};

pub(super) const CONSUMER_CREATED: &str = "xgroup-createconsumer";

const KEY_REQUIRED: Failure = Failure::new(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to use the MKSTREAM option to create an empty stream automatically.",
);

pub(super) fn no_key_or_group(key: &[u8], group: &[u8], after: &str) -> Failure {
    let [key, group] = [key, group].map(|name| clip(name, MAX_QUOTED));
    let (before, after) = (b"NOGROUP No such key '", after.as_bytes());
    [before, key, b"' or consumer group '", group, b"'", after].concat().into()
}

/// The group that a subcommand names after its key.
pub(super) fn named_group(
    row: &mut Collection,
    scratch: &mut Scratch,
    arguments: &[&[u8]],
) -> Result<Group, Failure> {
    if row.is_empty() {
        return Err(KEY_REQUIRED);
    }
    Group::find(row, scratch, arguments[3])?.ok_or_else(|| {
        let [key, group] = [2, 3].map(|index| clip(arguments[index], MAX_QUOTED));
        [b"NOGROUP No such consumer group '", group, b"' for key name '", key, b"'"].concat().into()
    })
}

pub(super) fn consumer_growth(name: &[u8]) -> Growth {
    stream::growth(2, 2 * name.len())
}

/// Notes that a consumer has asked for entries, and whether it gets any. It is made if it is new.
pub(super) fn meet_consumer(
    row: &mut Editor,
    scratch: &mut Scratch,
    (group, name): (Group, &[u8]),
    now: u64,
    is_active: bool,
) -> Result<Consumer, Failure> {
    let active_at = is_active.then_some(now);
    let Some(before) = group.consumer(row, scratch, name)? else {
        return group.create_consumer(row, scratch, name, now, active_at);
    };
    let consumer = Consumer { seen_at: now, active_at: active_at.or(before.active_at), ..before };
    if consumer != before {
        consumer.save(row, scratch, name)?;
    }
    Ok(consumer)
}

/// Whether `MKSTREAM` is given, and the value of `ENTRIESREAD`.
fn options(call: &Call, creates: bool) -> Result<(bool, Option<u64>), Failure> {
    let (mut index, mut makes_stream, mut entries_read) = (5, false, None);
    loop {
        match call.arguments[index..] {
            [] => return Ok((makes_stream, entries_read)),
            [option, ..] if creates && is(option, "mkstream") => makes_stream = true,
            [option, _, ..] if is(option, "entriesread") => {
                index += 1;
                entries_read = match call.integer(index)? {
                    ..-1 => {
                        return Err(Failure::new(
                            "ERR value for ENTRIESREAD must be positive or -1",
                        ));
                    }
                    read => u64::try_from(read).ok(),
                };
            }
            _ => return Err(Failure::subcommand_syntax(call.arguments)),
        }
        index += 1;
    }
}

pub(in crate::command) fn create(call: &mut Call) -> Outcome {
    let ((makes_stream, entries_read), arguments) = (options(call, true)?, call.arguments);
    let (name, growth) = (arguments[3], stream::growth(2, arguments[3].len()));
    call.edit(&call.keys[0], (STREAM, "xgroup-create"), growth, |row, scratch, _| {
        if row.is_empty() && !makes_stream {
            return Err(KEY_REQUIRED);
        } else if arguments.len() > 8 {
            return Err(Failure::subcommand_syntax(arguments));
        }
        let last_id = match arguments[4] {
            b"$" => stream::metadata(row, scratch)?.last_id,
            text => parse_id(text)?,
        };
        stream::reserve_keys(scratch, name.len())?;
        if Group::find(row, scratch, name)?.is_some() {
            return Err(Failure::new("BUSYGROUP Consumer Group name already exists"));
        }
        Group::create(row, scratch, name, last_id, entries_read)
    })?;
    call.reply_ok()
}

pub(in crate::command) fn setid(call: &mut Call) -> Outcome {
    let ((_, entries_read), arguments) = (options(call, false)?, call.arguments);
    call.edit(&call.keys[0], (STREAM, "xgroup-setid"), Growth::NONE, |row, scratch, _| {
        let mut group = named_group(row, scratch, arguments)?;
        group.entries_read = entries_read;
        group.last_id = match arguments[4] {
            _ if arguments.len() > 7 => return Err(Failure::subcommand_syntax(arguments)),
            b"$" => stream::metadata(row, scratch)?.last_id,
            text => parse_id_or_end(text, 0)?,
        };
        group.save(row, scratch, arguments[3])
    })?;
    call.reply_ok()
}

pub(in crate::command) fn destroy(call: &mut Call) -> Outcome {
    let (key, name) = (&call.keys[0], call.arguments[3]);
    let existed = call.edit(key, (STREAM, "xgroup-destroy"), Growth::NONE, |row, scratch, _| {
        if row.is_empty() {
            return Err(KEY_REQUIRED);
        }
        stream::reserve_keys(scratch, name.len())?;
        let Some(group) = Group::find(row, scratch, name)? else { return Ok(false) };
        group.destroy(row, scratch, name).map(|()| true)
    })?;
    call.reply_count(existed.into())
}

pub(in crate::command) fn createconsumer(call: &mut Call) -> Outcome {
    let (arguments, name, now) = (call.arguments, call.arguments[4], call.store.now().0);
    let (key, growth) = (&call.keys[0], consumer_growth(name));
    let is_new = call.edit(key, (STREAM, CONSUMER_CREATED), growth, |row, scratch, _| {
        let group = named_group(row, scratch, arguments)?;
        stream::reserve_keys(scratch, name.len())?;
        if group.consumer(row, scratch, name)?.is_some() {
            return Ok(false);
        }
        group.create_consumer(row, scratch, name, now, None).map(|_| true)
    })?;
    call.reply_count(is_new.into())
}

pub(in crate::command) fn delconsumer(call: &mut Call) -> Outcome {
    let (key, arguments, name) = (&call.keys[0], call.arguments, call.arguments[4]);
    let owned =
        call.edit(key, (STREAM, "xgroup-delconsumer"), Growth::NONE, |row, scratch, _| {
            let group = named_group(row, scratch, arguments)?;
            stream::reserve_keys(scratch, name.len())?;
            let consumer = group.consumer(row, scratch, name)?;
            consumer.map_or(Ok(0), |consumer| consumer.remove(row, scratch, name))
        })?;
    call.reply_count(owned as usize)
}

pub(in crate::command) fn xack(call: &mut Call) -> Outcome {
    let (name, words) = (call.arguments[2], &call.arguments[3..]);
    let acknowledged =
        call.edit(&call.keys[0], (STREAM, ""), Growth::NONE, |row, scratch, _| {
            let Some(group) = Group::find(row, scratch, name)? else { return Ok(0) };
            stream::reserve_keys(scratch, 0)?;
            let mut acknowledged = 0;
            for id in parse_ids(words)? {
                if let Some(pending) = group.find_pending(row, scratch, id)? {
                    pending.remove(row, scratch)?;
                    acknowledged += 1;
                }
            }
            Ok(acknowledged)
        })?;
    call.reply_count(acknowledged)
}

pub(in crate::command) fn xpending(call: &mut Call) -> Outcome {
    let (arguments, now) = (call.arguments, call.store.now().0);
    let query = match arguments.len() {
        3 => None,
        6..=9 => {
            let (least_idle, at) =
                if is(arguments[3], "idle") { (call.integer(4)?.max(0) as u64, 5) } else { (0, 3) };
            let [start, end, _, ref rest @ ..] = arguments[at..] else {
                return Err(Failure::SYNTAX);
            };
            let limit = call.integer(at + 2)?.max(0) as usize;
            Some((least_idle, parse_range(start, end)?, limit, rest.first()))
        }
        _ => return Err(Failure::SYNTAX),
    };
    let missing = || no_key_or_group(arguments[1], arguments[2], "");
    let found = call.read_first(STREAM, |row, scratch, reply| {
        let group = Group::find(row, scratch, arguments[2])?.ok_or_else(missing)?;
        let Some((least_idle, ids, limit, name)) = query else {
            return write_summary(row, scratch, reply, group);
        };
        let ranks = match name {
            None => group.pending(row, scratch, ids)?,
            Some(name) => match group.consumer(row, scratch, name)? {
                Some(consumer) => consumer.owner.pending(row, scratch, ids)?,
                None => 0..0,
            },
        };
        write_counted(reply, |reply| {
            let mut written = 0;
            for rank in ranks {
                if written == limit {
                    break;
                }
                let pending = Pending::at(row, scratch, rank)?;
                if pending.idle(now) >= least_idle {
                    reply.array(4);
                    pending.id.write(reply);
                    pending.owner.write_name(row, scratch, reply)?;
                    reply.integer(pending.idle(now) as i64);
                    reply.integer(pending.deliveries as i64);
                    written += 1;
                }
            }
            Ok(written)
        })
    })?;
    found.ok_or_else(missing)
}

fn write_summary(
    row: &mut Collection,
    scratch: &mut Scratch,
    reply: &mut Reply,
    group: Group,
) -> Outcome {
    let ranks = group.pending(row, scratch, Id::ALL)?;
    reply.array(4);
    reply.integer(count(&ranks) as i64);
    if ranks.is_empty() {
        reply.null();
        reply.null();
        reply.null_array();
        return Ok(());
    }
    for rank in [ranks.start, ranks.end - 1] {
        Pending::at(row, scratch, rank)?.id.write(reply);
    }
    write_counted(reply, |reply| {
        let mut written = 0;
        for rank in group.consumers(row, scratch)? {
            let consumer = scratch.at(row, rank, |item, _| Ok(Consumer::of(item)))?;
            let owned = consumer.unwrap_or_default().owner.pending(row, scratch, Id::ALL)?;
            if !owned.is_empty() {
                reply.array(2);
                scratch.at(row, rank, |item, _| item::write_key(reply, item, Consumer::NAME_AT))?;
                reply.bulk(Decimal::from(owned.end - owned.start).as_bytes());
                written += 1;
            }
        }
        Ok(written)
    })
}
