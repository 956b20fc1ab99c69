//! The steps that the commands on all kinds of collections share.

use std::ops::Range;
use std::sync::Arc;

use sealkv_resp::{Writer, parse_integer};
use sealkv_store_core::{Collection, Direction, Editor, Growth, Key, Kind};

use super::call::{Lookup, is};
use super::notify::Events;
use super::{Call, Failure, Outcome, Workspace};
use crate::budget::Budget;
use crate::collections::{Dictionary, HASH, LIST, Pile, SET, STREAM, Scratch, sorted};
use crate::connection::ReplySink;
use crate::double;

pub(super) type Reply<'c> = Writer<ReplySink<'c>>;

pub(super) const NOT_POSITIVE: Failure =
    Failure::new("ERR value is out of range, must be positive");
pub(super) const NO_KEYS: Failure = Failure::new("ERR numkeys should be greater than 0");

fn events_of(kind: Kind) -> Events {
    match kind {
        LIST => Events::LIST,
        SET => Events::SET,
        HASH => Events::HASH,
        STREAM => Events::STREAM,
        _ => Events::SORTED_SET,
    }
}

impl Workspace {
    pub(super) fn scratch<'s>(&'s mut self, budget: &'s Arc<Budget>) -> Scratch<'s> {
        Scratch { budget, buffer: &mut self.value, work: &mut self.work, has_changed: false }
    }

    fn clear_value(&mut self) {
        self.value.truncate(0);
        self.value.trim_if_large();
    }
}

