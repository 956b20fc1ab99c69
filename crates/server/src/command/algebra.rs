//! Unions, intersections and differences of sets and sorted sets. A result is worked out in leased
//! memory before any of it is stored.

use std::ops::Range;

use sealkv_store_core::{Direction, Key, Kind};

use super::call::{Lookup, is};
use super::collection::{NO_KEYS, count, slice};
use super::sorted_sets::Listing;
use super::{Call, Failure, Outcome};
use crate::budget::Lease;
use crate::collections::{Dictionary, Part, Pile, SET, SORTED_SET, item, sorted};
use crate::double;

const NEGATIVE_LIMIT: Failure = Failure::new("ERR LIMIT can't be negative");

/// How many members of one source are looked for in the others at a time, at most.
const BATCH: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operation {
    Union,
    Intersection,
    Difference,
}

/// What becomes of the result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Listed,
    Counted,
    Stored,
}

struct Source<'c> {
    key: Key<'c>,
    position: usize,
    kind: Kind,
    len: u64,
    weight: f64,
}

struct Formula<'c> {
    operation: Operation,
    sources: Vec<Source<'c>>,
    aggregate: fn(f64, f64) -> f64,
    /// An intersection may stop once it has this many members.
    limit: usize,
    _lease: Lease,
}

fn or_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

fn sum(a: f64, b: f64) -> f64 {
    or_zero(a + b)
}

