//! Lists. An element is the value of an item with an empty key, and the left end has rank 0.

use sealkv_store_core::Direction::{self, Backward, Forward};
use sealkv_store_core::{Collection, Growth, Key};

use super::call::{Lookup, is};
use super::collection::{MultiPop, NOT_POSITIVE, between, count, direction, pop_first, slice};
use super::keys::NO_SUCH_KEY;
use super::{Call, Failure, Outcome};
use crate::buffer::Buffer;
use crate::collections::{LIST, item};

/// The end at which a visit in this direction starts.
pub(super) const LEFT: Direction = Forward;
pub(super) const RIGHT: Direction = Backward;

const ENDS: [&str; 2] = ["left", "right"];

fn growth(elements: &[&[u8]]) -> Growth {
    Growth { items: elements.len(), bytes: elements.iter().map(|element| element.len()).sum() }
}

fn rank_of(row: &Collection, index: i64) -> Option<u64> {
    let rank = if index < 0 { row.len().checked_add_signed(index)? } else { index as u64 };
    (rank < row.len()).then_some(rank)
}

fn push_onto(
    call: &mut Call,
    key: &Key<'_>,
    end: Direction,
    elements: &[&[u8]],
) -> Result<u64, Failure> {
    let (event, rank) = if end == LEFT { ("lpush", 0) } else { ("rpush", u64::MAX) };
    call.edit(key, (LIST, event), growth(elements), |row, scratch, _| {
        for element in elements {
            scratch.put(row, Err(rank), [b"", b"", element])?;
        }
        Ok(row.len())
    })
}

pub(super) fn push(call: &mut Call, end: Direction) -> Outcome {
    let len = push_onto(call, &call.keys[0], end, &call.arguments[2..])?;
    call.reply_count(len as usize)
}

pub(super) fn push_if_exists(call: &mut Call, end: Direction) -> Outcome {
    if call.holds(&call.keys[0], LIST)? { push(call, end) } else { call.reply_count(0) }
}

fn pop_event(end: Direction) -> &'static str {
    if end == LEFT { "lpop" } else { "rpop" }
}

/// Answers and removes one element or, given a limit, an array of them. False if there is no list.
fn take(
    call: &mut Call,
    key: &Key<'_>,
    end: Direction,
    limit: Option<u64>,
) -> Result<bool, Failure> {
    call.edit(key, (LIST, pop_event(end)), Growth::NONE, |row, scratch, reply| {
        if row.is_empty() {
            return Ok(false);
        }
        let ranks = slice(0..row.len(), end, 0, limit.unwrap_or(1));
        if limit.is_some() {
            reply.array(count(&ranks));
        }
        scratch.visit(row, ranks.clone(), end, |item| item::write_value(reply, item))?;
        scratch.remove(row, ranks).map(|()| true)
    })
}

pub(super) fn pop(call: &mut Call, end: Direction) -> Outcome {
    let limit = match call.arguments.len() {
        2 => None,
        3 => Some(call.at_least(0, 2, NOT_POSITIVE)?),
        _ => return Err(Failure::wrong_arity(pop_event(end))),
    };
    match (take(call, &call.keys[0], end, limit)?, limit) {
        (true, _) => {}
        (false, Some(_)) => call.reply.null_array(),
        (false, None) => call.reply.null(),
    }
    Ok(())
}

fn take_with_key(call: &mut Call, key: &Key<'_>, end: Direction, limit: Option<u64>) -> Outcome {
    call.reply.array(2);
    call.reply.bulk(key.bytes());
    take(call, key, end, limit).map(drop)
}

pub(super) fn blocking_pop(call: &mut Call, end: Direction) -> Outcome {
    let last = call.arguments.len() - 1;
    pop_first(call, LIST, 1..last, Some(last), |call, key| take_with_key(call, key, end, None))
}

/// A time-out stands before the number of keys.
pub(super) fn multi_pop(call: &mut Call, timeout: Option<usize>) -> Outcome {
    let MultiPop { keys, direction, count } =
        MultiPop::parse(call, timeout.unwrap_or(0) + 1, ENDS)?;
    pop_first(call, LIST, keys, timeout, |call, key| {
        take_with_key(call, key, direction, Some(count))
    })
}

pub(super) fn lmove(call: &mut Call, timeout: Option<usize>) -> Outcome {
    let (from, to) = (direction(call.arguments[3], ENDS)?, direction(call.arguments[4], ENDS)?);
    transfer(call, from, to, timeout)
}

/// Moves an element. It is added first, since only that can be refused.
pub(super) fn transfer(
    call: &mut Call,
    from: Direction,
    to: Direction,
    timeout: Option<usize>,
) -> Outcome {
    let deadline = timeout.map(|index| call.deadline_in_seconds(index)).transpose()?;
    let (source, mut element) = (&call.keys[0], Buffer::new(&call.shared.budget));
    let found = call.read(source, LIST, Lookup::Quiet, |row, scratch, _| {
        let ranks = slice(0..row.len(), from, 0, 1);
        scratch.visit(row, ranks, from, |item| item::append_value(item, &mut element))
    })?;
    match (found, deadline) {
        (Some(()), _) => call.reply.bulk(element.as_slice()),
        // Where nothing may wait, Valkey's null is that of a string.
        (None, Some(deadline)) if !call.workspace.is_nested => {
            return call.block(1..2, LIST, deadline, |reply| reply.null_array());
        }
        (None, _) => {
            call.reply.null();
            return Ok(());
        }
    }
    call.reply.sink.check()?;
    push_onto(call, &call.keys[1], to, &[element.as_slice()])?;
    call.edit(source, (LIST, pop_event(from)), Growth::NONE, |row, scratch, _| {
        scratch.remove(row, slice(0..row.len(), from, 0, 1))
    })
}

