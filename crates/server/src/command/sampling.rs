//! Elements picked at random. Each is as likely as any other, since it is a rank that is picked.

use std::collections::BTreeSet;
use std::ops::Range;

use fastrand::Rng;
use sealkv_resp::Protocol;
use sealkv_store_core::{Direction, Growth, Item, Kind};

use super::call::is;
use super::collection::{NOT_POSITIVE, count, write_score};
use super::{Call, Failure, Outcome};
use crate::budget::Lease;
use crate::collections::{HASH, SET, Scratch, item, sorted};

/// The most picks that may repeat. Nothing else bounds their time.
const MAX_REPEATING: u64 = 1 << 20;

/// What a rank takes in a `BTreeSet`, at most.
const BYTES_PER_PICK: usize = 32;

fn generator(call: &Call) -> Result<Rng, Failure> {
    let mut seed = [0; 8];
    call.shared.platform.fill_random(&mut seed)?;
    Ok(Rng::with_seed(u64::from_le_bytes(seed)))
}

/// Picks fewer distinct ranks than there are, by Floyd's algorithm.
fn distinct(
    rng: &mut Rng,
    scratch: &Scratch,
    ranks: Range<u64>,
    wanted: u64,
) -> Result<(BTreeSet<u64>, Lease), Failure> {
    let lease = Lease::fixed(scratch.budget, wanted as usize * BYTES_PER_PICK)?;
    let mut picks = BTreeSet::new();
    for top in ranks.end - wanted..ranks.end {
        if !picks.insert(rng.u64(ranks.start..=top)) {
            picks.insert(top);
        }
    }
    Ok((picks, lease))
}

/// `HRANDFIELD`, `SRANDMEMBER` and `ZRANDMEMBER`.
pub(super) fn sample(call: &mut Call, kind: Kind) -> Outcome {
    if kind == SET && call.arguments.len() > 3 {
        return Err(Failure::SYNTAX);
    }
    let asked = (call.arguments.len() > 2).then(|| call.signed_count(2)).transpose()?;
    let (wanted, may_repeat) = asked.map_or((1, true), |it| (it.unsigned_abs(), it < 0));
    let in_pairs = match call.arguments {
        [_, _] | [_, _, _] => false,
        [_, _, _, option] if is(option, if kind == HASH { "withvalues" } else { "withscores" }) => {
            true
        }
        _ => return Err(Failure::SYNTAX),
    };
    if in_pairs && wanted > i64::MAX as u64 / 2 {
        return Err(Failure::new("ERR value is out of range"));
    }
    let mut rng = generator(call)?;
    let found = call.read_first(kind, |row, scratch, reply| {
        if may_repeat && wanted > MAX_REPEATING {
            return Err(Failure::because(format!(
                "a negative count is limited to -{MAX_REPEATING}"
            )));
        }
        let ranks = sorted::elements(row, kind);
        let len = if may_repeat { wanted as usize } else { count(&ranks).min(wanted as usize) };
        let is_nested = in_pairs && reply.protocol == Protocol::Resp3;
        if asked.is_some() {
            reply.array(if in_pairs && !is_nested { 2 * len } else { len });
        }
        let mut write = |item: &mut Item| {
            if is_nested {
                reply.array(2);
            }
            item::write_name(reply, item)?;
            match (in_pairs, kind) {
                (false, _) => {}
                (true, HASH) => item::write_value(reply, item)?,
                (true, _) => write_score(reply, item::score(item)),
            }
            Ok(())
        };
        if !may_repeat && len == count(&ranks) {
            return scratch.visit(row, ranks, Direction::Forward, write);
        }
        let picks = (!may_repeat)
            .then(|| distinct(&mut rng, scratch, ranks.clone(), wanted))
            .transpose()?;
        let mut write_at = |rank| scratch.at(row, rank, |item, _| write(item)).map(drop);
        match picks {
            Some((picks, _lease)) => picks.into_iter().try_for_each(write_at),
            None => (0..wanted).try_for_each(|_| write_at(rng.u64(ranks.clone()))),
        }
    })?;
    match (found, asked) {
        (Some(()), _) => {}
        (None, Some(_)) => call.reply.array(0),
        (None, None) => call.reply.null(),
    }
    Ok(())
}

pub(super) fn spop(call: &mut Call) -> Outcome {
    let asked = match call.arguments.len() {
        2 => None,
        3 => Some(call.at_least(0, 2, NOT_POSITIVE)?),
        _ => return Err(Failure::SYNTAX),
    };
    let mut rng = generator(call)?;
    call.edit(&call.keys[0], (SET, "spop"), Growth::NONE, |row, scratch, reply| {
        let (len, wanted) = (row.len(), asked.unwrap_or(1).min(row.len()));
        match asked {
            Some(_) => reply.set(wanted as usize),
            None if len == 0 => reply.null(),
            None => {}
        }
        if wanted == len {
            scratch.visit(row, 0..len, Direction::Forward, |item| item::write_name(reply, item))?;
            return scratch.remove(row, 0..len);
        }
        let (picks, _lease) = distinct(&mut rng, scratch, 0..len, wanted)?;
        for &rank in &picks {
            scratch.at(row, rank, |item, _| item::write_name(reply, item))?;
        }
        picks.iter().rev().try_for_each(|&rank| scratch.remove(row, rank..rank + 1))
    })
}
