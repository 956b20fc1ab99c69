//! Ranges of a sorted set. Each becomes a range of ranks, which is then counted, read or removed.

use std::ops::Range;

use sealkv_store_core::Direction::{self, Backward, Forward};
use sealkv_store_core::{Collection, Growth};

use super::Listing;
use crate::collections::{Part, Pile, SORTED_SET, Scratch, sorted};
use crate::command::call::{Lookup, is};
use crate::command::collection::{self, between, slice};
use crate::command::{Call, Failure, Outcome};
use crate::double;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::command) enum By {
    Rank,
    Score,
    Name,
}

/// A place between two members.
#[derive(Clone, Copy)]
enum Cut<'a> {
    Start,
    End,
    Score { score: f64, is_above: bool },
    Name { name: &'a [u8], is_above: bool },
}

impl<'a> Cut<'a> {
    fn parse(text: &'a [u8], by: By, is_upper: bool) -> Result<Self, Failure> {
        if by == By::Score {
            let open = text.strip_prefix(b"(");
            let score = double::parse_bound(open.unwrap_or(text));
            let score = score.ok_or(Failure::new("ERR min or max is not a float"))?;
            return Ok(Self::Score { score, is_above: is_upper != open.is_some() });
        }
        match text {
            b"-" => Ok(Self::Start),
            b"+" => Ok(Self::End),
            [b'[', name @ ..] => Ok(Self::Name { name, is_above: is_upper }),
            [b'(', name @ ..] => Ok(Self::Name { name, is_above: !is_upper }),
            _ => Err(Failure::new("ERR min or max not valid string range item")),
        }
    }

    fn rank(self, row: &mut Collection, scratch: &mut Scratch) -> Result<u64, Failure> {
        match self {
            Self::Start => Ok(sorted::elements(row, SORTED_SET).start),
            Self::End => Ok(row.len()),
            Self::Score { score, is_above } => sorted::rank_of_score(row, scratch, score, is_above),
            Self::Name { name, is_above } => sorted::rank_of_name(row, scratch, name, is_above),
        }
    }
}

#[derive(Clone, Copy)]
enum Span<'a> {
    Indexes(Direction, i64, i64),
    Cuts(Cut<'a>, Cut<'a>),
}

impl<'c> Span<'c> {
    /// Reads two arguments, of which the first is where a visit in this direction starts.
    fn parse(
        call: &Call<'c, '_>,
        index: usize,
        by: By,
        direction: Direction,
    ) -> Result<Self, Failure> {
        if by == By::Rank {
            return Ok(Self::Indexes(direction, call.integer(index)?, call.integer(index + 1)?));
        }
        let (low, high) =
            if direction == Forward { (index, index + 1) } else { (index + 1, index) };
        Ok(Self::Cuts(
            Cut::parse(call.arguments[low], by, false)?,
            Cut::parse(call.arguments[high], by, true)?,
        ))
    }

    fn ranks(self, row: &mut Collection, scratch: &mut Scratch) -> Result<Range<u64>, Failure> {
        match self {
            Self::Indexes(direction, first, last) => {
                Ok(between(sorted::elements(row, SORTED_SET), direction, first, last))
            }
            Self::Cuts(low, high) => {
                let start = low.rank(row, scratch)?;
                Ok(start..high.rank(row, scratch)?.max(start))
            }
        }
    }
}

struct Query<'a> {
    span: Span<'a>,
    direction: Direction,
    skipped: u64,
    limit: u64,
    with_scores: bool,
}

impl<'c> Query<'c> {
    /// Reads a range at `start` and its options. These choose the form unless it is `fixed`.
    fn parse(
        call: &Call<'c, '_>,
        start: usize,
        fixed: Option<(By, Direction)>,
        is_listed: bool,
    ) -> Result<Self, Failure> {
        let (mut by, mut direction) = fixed.unzip();
        let (mut index, mut skipped, mut limit, mut with_scores) = (start + 2, 0, -1, false);
        loop {
            match call.arguments[index..] {
                [] => break,
                [option, ..] if is_listed && is(option, "withscores") => with_scores = true,
                [option, _, _, ..] if is(option, "limit") => {
                    (skipped, limit) = (call.integer(index + 1)?, call.integer(index + 2)?);
                    index += 2;
                }
                [option, ..] if direction.is_none() && is(option, "rev") => {
                    direction = Some(Backward)
                }
                [option, ..] if by.is_none() && is(option, "byscore") => by = Some(By::Score),
                [option, ..] if by.is_none() && is(option, "bylex") => by = Some(By::Name),
                _ => return Err(Failure::SYNTAX),
            }
            index += 1;
        }
        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Forward));
        if by == By::Rank && limit != -1 {
            return Err(Failure::new(
                "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
            ));
        } else if by == By::Name && with_scores {
            return Err(Failure::new(
                "ERR syntax error, WITHSCORES not supported in combination with BYLEX",
            ));
        }
        // A negative offset skips everything, and a negative count limits nothing.
        let skipped = if by == By::Rank { 0 } else { skipped.cast_unsigned() };
        let span = Span::parse(call, start, by, direction)?;
        Ok(Self { span, direction, skipped, limit: limit.cast_unsigned(), with_scores })
    }

    fn ranks(&self, row: &mut Collection, scratch: &mut Scratch) -> Result<Range<u64>, Failure> {
        Ok(slice(self.span.ranks(row, scratch)?, self.direction, self.skipped, self.limit))
    }
}

/// `ZRANGE`, and its older forms, which are `fixed`.
pub(in crate::command) fn list(call: &mut Call, fixed: Option<(By, Direction)>) -> Outcome {
    let query = Query::parse(call, 2, fixed, true)?;
    let found = call.read_first(SORTED_SET, |row, scratch, reply| {
        let ranks = query.ranks(row, scratch)?;
        Listing::of(reply, query.with_scores).write(reply, row, scratch, ranks, query.direction)
    })?;
    if found.is_none() {
        call.reply.array(0);
    }
    Ok(())
}

pub(in crate::command) fn zrangestore(call: &mut Call) -> Outcome {
    let (query, mut members) =
        (Query::parse(call, 3, None, false)?, Pile::new(&call.shared.budget));
    call.read(&call.keys[1], SORTED_SET, Lookup::Read, |row, scratch, _| {
        let ranks = query.ranks(row, scratch)?;
        members.gather(row, scratch, ranks, Part::Name)
    })?;
    call.store_members(&members, SORTED_SET, "zrangestore")
}

pub(in crate::command) fn count(call: &mut Call, by: By) -> Outcome {
    let span = Span::parse(call, 2, by, Forward)?;
    let ranks = call.read_first(SORTED_SET, |row, scratch, _| span.ranks(row, scratch))?;
    call.reply_count(ranks.as_ref().map_or(0, collection::count))
}

pub(in crate::command) fn remove(call: &mut Call, by: By, event: &'static str) -> Outcome {
    let span = Span::parse(call, 2, by, Forward)?;
    let ranks =
        call.edit(&call.keys[0], (SORTED_SET, event), Growth::NONE, |row, scratch, _| {
            let ranks = span.ranks(row, scratch)?;
            sorted::remove_range(row, scratch, ranks.clone()).map(|()| ranks)
        })?;
    call.reply_count(collection::count(&ranks))
}
