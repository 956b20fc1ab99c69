//! `XCLAIM` and `XAUTOCLAIM`: giving pending entries to another consumer.

use sealkv_resp::{MAX_HEADER_LEN, parse_integer};
use sealkv_store_core::{Collection, Growth};

use super::groups::{CONSUMER_CREATED, consumer_growth, meet_consumer, no_key_or_group};
use super::{parse_id, parse_start};
use crate::buffer::Buffer;
use crate::collections::stream::groups::{Group, Pending};
use crate::collections::stream::{self, Id, entries};
use crate::collections::{STREAM, Scratch};
use crate::command::call::{Lookup, is};
use crate::command::collection::write_counted;
use crate::command::notify::Events;
use crate::command::{Call, Failure, Outcome};

/// `XAUTOCLAIM` looks at this many pending entries for each that it may claim.
const ATTEMPTS: u64 = 10;

#[derive(Default)]
struct Terms {
    now: u64,
    least_idle: u64,
    delivered_at: u64,
    deliveries: Option<u64>,
    /// Whether an entry that is not pending may be claimed.
    is_forced: bool,
    ids_only: bool,
    /// The group's last id rises to this.
    last_id: Id,
}

impl Terms {
    fn new(call: &Call, command: &str) -> Result<Self, Failure> {
        let least_idle = number(call.arguments[4], "min-idle-time", command)?.max(0) as u64;
        let now = call.store.now().0;
        Ok(Self { now, least_idle, delivered_at: now, ..Self::default() })
    }

    fn allow(&self, pending: Option<Pending>) -> bool {
        pending.map_or(self.is_forced, |pending| pending.idle(self.now) >= self.least_idle)
    }
}

fn number(text: &[u8], what: &str, command: &str) -> Result<i64, Failure> {
    let refusal = || Failure::because(format!("Invalid {what} argument for {command}"));
    parse_integer(text).ok_or_else(refusal)
}

/// Runs `work` on the group that follows the key. Both must exist.
fn read_group<T>(
    call: &mut Call,
    lookup: Lookup,
    work: impl FnOnce(&mut Collection, &mut Scratch, Group) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let (key, name) = (&call.keys[0], call.arguments[2]);
    let found = call.read(key, STREAM, lookup, |row, scratch, _| {
        Group::find(row, scratch, name)?.map(|group| work(row, scratch, group)).transpose()
    })?;
    found.flatten().ok_or_else(|| no_key_or_group(key.bytes(), name, ""))
}

/// Claims those of `ids` that the terms allow, and writes an array of them. A pending entry that is
/// gone from the stream is dropped. The reply is left with room for `spare` more bytes.
fn claim(
    call: &mut Call,
    terms: &Terms,
    ids: impl Iterator<Item = Id> + Clone,
    spare: usize,
) -> Outcome {
    let (key, group_name, name) = (&call.keys[0], call.arguments[2], call.arguments[3]);
    let (mut reply_len, mut added) = (MAX_HEADER_LEN + spare, 0);
    let (mut group, is_new, is_active) = read_group(call, Lookup::Quiet, |row, scratch, group| {
        let mut is_active = false;
        for id in ids.clone() {
            let pending = group.find_pending(row, scratch, id)?;
            if terms.allow(pending)
                && let Some(len) = entries::get(row, scratch, id, |it| Ok(entries::reply_len(it)))?
            {
                reply_len += if terms.ids_only { Id::MAX_REPLY_LEN } else { len };
                (added, is_active) = (added + 2 * usize::from(pending.is_none()), true);
            }
        }
        Ok((group, group.consumer(row, scratch, name)?.is_none(), is_active))
    })?;
    call.reply.sink.reserve(reply_len)?;
    let own = if is_new { consumer_growth(name) } else { Growth::NONE };
    let growth = own.and(stream::growth(added, 0));
    call.edit(key, (STREAM, ""), growth, |row, scratch, reply| {
        stream::reserve_keys(scratch, name.len().max(group_name.len()))?;
        if terms.last_id > group.last_id {
            group.last_id = terms.last_id;
            group.save(row, scratch, group_name)?;
        }
        let owner = meet_consumer(row, scratch, (group, name), terms.now, is_active)?.owner;
        write_counted(reply, |reply| {
            let mut claimed = 0;
            for id in ids {
                let before = group.find_pending(row, scratch, id)?;
                let is_allowed = terms.allow(before);
                let exists = entries::get(row, scratch, id, |item| match is_allowed {
                    true if !terms.ids_only => entries::write(reply, item),
                    _ => Ok(()),
                })?;
                if exists.is_none() {
                    before.map_or(Ok(()), |before| before.remove(row, scratch))?;
                } else if is_allowed {
                    if terms.ids_only {
                        id.write(reply);
                    }
                    let so_far = before.map_or(1, |before| before.deliveries);
                    let counted = so_far.saturating_add((!terms.ids_only).into());
                    let deliveries = terms.deliveries.unwrap_or(counted);
                    Pending { id, owner, delivered_at: terms.delivered_at, deliveries }
                        .put(row, scratch)?;
                    claimed += 1;
                }
            }
            Ok(claimed)
        })
    })?;
    if is_new {
        call.notify(Events::STREAM, CONSUMER_CREATED, key);
    }
    Ok(())
}