impl<'c> Formula<'c> {
    /// Every source must be absent, a set, or of this kind.
    fn new(
        call: &mut Call<'c, '_>,
        operation: Operation,
        positions: Range<usize>,
        kind: Kind,
    ) -> Result<Self, Failure> {
        let _lease = Lease::fixed(&call.shared.budget, positions.len() * size_of::<Source<'_>>())?;
        let mut sources = Vec::with_capacity(positions.len());
        for position in positions {
            let key = call.key_at(position)?;
            let found = call.find(&key, Lookup::Quiet, |found, _| Ok(found.kind()))?;
            let kind = if found == Some(SET) { SET } else { kind };
            let len = call.read(&key, kind, Lookup::Read, |row, _, _| {
                Ok(count(&sorted::elements(row, kind)))
            })?;
            sources.push(Source { key, position, kind, len: len.unwrap_or(0) as u64, weight: 1.0 });
        }
        Ok(Self { operation, sources, aggregate: sum, limit: usize::MAX, _lease })
    }

    fn set_limit(&mut self, call: &Call, index: usize) -> Outcome {
        let limit = call.at_least(0, index, NEGATIVE_LIMIT)?;
        self.limit = if limit == 0 { usize::MAX } else { limit as usize };
        Ok(())
    }

    /// The result's size and, unless it is only counted, its members.
    fn evaluate(mut self, call: &mut Call, fate: Fate) -> Result<(usize, Pile), Failure> {
        let is_difference = self.operation == Operation::Difference;
        if !is_difference {
            // Valkey adds scores in this order, which decides how they are rounded.
            self.sources.sort_unstable_by_key(|source| (source.len, source.position));
        }
        let (first, others) = (&self.sources[0], &self.sources[1..]);
        let total: u64 = self.sources.iter().map(|source| source.len).sum();
        let searches = first.len.saturating_mul(others.len() as u64);
        let merges = self.operation == Operation::Union || (is_difference && searches > 4 * total);
        // A merge is bounded by the budget.
        call.afford(if merges { 0 } else { searches })?;
        let mut pile = Pile::new(&call.shared.budget);
        if merges {
            for source in &self.sources {
                gather(call, source, 0, u64::MAX, &mut pile)?;
            }
            call.workspace.work += pile.len();
            if is_difference {
                pile.merge(|_, _| f64::NAN);
                pile.retain_from(0, |_, it| {
                    Ok((it.serial as u64) < first.len && !it.score.is_nan())
                })?;
            } else {
                pile.merge(self.aggregate);
            }
            return Ok((pile.len(), pile));
        }
        // A small limit may be reached by the first few members.
        let (mut dropped, mut skipped, mut batch) = (0, 0, BATCH.min(self.limit as u64));
        while skipped < first.len && dropped < self.limit {
            let start = pile.len();
            gather(call, first, skipped, batch, &mut pile)?;
            (skipped, batch) = (skipped + batch, BATCH.min(2 * batch));
            for other in others {
                if pile.len() > start {
                    self.sift(call, other, start, &mut pile)?;
                }
            }
            if fate == Fate::Counted {
                dropped += pile.len();
                pile.clear();
            }
        }
        Ok(((dropped + pile.len()).min(self.limit), pile))
    }

    /// Drops the members from `start` on that `other` rules out.
    fn sift(&self, call: &mut Call, other: &Source<'_>, start: usize, pile: &mut Pile) -> Outcome {
        let sifted = call.read(&other.key, other.kind, Lookup::Quiet, |row, scratch, _| {
            let members = Dictionary::open(row, scratch, other.kind)?;
            pile.retain_from(start, |name, entry| {
                let found = members.get(row, scratch, name, |item| Ok(item::score(item)))?;
                if let Some(score) = found {
                    entry.score = (self.aggregate)(entry.score, score * other.weight);
                }
                Ok(found.is_some() == (self.operation == Operation::Intersection))
            })
        });
        sifted.map(drop)
    }
}

/// Adds some members of a source to `pile`, with their weighted scores.
fn gather(
    call: &mut Call,
    source: &Source<'_>,
    skipped: u64,
    limit: u64,
    pile: &mut Pile,
) -> Outcome {
    let start = pile.len();
    call.read(&source.key, source.kind, Lookup::Quiet, |row, scratch, _| {
        let all = sorted::elements(row, source.kind);
        pile.gather(row, scratch, slice(all, Direction::Forward, skipped, limit), Part::Name)
    })?;
    pile.retain_from(start, |_, entry| {
        entry.score = or_zero(entry.score * source.weight);
        Ok(true)
    })
}

/// `SUNION`, `SINTER` and `SDIFF`.
pub(super) fn list_set(call: &mut Call, operation: Operation) -> Outcome {
    let formula = Formula::new(call, operation, 1..call.arguments.len(), SET)?;
    let (len, members) = formula.evaluate(call, Fate::Listed)?;
    call.reply.set(len);
    members.names().for_each(|name| call.reply.bulk(name));
    Ok(())
}

pub(super) fn store_set(call: &mut Call, operation: Operation, event: &'static str) -> Outcome {
    let formula = Formula::new(call, operation, 2..call.arguments.len(), SET)?;
    let (_, members) = formula.evaluate(call, Fate::Stored)?;
    call.store_members(&members, SET, event)
}

pub(super) fn sintercard(call: &mut Call) -> Outcome {
    let end = (call.at_least(1, 1, NO_KEYS)? as usize).saturating_add(2);
    if end > call.arguments.len() {
        return Err(Failure::new("ERR Number of keys can't be greater than number of args"));
    }
    let mut limit = None;
    for index in (end..call.arguments.len()).step_by(2) {
        if !is(call.arguments[index], "limit") || index + 1 == call.arguments.len() {
            return Err(Failure::SYNTAX);
        }
        call.at_least(0, index + 1, NEGATIVE_LIMIT)?;
        limit = Some(index + 1);
    }
    let mut formula = Formula::new(call, Operation::Intersection, 2..end, SET)?;
    limit.map_or(Ok(()), |index| formula.set_limit(call, index))?;
    let (len, _) = formula.evaluate(call, Fate::Counted)?;
    call.reply_count(len)
}

/// `ZUNION`, `ZINTER`, `ZDIFF` and their other forms.
pub(super) fn combine(
    call: &mut Call,
    operation: Operation,
    fate: Fate,
    command: &'static str,
) -> Outcome {
    let first = if fate == Fate::Stored { 3 } else { 2 };
    let Ok(keys @ 1..) = usize::try_from(call.integer(first - 1)?) else {
        return Err(Failure::because(format!(
            "at least 1 input key is needed for '{command}' command"
        )));
    };
    if keys > call.arguments.len() - first {
        return Err(Failure::SYNTAX);
    }
    let mut formula = Formula::new(call, operation, first..first + keys, SORTED_SET)?;
    let has_scores = operation != Operation::Difference && fate != Fate::Counted;
    let (mut index, mut with_scores) = (first + keys, false);
    while let [option, rest @ ..] = &call.arguments[index..] {
        index += 1;
        if has_scores && is(option, "weights") && rest.len() >= keys {
            for (source, text) in formula.sources.iter_mut().zip(rest) {
                source.weight =
                    double::parse(text).ok_or(Failure::new("ERR weight value is not a float"))?;
            }
            index += keys;
        } else if has_scores && is(option, "aggregate") {
            formula.aggregate = match rest {
                [name, ..] if is(name, "sum") => sum,
                [name, ..] if is(name, "min") => |kept, new| if new < kept { new } else { kept },
                [name, ..] if is(name, "max") => |kept, new| if new > kept { new } else { kept },
                _ => return Err(Failure::SYNTAX),
            };
            index += 1;
        } else if fate == Fate::Listed && is(option, "withscores") {
            with_scores = true;
        } else if fate == Fate::Counted && is(option, "limit") && !rest.is_empty() {
            formula.set_limit(call, index)?;
            index += 1;
        } else {
            return Err(Failure::SYNTAX);
        }
    }
    let (len, mut members) = formula.evaluate(call, fate)?;
    members.sort_by_score();
    match fate {
        Fate::Counted => call.reply_count(len),
        Fate::Stored => call.store_members(&members, SORTED_SET, command),
        Fate::Listed => {
            Listing::of(&call.reply, with_scores).write_pile(&mut call.reply, &members);
            Ok(())
        }
    }
}
