//! Streams: adding, listing and removing entries. The rest is in the files beside this one.

pub(super) mod claims;
pub(super) mod groups;
pub(super) mod info;
mod progress;
pub(super) mod reads;

use std::ops::{Range, RangeInclusive};

use sealkv_store_core::{Collection, Direction, Editor, Growth};

use super::call::is;
use super::collection::{Reply, count, slice};
use super::keys::NO_SUCH_KEY;
use super::notify::Events;
use super::{Call, Failure, Outcome};
use crate::buffer::Buffer;
use crate::collections::stream::entries::{self, Fields};
use crate::collections::stream::{self, Id};
use crate::collections::{STREAM, Scratch};

const INVALID_ID: Failure =
    Failure::new("ERR Invalid stream ID specified as stream command argument");

/// The most entries that an approximate trim removes, unless it names a limit.
const DEFAULT_TRIM_LIMIT: u64 = 10_000;

fn parse_id(text: &[u8]) -> Result<Id, Failure> {
    Id::parse(text, 0).ok_or(INVALID_ID)
}

/// Also takes `-` and `+`.
fn parse_id_or_end(text: &[u8], implied: u64) -> Result<Id, Failure> {
    match text {
        b"-" => Ok(Id::ZERO),
        b"+" => Ok(Id::MAX),
        _ => Id::parse(text, implied).ok_or(INVALID_ID),
    }
}

/// The first id of a range, which `(` excludes.
fn parse_start(text: &[u8]) -> Result<Id, Failure> {
    let Some(text) = text.strip_prefix(b"(") else { return parse_id_or_end(text, 0) };
    parse_id(text)?.next().ok_or(Failure::new("ERR invalid start ID for the interval"))
}

fn parse_range(start: &[u8], end: &[u8]) -> Result<RangeInclusive<Id>, Failure> {
    let start = parse_start(start)?;
    let Some(end) = end.strip_prefix(b"(") else {
        return Ok(start..=parse_id_or_end(end, u64::MAX)?);
    };
    let end = Id::parse(end, u64::MAX).ok_or(INVALID_ID)?.previous();
    Ok(start..=end.ok_or(Failure::new("ERR invalid end ID for the interval"))?)
}

/// Ids that have all been checked, so that none can fail halfway through an edit.
fn parse_ids<'a>(words: &'a [&[u8]]) -> Result<impl Iterator<Item = Id> + use<'a>, Failure> {
    words.iter().try_for_each(|word| parse_id(word).map(drop))?;
    Ok(words.iter().filter_map(|word| Id::parse(word, 0)))
}

fn write_entries(
    row: &mut Collection,
    scratch: &mut Scratch,
    reply: &mut Reply,
    ranks: Range<u64>,
    direction: Direction,
) -> Outcome {
    reply.array(count(&ranks));
    scratch.visit(row, ranks, direction, |item| entries::write(reply, item))
}

#[derive(Clone, Copy)]
enum Threshold {
    Length(u64),
    Id(Id),
}

/// The options of `XADD` and `XTRIM`.
#[derive(Default)]
struct Options {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<u64>,
    must_exist: bool,
}

impl Options {
    /// Returns them with the position of the first argument that is no option.
    fn parse(call: &Call, is_add: bool) -> Result<(Self, usize), Failure> {
        let natural = |index, name| {
            let refusal = |_| Failure::because(format!("The {name} argument must be >= 0."));
            u64::try_from(call.integer(index)?).map_err(refusal)
        };
        let (mut options, mut index) = (Self::default(), 2);
        loop {
            match call.arguments[index..] {
                [option, next, ref rest @ ..] if is(option, "maxlen") || is(option, "minid") => {
                    if options.threshold.is_some() {
                        return Err(Failure::new(
                            "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
                        ));
                    }
                    let has_sign = !rest.is_empty() && matches!(next, b"~" | b"=");
                    options.is_approximate = has_sign && next == b"~";
                    index += 1 + usize::from(has_sign);
                    options.threshold = Some(if is(option, "maxlen") {
                        Threshold::Length(natural(index, "MAXLEN")?)
                    } else {
                        Threshold::Id(parse_id(call.arguments[index])?)
                    });
                }
                [option, _, ..] if is(option, "limit") => {
                    index += 1;
                    options.limit = Some(natural(index, "LIMIT")?);
                }
                [option, ..] if is_add && is(option, "nomkstream") => options.must_exist = true,
                [_, ..] if !is_add => return Err(Failure::SYNTAX),
                _ => return Ok((options, index)),
            }
            index += 1;
        }
    }