pub(in crate::command) fn xclaim(call: &mut Call) -> Outcome {
    read_group(call, Lookup::Read, |_, _, _| Ok(()))?;
    let mut terms = Terms::new(call, "XCLAIM")?;
    let ids = call.arguments[5..].iter().map_while(|word| Id::parse(word, 0));
    let (mut rest, now) = (&call.arguments[5 + ids.clone().count()..], terms.now as i64);
    let past = |time: i64| (if (0..=now).contains(&time) { time } else { now }) as u64;
    while let [option, after @ ..] = rest {
        rest = after;
        match after {
            _ if is(option, "force") => terms.is_forced = true,
            _ if is(option, "justid") => terms.ids_only = true,
            [value, after @ ..] if is(option, "idle") => {
                let idle = number(value, "IDLE option", "XCLAIM")?;
                (terms.delivered_at, rest) = (past(now.saturating_sub(idle)), after);
            }
            [value, after @ ..] if is(option, "time") => {
                (terms.delivered_at, rest) = (past(number(value, "TIME option", "XCLAIM")?), after);
            }
            [value, after @ ..] if is(option, "retrycount") => {
                let deliveries = number(value, "RETRYCOUNT option", "XCLAIM")?;
                (terms.deliveries, rest) = (deliveries.try_into().ok(), after);
            }
            [value, after @ ..] if is(option, "lastid") => {
                (terms.last_id, rest) = (parse_id(value)?, after);
            }
            _ => return Err(Failure::quoting("ERR Unrecognized XCLAIM option '", option, "'")),
        }
    }
    claim(call, &terms, ids, 0)
}

fn ids_in(buffer: &Buffer) -> impl ExactSizeIterator<Item = Id> + Clone {
    let (ids, _) = buffer.as_slice().as_chunks();
    ids.iter().map(|bytes| Id::from_bits(u128::from_ne_bytes(*bytes)))
}

pub(in crate::command) fn xautoclaim(call: &mut Call) -> Outcome {
    const BAD_COUNT: Failure = Failure::new("ERR COUNT must be > 0");
    let mut terms = Terms::new(call, "XAUTOCLAIM")?;
    let (start, mut wanted, mut index) = (parse_start(call.arguments[5])?, 100, 6);
    loop {
        match call.arguments[index..] {
            [] => break,
            [option, _, ..] if is(option, "count") => {
                index += 1;
                let count = call.at_least(1, index, BAD_COUNT)?;
                wanted = Some(count).filter(|count| count >> 59 == 0).ok_or(BAD_COUNT)?;
            }
            [option, ..] if is(option, "justid") => terms.ids_only = true,
            _ => return Err(Failure::SYNTAX),
        }
        index += 1;
    }
    let [mut chosen, mut gone] = [(); 2].map(|()| Buffer::new(&call.shared.budget));
    let cursor = read_group(call, Lookup::Read, |row, scratch, group| {
        let attempts = wanted * ATTEMPTS;
        for (attempt, rank) in (0..).zip(group.pending(row, scratch, start..=Id::MAX)?) {
            let pending = Pending::at(row, scratch, rank)?;
            if attempt == attempts || wanted == 0 {
                return Ok(pending.id);
            }
            let list = match entries::get(row, scratch, pending.id, |_| Ok(()))? {
                None => &mut gone,
                Some(()) if terms.allow(Some(pending)) => &mut chosen,
                Some(()) => continue,
            };
            list.push(&pending.id.to_bits().to_ne_bytes())?;
            wanted -= 1;
        }
        Ok(Id::ZERO)
    })?;
    call.reply.array(3);
    cursor.write(&mut call.reply);
    let (gone, ids) = (ids_in(&gone), ids_in(&chosen).chain(ids_in(&gone)));
    claim(call, &terms, ids, MAX_HEADER_LEN + gone.len() * Id::MAX_REPLY_LEN)?;
    call.reply.array(gone.len());
    gone.for_each(|id| id.write(&mut call.reply));
    Ok(())
}