impl<'c, 'e> Call<'c, 'e> {
    pub(super) fn key_at(&self, position: usize) -> Result<Key<'c>, Failure> {
        Ok(self.shared.engine.key(self.session.keyspace, self.arguments[position])?)
    }

    /// An argument that must be an integer of at least `least`.
    pub(super) fn at_least(
        &self,
        least: u64,
        index: usize,
        otherwise: Failure,
    ) -> Result<u64, Failure> {
        let number = parse_integer(self.arguments[index]).and_then(|it| u64::try_from(it).ok());
        number.filter(|&number| number >= least).ok_or(otherwise)
    }

    /// An integer whose sign chooses a mode, so that it must have a negation.
    pub(super) fn signed_count(&self, index: usize) -> Result<i64, Failure> {
        Some(self.integer(index)?).filter(|&count| count != i64::MIN).ok_or(Failure::new(
            "ERR value is out of range, value must between -9223372036854775807 and 9223372036854775807",
        ))
    }

    /// Runs `work` on the collection of `key`. `None` if it is absent.
    pub(super) fn read<T>(
        &mut self,
        key: &Key<'_>,
        kind: Kind,
        lookup: Lookup,
        work: impl FnOnce(&mut Collection<'e>, &mut Scratch, &mut Reply<'c>) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        let is_use = lookup == Lookup::Read && !self.session.no_touch;
        let mut scratch = self.workspace.scratch(&self.shared.budget);
        let outcome =
            self.store.read(key, kind, is_use, |row| work(row, &mut scratch, &mut self.reply));
        self.workspace.clear_value();
        match outcome {
            _ if lookup == Lookup::Quiet => {}
            Ok(None) => self.count_miss(key, lookup),
            _ => self.workspace.tally.hits += 1,
        }
        outcome
    }

    /// Like [`Call::read`] for the first key, of a command that only reads.
    pub(super) fn read_first<T>(
        &mut self,
        kind: Kind,
        work: impl FnOnce(&mut Collection<'e>, &mut Scratch, &mut Reply<'c>) -> Result<T, Failure>,
    ) -> Result<Option<T>, Failure> {
        self.read(&self.keys[0], kind, Lookup::Read, work)
    }

    /// Whether `key` exists. It must not be of another kind.
    pub(super) fn holds(&mut self, key: &Key<'_>, kind: Kind) -> Result<bool, Failure> {
        Ok(self.read(key, kind, Lookup::Quiet, |_, _, _| Ok(()))?.is_some())
    }

    /// Lets `work` change the collection of `key`, and announces a change as `event`, if that is
    /// not empty. A reply that may be long must be written and checked before the first change.
    pub(super) fn edit<T>(
        &mut self,
        key: &Key<'_>,
        (kind, event): (Kind, &'static str),
        growth: Growth,
        work: impl FnOnce(&mut Editor<'_, 'e>, &mut Scratch, &mut Reply<'c>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut scratch = self.workspace.scratch(&self.shared.budget);
        let outcome = self.store.edit(key, kind, growth, |row| {
            work(row, &mut scratch, &mut self.reply).map(|result| (result, row.is_empty()))
        });
        let has_changed = scratch.has_changed;
        self.workspace.clear_value();
        let (result, is_empty) = outcome?;
        if has_changed && !event.is_empty() {
            self.notify(events_of(kind), event, key);
            if is_empty {
                self.notify(Events::GENERIC, "del", key);
            }
        }
        Ok(result)
    }

    /// Removes `target` to make way for a collection, unless there is no room for that beside `source`.
    pub(super) fn make_way(
        &mut self,
        target: &Key<'_>,
        source: &Key<'_>,
        growth: Growth,
    ) -> Result<bool, Failure> {
        self.store.find_room(target, source, growth)?;
        Ok(self.store.remove(target)?)
    }

    /// Replaces the first key by a set or sorted set of these members, and answers their number.
    /// They came from the second key and those after it.
    pub(super) fn store_members(
        &mut self,
        members: &Pile,
        kind: Kind,
        event: &'static str,
    ) -> Outcome {
        self.store_members_in([&self.keys[0], &self.keys[1]], members, kind, event)
    }

    /// Like [`Call::store_members`], for any target and source.
    pub(super) fn store_members_in(
        &mut self,
        [target, source]: [&Key<'_>; 2],
        members: &Pile,
        kind: Kind,
        event: &'static str,
    ) -> Outcome {
        let pairs = members.names().map(|name| (name, &b""[..]));
        let growth = if kind == SET {
            Dictionary::growth(pairs.clone())
        } else {
            sorted::growth(members.names())
        };
        let longest = members.names().map(<[u8]>::len).max().unwrap_or(0);
        self.workspace.scratch(&self.shared.budget).reserve_name(longest)?;
        if self.make_way(target, source, growth)? && members.len() == 0 {
            self.notify(Events::GENERIC, "del", target);
        }
        self.edit(target, (kind, event), growth, |row, scratch, _| {
            if kind == SET {
                return Dictionary::insert_all(row, scratch, SET, pairs).map(drop);
            }
            scratch.reserve_name(longest)?;
            members.iter().try_for_each(|(name, _, score)| sorted::set(row, scratch, name, score))
        })?;
        self.reply_count(members.len())
    }
}

/// `LLEN`, `HLEN`, `SCARD` and `ZCARD`.
pub(super) fn len(call: &mut Call, kind: Kind) -> Outcome {
    let len = call.read_first(kind, |row, _, _| Ok(count(&sorted::elements(row, kind))))?;
    call.reply_count(len.unwrap_or(0))
}

/// `HDEL`, `SREM` and `ZREM`.
pub(super) fn remove(call: &mut Call, kind: Kind, event: &'static str) -> Outcome {
    let names = &call.arguments[2..];
    let removed = call.edit(&call.keys[0], (kind, event), Growth::NONE, |row, scratch, _| {
        Dictionary::open(row, scratch, kind)?.remove_all(row, scratch, names)
    })?;
    call.reply_count(removed)
}

/// The arguments of `LMPOP`, `ZMPOP` and their blocking forms.
pub(super) struct MultiPop {
    pub keys: Range<usize>,
    /// `Forward` takes from the lowest ranks.
    pub direction: Direction,
    pub count: u64,
}

impl MultiPop {
    pub fn parse(call: &Call, numkeys: usize, ends: [&str; 2]) -> Result<Self, Failure> {
        let end = (numkeys + 1).saturating_add(call.at_least(1, numkeys, NO_KEYS)? as usize);
        let direction = direction(call.arguments.get(end).ok_or(Failure::SYNTAX)?, ends)?;
        let (mut count, options) = (1, &call.arguments[end + 1..]);
        if let [option, _, ..] = options
            && is(option, "count")
        {
            count =
                call.at_least(1, end + 2, Failure::new("ERR count should be greater than 0"))?;
        }
        match options {
            [] => {}
            [option, _] if is(option, "count") => {}
            _ => return Err(Failure::SYNTAX),
        }
        Ok(Self { keys: numkeys + 1..end, direction, count })
    }
}

/// Runs `pop` on the first of some keys that exists. If none does it waits, given the position of
/// a time-out, or else answers null.
pub(super) fn pop_first<'c, 'e>(
    call: &mut Call<'c, 'e>,
    kind: Kind,
    keys: Range<usize>,
    timeout: Option<usize>,
    pop: impl FnOnce(&mut Call<'c, 'e>, &Key<'c>) -> Outcome,
) -> Outcome {
    let deadline = timeout.map(|index| call.deadline_in_seconds(index)).transpose()?;
    for position in keys.clone() {
        let key = call.key_at(position)?;
        if call.holds(&key, kind)? {
            return pop(call, &key);
        }
    }
    let Some(deadline) = deadline else {
        call.reply.null_array();
        return Ok(());
    };
    call.block(keys, kind, deadline, |reply| reply.null_array())
}

/// Reads a word that names the low or the high end.
pub(super) fn direction(word: &[u8], [low, high]: [&str; 2]) -> Result<Direction, Failure> {
    match word {
        _ if is(word, low) => Ok(Direction::Forward),
        _ if is(word, high) => Ok(Direction::Backward),
        _ => Err(Failure::SYNTAX),
    }
}

pub(super) fn count(ranks: &Range<u64>) -> usize {
    (ranks.end - ranks.start) as usize
}

/// Of `ranks` in this direction, skips some and takes at most `limit`.
pub(super) fn slice(
    ranks: Range<u64>,
    direction: Direction,
    skipped: u64,
    limit: u64,
) -> Range<u64> {
    let skipped = skipped.min(ranks.end - ranks.start);
    let limit = limit.min(ranks.end - ranks.start - skipped);
    match direction {
        Direction::Forward => ranks.start + skipped..ranks.start + skipped + limit,
        Direction::Backward => ranks.end - skipped - limit..ranks.end - skipped,
    }
}

/// Of `ranks` in this direction, those from one index to another. A negative one is from the end.
pub(super) fn between(
    ranks: Range<u64>,
    direction: Direction,
    first: i64,
    last: i64,
) -> Range<u64> {
    let len = count(&ranks) as i64;
    let [first, last] =
        [first, last].map(|index| if index < 0 { len + index } else { index.min(len) });
    let first = first.max(0);
    slice(ranks, direction, first as u64, (last.max(-1) + 1 - first).max(0) as u64)
}

pub(super) fn write_score(reply: &mut Reply, score: f64) {
    reply.double(double::print(score, &mut double::Text::default()));
}

/// Writes an array whose length `write` returns after it has written the elements.
pub(super) fn write_counted(
    reply: &mut Reply,
    write: impl FnOnce(&mut Reply) -> Result<usize, Failure>,
) -> Outcome {
    let mut part = Reply { sink: reply.sink.element(), protocol: reply.protocol };
    let len = write(&mut part)?;
    let elements_len = part.sink.len();
    part.array(len);
    part.sink.move_to_front(elements_len);
    Ok(part.sink.check()?)
}