    fn check(&self, is_add: bool) -> Outcome {
        Err(Failure::new(match (self.threshold, self.limit) {
            (None, Some(1..)) => {
                "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy"
            }
            (None, _) if !is_add => {
                "ERR syntax error, XTRIM must be called with a trimming strategy"
            }
            (_, Some(_)) if !self.is_approximate => {
                "ERR syntax error, LIMIT cannot be used without the special ~ option"
            }
            _ => return Ok(()),
        }))
    }

    /// Returns how many entries went.
    fn trim(&self, row: &mut Editor, scratch: &mut Scratch) -> Result<usize, Failure> {
        let Some(threshold) = self.threshold else { return Ok(0) };
        let all = entries::all(row, scratch)?;
        let mut ranks = match threshold {
            Threshold::Length(kept) => slice(all, Direction::Backward, kept, u64::MAX),
            Threshold::Id(id) => all.start..entries::between(row, scratch, id..=id)?.start,
        };
        if self.is_approximate && !ranks.is_empty() {
            let limit = unlimited_if_zero(self.limit.unwrap_or(DEFAULT_TRIM_LIMIT));
            ranks =
                entries::whole_blocks(row, scratch, slice(ranks, Direction::Forward, 0, limit))?;
        }
        scratch.remove(row, ranks.clone()).map(|()| count(&ranks))
    }
}

fn unlimited_if_zero(limit: u64) -> u64 {
    if limit == 0 { u64::MAX } else { limit }
}

/// What `XADD` says of the new entry's id.
#[derive(Clone, Copy)]
enum Wanted {
    Any,
    Millis(u64),
    Exactly(Id),
}

impl Wanted {
    fn parse(text: &[u8]) -> Result<Self, Failure> {
        Ok(match text.strip_suffix(b"-*") {
            _ if text == b"*" => Self::Any,
            Some(millis) if !millis.contains(&b'-') => Self::Millis(parse_id(millis)?.millis),
            _ => Self::Exactly(parse_id(text)?),
        })
    }

    fn after(self, last: Id, now: u64) -> Result<Id, Failure> {
        let least = last.next().ok_or(Failure::new(
            "ERR The stream has exhausted the last possible ID, unable to add more items",
        ))?;
        match self {
            Self::Any => Ok(least.max(Id::new(now, 0))),
            Self::Millis(millis) if millis >= least.millis => Ok(least.max(Id::new(millis, 0))),
            Self::Exactly(id) if id >= least => Ok(id),
            _ => Err(Failure::new(
                "ERR The ID specified in XADD is equal or smaller than the target stream top item",
            )),
        }
    }
}

pub(super) fn xadd(call: &mut Call) -> Outcome {
    let (options, index) = Options::parse(call, true)?;
    let wanted = call.arguments.get(index).map(|text| Wanted::parse(text)).transpose()?;
    options.check(true)?;
    let words = call.arguments.get(index + 1..).unwrap_or_default();
    let wanted = wanted.filter(|_| !words.is_empty() && words.len().is_multiple_of(2));
    let wanted = wanted.ok_or_else(|| Failure::wrong_arity("xadd"))?;
    if matches!(wanted, Wanted::Exactly(Id::ZERO)) {
        return Err(Failure::new("ERR The ID specified in XADD must be greater than 0-0"));
    }
    let (key, now) = (&call.keys[0], call.store.now().0);
    if options.must_exist && !call.holds(key, STREAM)? {
        call.reply.null();
        return Ok(());
    }
    let mut buffer = Buffer::new(&call.shared.budget);
    let fields = Fields::new(words.iter().copied(), &mut buffer)?;
    let growth = stream::growth(1, fields.stored_len());
    let trimmed = call.edit(key, (STREAM, "xadd"), growth, |row, scratch, reply| {
        stream::reserve_keys(scratch, 0)?;
        let id = wanted.after(stream::metadata(row, scratch)?.last_id, now)?;
        entries::append(row, scratch, id, &fields)?;
        id.write(reply);
        options.trim(row, scratch)
    })?;
    if trimmed > 0 {
        call.notify(Events::STREAM, "xtrim", key);
    }
    Ok(())
}

