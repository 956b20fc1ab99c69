//! Sorted sets. Their unions, intersections and differences are in [`super::algebra`].

pub(super) mod ranges;

use std::ops::Range;

use sealkv_resp::Protocol;
use sealkv_store_core::{Collection, Direction, Growth, Key};

use super::call::is;
use super::collection::{MultiPop, NOT_POSITIVE, Reply, count, pop_first, slice, write_score};
use super::numbers::NOT_A_FLOAT;
use super::{Call, Failure, Outcome};
use crate::collections::{Pile, SORTED_SET, Scratch, item, sorted};
use crate::double;

/// The shape of a reply that lists members.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Listing {
    Names,
    /// Each name is followed by its score.
    Flat,
    /// Each name is in an array with its score.
    Nested,
    /// Like `Flat`, within an array that has been started.
    Bare,
}

impl Listing {
    pub fn of(reply: &Reply, with_scores: bool) -> Self {
        match (with_scores, reply.protocol) {
            (false, _) => Self::Names,
            (true, Protocol::Resp2) => Self::Flat,
            (true, Protocol::Resp3) => Self::Nested,
        }
    }

    fn begin(self, reply: &mut Reply, len: usize) {
        match self {
            Self::Names | Self::Nested => reply.array(len),
            Self::Flat => reply.array(2 * len),
            Self::Bare => {}
        }
    }

    fn member<T>(
        self,
        reply: &mut Reply,
        score: f64,
        write_name: impl FnOnce(&mut Reply) -> T,
    ) -> T {
        if self == Self::Nested {
            reply.array(2);
        }
        let outcome = write_name(reply);
        if self != Self::Names {
            write_score(reply, score);
        }
        outcome
    }

    pub fn write_pile(self, reply: &mut Reply, members: &Pile) {
        self.begin(reply, members.len());
        for (name, _, score) in members.iter() {
            self.member(reply, score, |reply| reply.bulk(name));
        }
    }

    fn write(
        self,
        reply: &mut Reply,
        row: &mut Collection,
        scratch: &mut Scratch,
        ranks: Range<u64>,
        direction: Direction,
    ) -> Outcome {
        self.begin(reply, count(&ranks));
        scratch.visit(row, ranks, direction, |item| {
            self.member(reply, item::score(item), |reply| item::write_name(reply, item))
        })?;
        Ok(reply.sink.check()?)
    }
}

/// `ZADD`, and `ZINCRBY`, for which `INCR` is implied.
pub(super) fn add(call: &mut Call, increments: bool) -> Outcome {
    let (mut words, mut options) =
        (&call.arguments[2..], [false, false, false, false, false, increments]);
    while let [word, rest @ ..] = words
        && let Some(index) =
            ["nx", "xx", "gt", "lt", "ch", "incr"].iter().position(|it| is(word, it))
    {
        (options[index], words) = (true, rest);
    }
    let [if_new, if_exists, if_greater, if_less, counts_changes, increments] = options;
    let (pairs @ [_, ..], []) = words.as_chunks::<2>() else { return Err(Failure::SYNTAX) };
    if if_new && if_exists {
        return Err(Failure::new("ERR XX and NX options at the same time are not compatible"));
    } else if u8::from(if_new) + u8::from(if_greater) + u8::from(if_less) > 1 {
        return Err(Failure::new(
            "ERR GT, LT, and/or NX options at the same time are not compatible",
        ));
    } else if increments && pairs.len() > 1 {
        return Err(Failure::new("ERR INCR option supports a single increment-element pair"));
    }
    pairs.iter().try_for_each(|[score, _]| double::parse(score).map(drop)).ok_or(NOT_A_FLOAT)?;

    let (names, event) =
        (pairs.iter().map(|&[_, name]| name), if increments { "zincr" } else { "zadd" });
    call.edit(
        &call.keys[0],
        (SORTED_SET, event),
        sorted::growth(names.clone()),
        |row, scratch, reply| {
            scratch.reserve_name(names.map(<[u8]>::len).max().unwrap_or(0))?;
            let (mut counted, mut last) = (0, None);
            for [score, name] in pairs {
                let (mut score, before) =
                    (double::parse(score).ok_or(NOT_A_FLOAT)?, sorted::score(row, scratch, name)?);
                if if before.is_some() { if_new } else { if_exists } {
                    continue;
                }
                if let Some(before) = before {
                    score = if increments { before + score } else { score };
                    if score.is_nan() {
                        return Err(Failure::new("ERR resulting score is not a number (NaN)"));
                    } else if (if_greater && score <= before) || (if_less && score >= before) {
                        continue;
                    }
                }
                if before != Some(score) {
                    sorted::set(row, scratch, name, score)?;
                    counted += i64::from(counts_changes || before.is_none());
                }
                last = Some(score);
            }
            match (increments, last) {
                (false, _) => reply.integer(counted),
                (true, Some(score)) => write_score(reply, score),
                (true, None) => reply.null(),
            }
            Ok(())
        },
    )
}

