//! `HSCAN`, `SSCAN` and `ZSCAN`. A cursor is the hash of the next name, which no change moves.

use sealkv_resp::Decimal;
use sealkv_store_core::{Direction, Kind};

use super::call::is;
use super::scan::{NO_SCORES, NO_VALUES, STEPS_PER_WORK, parse_count, parse_cursor};
use super::{Call, Failure, Outcome};
use crate::collections::{Dictionary, HASH, SET, SORTED_SET, item, sorted};
use crate::double;
use crate::glob::Glob;

/// As in Valkey, a sorted set of up to this many members is listed at once and by score.
const MAX_AT_ONCE: u64 = 128;

struct Options<'a> {
    glob: Glob<'a>,
    count: usize,
    in_pairs: bool,
}

fn options<'c>(call: &Call<'c, '_>, kind: Kind) -> Result<Options<'c>, Failure> {
    let mut options = Options { glob: Glob::new(b"*"), count: 10, in_pairs: kind != SET };
    let mut index = 3;
    loop {
        match call.arguments[index..] {
            [] => return Ok(options),
            [option, pattern, ..] if is(option, "match") => {
                (options.glob, index) = (Glob::new(pattern), index + 1);
            }
            [option, _, ..] if is(option, "count") => {
                (options.count, index) = (parse_count(call, index + 1)?, index + 1);
            }
            [option, ..] if is(option, "novalues") && kind != HASH => return Err(NO_VALUES),
            [option, ..] if is(option, "noscores") && kind != SORTED_SET => return Err(NO_SCORES),
            [option, ..] if is(option, "novalues") || is(option, "noscores") => {
                options.in_pairs = false
            }
            _ => return Err(Failure::SYNTAX),
        }
        index += 1;
    }
}

pub(super) fn scan(call: &mut Call, kind: Kind) -> Outcome {
    let (cursor, options) = (parse_cursor(call.arguments[2])?, options(call, kind));
    let (mut written, mut next) = (0, 0);
    call.read_first(kind, |row, scratch, reply| {
        let Options { mut glob, count, in_pairs } = options?;
        let mut ranks = sorted::elements(row, kind);
        let len = ranks.end - ranks.start;
        if Dictionary::open(row, scratch, kind)?.is_hashed
            && (kind != SORTED_SET || len > MAX_AT_ONCE)
        {
            let Ok(hash) = u32::try_from(cursor) else { return Ok(()) };
            let (Ok(first) | Err(first)) = scratch.seek(row, &item::hashed_prefix(hash), b"")?;
            ranks = first..len;
        }
        let (mut seen, mut last_hash) = (0, None);
        scratch.visit_while(row, ranks, Direction::Forward, |item, buffer| {
            // Names with one hash are never parted.
            if let Some(hash) = item::stored_hash(item)
                && last_hash.replace(hash) != Some(hash)
                && seen >= count
            {
                next = u64::from(hash);
                return Ok(false);
            }
            seen += 1;
            if glob.matches(item::name(item, buffer)?)? {
                item::write_name(reply, item)?;
                match (in_pairs, kind) {
                    (false, _) => {}
                    (true, HASH) => item::write_value(reply, item)?,
                    (true, _) => {
                        reply.bulk(double::print(item::score(item), &mut double::Text::default()))
                    }
                }
                written += 1 + usize::from(in_pairs);
            }
            Ok(true)
        })?;
        *scratch.work += glob.steps() / STEPS_PER_WORK;
        Ok(())
    })?;
    let elements_len = call.reply.sink.len();
    call.reply.array(2);
    call.reply.bulk(Decimal::from(next).as_bytes());
    call.reply.array(written);
    call.reply.sink.move_to_front(elements_len);
    Ok(())
}
