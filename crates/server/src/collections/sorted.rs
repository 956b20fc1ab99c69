//! Sorted sets. Each member has two items: one in the first half of the row, by its name's hash, and
//! one in the second half, by its score.

use std::ops::Range;

use sealkv_store_core::{Collection, Direction, Editor, Growth, Kind};

use super::item::{self, HASHED_LEN, SCORED_LEN};
use super::{Dictionary, Result, SORTED_SET, Scratch};

/// The ranks of the items that stand for a collection's elements, in the order of its replies.
pub(crate) fn elements(row: &Collection, kind: Kind) -> Range<u64> {
    (if kind == SORTED_SET { row.len() / 2 } else { 0 })..row.len()
}

pub(crate) fn growth<'a>(names: impl Iterator<Item = &'a [u8]>) -> Growth {
    names.fold(Growth::NONE, |sum, name| Growth {
        items: sum.items + 2,
        bytes: sum.bytes + HASHED_LEN + 8 + SCORED_LEN + 2 * name.len(),
    })
}

pub(crate) fn score(
    row: &mut Collection,
    scratch: &mut Scratch,
    name: &[u8],
) -> Result<Option<f64>> {
    Dictionary::OF_SCORES.get(row, scratch, name, |item| Ok(item::score(item)))
}

/// The rank that a member's item in the second half has, or would have.
pub(crate) fn rank(
    row: &mut Collection,
    scratch: &mut Scratch,
    name: &[u8],
    score: f64,
) -> Result<u64> {
    let (Ok(rank) | Err(rank)) =
        scratch.seek(row, &item::scored_prefix(item::ordinal(score)), name)?;
    Ok(rank)
}

/// The first rank with at least this score or, if `is_above`, with more.
pub(crate) fn rank_of_score(
    row: &mut Collection,
    scratch: &mut Scratch,
    score: f64,
    is_above: bool,
) -> Result<u64> {
    let prefix = item::scored_prefix(item::ordinal(score) + u64::from(is_above));
    let (Ok(rank) | Err(rank)) = scratch.seek(row, &prefix, b"")?;
    Ok(rank)
}

/// Like [`rank_of_score`] for a name, where the names ascend with the ranks.
pub(crate) fn rank_of_name(
    row: &mut Collection,
    scratch: &mut Scratch,
    name: &[u8],
    is_above: bool,
) -> Result<u64> {
    let Range { start: mut low, end: mut high } = elements(row, SORTED_SET);
    while low < high {
        let middle = low.midpoint(high);
        let order = scratch.at(row, middle, |item, key| {
            key.truncate(0);
            key.push(&item.key_start()[..item::prefix_len(item)])?;
            key.push(name)?;
            Ok(item.compare_key(key.as_slice())?)
        })?;
        if order.is_some_and(|order| order.is_lt() || (is_above && order.is_eq())) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    Ok(low)
}

/// Gives a member a score, after [`Scratch::reserve_name`].
pub(crate) fn set(row: &mut Editor, scratch: &mut Scratch, name: &[u8], score: f64) -> Result {
    let place = Dictionary::OF_SCORES.place(row, scratch, name)?;
    if let Ok(rank) = place {
        remove_scored_twin(row, scratch, rank, name)?;
    }
    let (hashed, scored) =
        (item::hashed_prefix(item::hash(name)), item::scored_prefix(item::ordinal(score)));
    scratch.put(row, place, [&hashed, name, &scored[1..]])?;
    let place = scratch.seek(row, &scored, name)?;
    scratch.put(row, place, [&scored, name, b""])
}

/// Removes the second item of the member whose first has the rank `hashed`.
pub(super) fn remove_scored_twin(
    row: &mut Editor,
    scratch: &mut Scratch,
    hashed: u64,
    name: &[u8],
) -> Result {
    let Some(score) = scratch.at(row, hashed, |item, _| Ok(item::score(item)))? else {
        return Ok(());
    };
    let rank = rank(row, scratch, name, score)?;
    scratch.remove(row, rank..rank + 1)
}

/// Removes the members that have these ranks of the second half.
pub(crate) fn remove_range(row: &mut Editor, scratch: &mut Scratch, ranks: Range<u64>) -> Result {
    if ranks == elements(row, SORTED_SET) {
        return scratch.remove(row, 0..u64::MAX);
    }
    let (count, mut longest) = (ranks.end - ranks.start, SCORED_LEN);
    scratch.visit(row, ranks.clone(), Direction::Forward, |item| {
        longest = longest.max(item.key_len());
        Ok(())
    })?;
    scratch.reserve_name(longest - SCORED_LEN)?;
    // Each removal from the first half moves the next member to the start of `ranks`.
    for _ in 0..count {
        scratch.at(row, ranks.start, |item, buffer| {
            buffer.truncate(0);
            item::append_key(item, SCORED_LEN - HASHED_LEN, buffer)
        })?;
        let (prefix, name) = scratch.buffer.as_mut_slice().split_at_mut(HASHED_LEN);
        prefix.copy_from_slice(&item::hashed_prefix(item::hash(name)));
        if let Ok(rank) = row.seek(scratch.buffer.as_slice())? {
            scratch.remove(row, rank..rank + 1)?;
        }
    }
    scratch.remove(row, ranks.start - count..ranks.start)
}