pub(super) fn zscore(call: &mut Call) -> Outcome {
    let names = &call.arguments[2..];
    let found = call.read_first(SORTED_SET, |row, scratch, reply| {
        for name in names {
            match sorted::score(row, scratch, name)? {
                Some(score) => write_score(reply, score),
                None => reply.null(),
            }
        }
        Ok(())
    })?;
    if found.is_none() {
        names.iter().for_each(|_| call.reply.null());
    }
    Ok(())
}

pub(super) fn zmscore(call: &mut Call) -> Outcome {
    call.reply.array(call.arguments.len() - 2);
    zscore(call)
}

pub(super) fn rank(call: &mut Call, direction: Direction) -> Outcome {
    let is_forward = direction == Direction::Forward;
    let (name, with_score) = match call.arguments[2..] {
        [name] => (name, false),
        [name, option] if is(option, "withscore") => (name, true),
        [_, _] => return Err(Failure::SYNTAX),
        _ => return Err(Failure::wrong_arity(if is_forward { "zrank" } else { "zrevrank" })),
    };
    let found = call.read_first(SORTED_SET, |row, scratch, _| {
        let Some(score) = sorted::score(row, scratch, name)? else { return Ok(None) };
        let (rank, all) =
            (sorted::rank(row, scratch, name, score)?, sorted::elements(row, SORTED_SET));
        Ok(Some((if is_forward { rank - all.start } else { all.end - 1 - rank }, score)))
    })?;
    match (found.flatten(), with_score) {
        (None, false) => call.reply.null(),
        (None, true) => call.reply.null_array(),
        (Some((rank, _)), false) => call.reply.integer(rank as i64),
        (Some((rank, score)), true) => {
            call.reply.array(2);
            call.reply.integer(rank as i64);
            write_score(&mut call.reply, score);
        }
    }
    Ok(())
}

/// Answers and removes the first members in this direction.
fn take(
    call: &mut Call,
    key: &Key<'_>,
    direction: Direction,
    limit: u64,
    listing: Listing,
) -> Outcome {
    let event = if direction == Direction::Forward { "zpopmin" } else { "zpopmax" };
    call.edit(key, (SORTED_SET, event), Growth::NONE, |row, scratch, reply| {
        let ranks = slice(sorted::elements(row, SORTED_SET), direction, 0, limit);
        listing.write(reply, row, scratch, ranks.clone(), direction)?;
        sorted::remove_range(row, scratch, ranks)
    })
}

pub(super) fn pop(call: &mut Call, direction: Direction) -> Outcome {
    let (limit, listing) = match call.arguments.len() {
        2 => (1, Listing::Flat),
        3 => (call.at_least(0, 2, NOT_POSITIVE)?, Listing::of(&call.reply, true)),
        _ => return Err(Failure::SYNTAX),
    };
    take(call, &call.keys[0], direction, limit, listing)
}

pub(super) fn blocking_pop(call: &mut Call, direction: Direction) -> Outcome {
    let last = call.arguments.len() - 1;
    pop_first(call, SORTED_SET, 1..last, Some(last), |call, key| {
        call.reply.array(3);
        call.reply.bulk(key.bytes());
        take(call, key, direction, 1, Listing::Bare)
    })
}

/// A time-out stands before the number of keys.
pub(super) fn multi_pop(call: &mut Call, timeout: Option<usize>) -> Outcome {
    let MultiPop { keys, direction, count } =
        MultiPop::parse(call, timeout.unwrap_or(0) + 1, ["min", "max"])?;
    pop_first(call, SORTED_SET, keys, timeout, |call, key| {
        call.reply.array(2);
        call.reply.bulk(key.bytes());
        take(call, key, direction, count, Listing::Nested)
    })
}