pub(super) fn lindex(call: &mut Call) -> Outcome {
    let index = call.integer(2);
    let found = call.read_first(LIST, |row, scratch, reply| match rank_of(row, index?) {
        Some(rank) => scratch.at(row, rank, |item, _| item::write_value(reply, item)),
        None => Ok(None),
    })?;
    if found.flatten().is_none() {
        call.reply.null();
    }
    Ok(())
}

pub(super) fn lset(call: &mut Call) -> Outcome {
    let (key, index, element) = (&call.keys[0], call.integer(2), call.arguments[3]);
    call.edit(key, (LIST, "lset"), growth(&[element]), |row, scratch, _| {
        if row.is_empty() {
            return Err(NO_SUCH_KEY);
        }
        let rank = rank_of(row, index?).ok_or(Failure::new("ERR index out of range"))?;
        scratch.put(row, Ok(rank), [b"", b"", element])
    })?;
    call.reply_ok()
}

pub(super) fn lrange(call: &mut Call) -> Outcome {
    let (first, last) = (call.integer(2)?, call.integer(3)?);
    let found = call.read_first(LIST, |row, scratch, reply| {
        let ranks = between(0..row.len(), Forward, first, last);
        reply.array(count(&ranks));
        scratch.visit(row, ranks, Forward, |item| item::write_value(reply, item))
    })?;
    if found.is_none() {
        call.reply.array(0);
    }
    Ok(())
}

pub(super) fn ltrim(call: &mut Call) -> Outcome {
    let (first, last) = (call.integer(2)?, call.integer(3)?);
    call.edit(&call.keys[0], (LIST, "ltrim"), Growth::NONE, |row, scratch, _| {
        // Valkey announces a trim that removes nothing, too.
        scratch.has_changed = !row.is_empty();
        let kept = between(0..row.len(), Forward, first, last);
        scratch.remove(row, kept.end..u64::MAX)?;
        scratch.remove(row, 0..kept.start)
    })?;
    call.reply_ok()
}

pub(super) fn linsert(call: &mut Call) -> Outcome {
    let is_after = direction(call.arguments[2], ["before", "after"])? == Backward;
    let (pivot, element) = (call.arguments[3], call.arguments[4]);
    let len =
        call.edit(&call.keys[0], (LIST, "linsert"), growth(&[element]), |row, scratch, _| {
            let mut found = None;
            scratch.visit_while(row, 0..u64::MAX, Forward, |item, _| {
                found = item::has_value(item, pivot)?.then_some(item.rank());
                Ok(found.is_none())
            })?;
            let Some(rank) = found else { return Ok(if row.is_empty() { 0 } else { -1 }) };
            scratch.put(row, Err(rank + u64::from(is_after)), [b"", b"", element])?;
            Ok(row.len() as i64)
        })?;
    call.reply.integer(len);
    Ok(())
}

pub(super) fn lrem(call: &mut Call) -> Outcome {
    let (wanted, element) = (call.signed_count(2)?, call.arguments[3]);
    let end = if wanted < 0 { RIGHT } else { LEFT };
    let limit = if wanted == 0 { u64::MAX } else { wanted.unsigned_abs() };
    let removed = call.edit(&call.keys[0], (LIST, "lrem"), Growth::NONE, |row, scratch, _| {
        let (mut kept, mut removed) = (0, 0);
        // Each round removes one run of matches.
        while kept < row.len() && removed < limit {
            let (rest, mut run) = (slice(0..row.len(), end, kept, u64::MAX), 0);
            scratch.visit_while(row, rest, end, |item, _| {
                let matches = item::has_value(item, element)?;
                run += u64::from(matches);
                kept += u64::from(run == 0);
                Ok(run == 0 || (matches && removed + run < limit))
            })?;
            scratch.remove(row, slice(0..row.len(), end, kept, run))?;
            removed += run;
        }
        Ok(removed)
    })?;
    call.reply_count(removed as usize)
}

pub(super) fn lpos(call: &mut Call) -> Outcome {
    const ZERO_RANK: Failure = Failure::new(
        "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or use negative to start from the end of the list",
    );
    let (element, mut rank, mut wanted, mut reach) = (call.arguments[2], 1, None, 0);
    for index in (3..call.arguments.len()).step_by(2) {
        match call.arguments[index..] {
            [option, _, ..] if is(option, "rank") => {
                rank =
                    Some(call.signed_count(index + 1)?).filter(|&it| it != 0).ok_or(ZERO_RANK)?;
            }
            [option, _, ..] if is(option, "count") => {
                wanted = Some(call.at_least(
                    0,
                    index + 1,
                    Failure::new("ERR COUNT can't be negative"),
                )?);
            }
            [option, _, ..] if is(option, "maxlen") => {
                reach =
                    call.at_least(0, index + 1, Failure::new("ERR MAXLEN can't be negative"))?;
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    let [limit, reach] = [wanted.unwrap_or(1), reach].map(|it| if it == 0 { u64::MAX } else { it });
    let (end, mut seen, mut written) = (if rank < 0 { RIGHT } else { LEFT }, 0, 0);
    call.read_first(LIST, |row, scratch, reply| {
        scratch.visit_while(row, slice(0..row.len(), end, 0, reach), end, |item, _| {
            let matches = item::has_value(item, element)?;
            seen += u64::from(matches);
            if matches && seen >= rank.unsigned_abs() {
                reply.integer(item.rank() as i64);
                reply.sink.check()?;
                written += 1;
            }
            Ok(written < limit)
        })
    })?;
    if wanted.is_some() {
        let elements_len = call.reply.sink.len();
        call.reply.array(written as usize);
        call.reply.sink.move_to_front(elements_len);
    } else if written == 0 {
        call.reply.null();
    }
    Ok(())
}