pub(super) fn xtrim(call: &mut Call) -> Outcome {
    let (options, _) = Options::parse(call, false)?;
    options.check(false)?;
    let trimmed =
        call.edit(&call.keys[0], (STREAM, "xtrim"), Growth::NONE, |row, scratch, _| {
            options.trim(row, scratch)
        })?;
    call.reply_count(trimmed)
}

pub(super) fn xlen(call: &mut Call) -> Outcome {
    let all = call.read_first(STREAM, |row, scratch, _| entries::all(row, scratch))?;
    call.reply_count(all.as_ref().map_or(0, count))
}

pub(super) fn range(call: &mut Call, direction: Direction) -> Outcome {
    let (start, end) = if direction == Direction::Forward { (2, 3) } else { (3, 2) };
    let (ids, mut limit) = (parse_range(call.arguments[start], call.arguments[end])?, u64::MAX);
    for index in (4..call.arguments.len()).step_by(2) {
        match call.arguments[index..] {
            [option, _, ..] if is(option, "count") => {
                limit = call.integer(index + 1)?.max(0) as u64
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    let found = call.read_first(STREAM, |row, scratch, reply| {
        if limit == 0 {
            reply.null_array();
            return Ok(());
        }
        let ranks = slice(entries::between(row, scratch, ids)?, direction, 0, limit);
        write_entries(row, scratch, reply, ranks, direction)
    })?;
    if found.is_none() {
        call.reply.array(0);
    }
    Ok(())
}

pub(super) fn xdel(call: &mut Call) -> Outcome {
    let words = &call.arguments[2..];
    let removed = call.edit(&call.keys[0], (STREAM, "xdel"), Growth::NONE, |row, scratch, _| {
        if row.is_empty() {
            return Ok(0);
        }
        stream::reserve_keys(scratch, 0)?;
        let (mut metadata, mut removed) = (stream::metadata(row, scratch)?, 0);
        for id in parse_ids(words)? {
            let Some(rank) = entries::get(row, scratch, id, |item| Ok(item.rank()))? else {
                continue;
            };
            scratch.remove(row, rank..rank + 1)?;
            (metadata.max_deleted_id, removed) = (metadata.max_deleted_id.max(id), removed + 1);
        }
        if removed > 0 {
            stream::put_metadata(row, scratch, metadata)?;
        }
        Ok(removed)
    })?;
    call.reply_count(removed)
}

pub(super) fn xsetid(call: &mut Call) -> Outcome {
    let too_small =
        |than| Failure::because(format!("The ID specified in XSETID is smaller than {than}"));
    let (last_id, mut added, mut deleted) = (parse_id(call.arguments[2])?, None, Id::ZERO);
    for index in (3..call.arguments.len()).step_by(2) {
        match call.arguments[index..] {
            [option, _, ..] if is(option, "entriesadded") => {
                let number = u64::try_from(call.integer(index + 1)?);
                added =
                    Some(number.map_err(|_| Failure::new("ERR entries_added must be positive"))?);
            }
            [option, id, ..] if is(option, "maxdeletedid") => {
                deleted = parse_id(id)?;
                if last_id < deleted {
                    return Err(too_small("the provided max_deleted_entry_id"));
                }
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    call.edit(&call.keys[0], (STREAM, "xsetid"), Growth::NONE, |row, scratch, _| {
        let (mut metadata, all) = (stream::metadata(row, scratch)?, entries::all(row, scratch)?);
        if row.is_empty() {
            return Err(NO_SUCH_KEY);
        } else if last_id < metadata.max_deleted_id {
            return Err(too_small("current max_deleted_entry_id"));
        } else if !all.is_empty() && last_id < entries::id_at(row, scratch, all.end - 1)? {
            return Err(too_small("the target stream top item"));
        } else if added.is_some_and(|added| added < count(&all) as u64) {
            return Err(Failure::new(
                "ERR The entries_added specified in XSETID is smaller than the target stream length",
            ));
        }
        metadata.last_id = last_id;
        metadata.entries_added = added.unwrap_or(metadata.entries_added);
        if deleted != Id::ZERO {
            metadata.max_deleted_id = deleted;
        }
        stream::put_metadata(row, scratch, metadata)
    })?;
    call.reply_ok()
}
