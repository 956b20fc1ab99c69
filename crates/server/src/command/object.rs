//! `OBJECT` and `MEMORY`: how values are kept, as far as that has a meaning here.

use sealkv_resp::parse_integer;
use sealkv_store_core::{Collection, Direction, Growth, Item, Kind};

use super::call::{Lookup, is};
use super::collection::count;
use super::{Call, Failure, Outcome};
use crate::collections::{Dictionary, HASH, LIST, SET, SORTED_SET, Scratch, item, sorted};

// Valkey's default limits for its compact encodings.
const MAX_EMBEDDED_LEN: usize = 113;
const MAX_LIST_BYTES: usize = 8192;
const MAX_SORTED_MEMBERS: usize = 128;
const MAX_SORTED_LEN: usize = 64;

/// `MEMORY USAGE` looks at no fewer items than this, since one collection has several sorts of them.
const MIN_SAMPLES: u64 = 64;

/// Whether `holds` is true of all elements. It stops at the first of which it is not.
fn all_elements(
    row: &mut Collection,
    scratch: &mut Scratch,
    kind: Kind,
    mut holds: impl FnMut(&[u8], &Item) -> bool,
) -> Result<bool, Failure> {
    let mut all = true;
    scratch.visit_while(row, sorted::elements(row, kind), Direction::Forward, |item, _| {
        all = holds(&item.key_start()[item::prefix_len(item)..], item);
        Ok(all)
    })?;
    Ok(all)
}

fn collection_encoding(
    row: &mut Collection,
    scratch: &mut Scratch,
    kind: Kind,
) -> Result<&'static str, Failure> {
    let mut bytes = 7;
    let mut fits_list = |_: &[u8], item: &Item| {
        bytes += item.value_len() + 2;
        bytes <= MAX_LIST_BYTES
    };
    let is_few = count(&sorted::elements(row, kind)) <= MAX_SORTED_MEMBERS;
    Ok(match kind {
        LIST if !all_elements(row, scratch, kind, &mut fits_list)? => "quicklist",
        HASH | SET if Dictionary::open(row, scratch, kind)?.is_hashed => "hashtable",
        SET if all_elements(row, scratch, kind, |name, _| parse_integer(name).is_some())? => {
            "intset"
        }
        SORTED_SET
            if !is_few
                || !all_elements(row, scratch, kind, |name, _| name.len() <= MAX_SORTED_LEN)? =>
        {
            "skiplist"
        }
        LIST | HASH | SET | SORTED_SET => "listpack",
        _ => "stream",
    })
}

/// Runs `describe` on the kind and length of the first key, or answers null if that is absent.
fn inspect(call: &mut Call, describe: impl FnOnce(&mut Call, Kind, usize) -> Outcome) -> Outcome {
    let found = call.find(&call.keys[0], Lookup::Inspect, |it, _| Ok((it.kind(), it.len())))?;
    match found {
        Some((kind, len)) => return describe(call, kind, len),
        None => call.reply.null(),
    }
    Ok(())
}

/// Names the encoding that Valkey would choose for the value as it is now.
pub(super) fn encoding(call: &mut Call) -> Outcome {
    inspect(call, |call, kind, len| {
        let key = &call.keys[0];
        let name = if kind.is_collection() {
            call.read(key, kind, Lookup::Quiet, |row, scratch, _| {
                collection_encoding(row, scratch, kind)
            })?
        } else {
            call.find(key, Lookup::Quiet, |found, _| {
                Ok(match found.inline().and_then(parse_integer) {
                    Some(_) => "int",
                    None if key.bytes().len() + len <= MAX_EMBEDDED_LEN => "embstr",
                    None => "raw",
                })
            })?
        };
        call.reply.bulk(name.unwrap_or_default());
        Ok(())
    })
}

/// No two keys share a value.
pub(super) fn refcount(call: &mut Call) -> Outcome {
    inspect(call, |call, _, _| call.reply_count(1))
}

/// Keeping the time of each read would cost every `GET` a write to the arena.
pub(super) fn idletime(call: &mut Call) -> Outcome {
    inspect(call, |_, _, _| {
        Err(Failure::new(
            "ERR idle time not tracked: sealkv does not record when a key was last used",
        ))
    })
}

pub(super) fn freq(call: &mut Call) -> Outcome {
    inspect(call, |call, _, _| {
        let frequency = call.store.frequency(&call.keys[0])?.ok_or(Failure::new(
            "ERR An LFU maxmemory policy is not selected, access frequency not tracked. Please note that when switching between policies at runtime LRU and LFU data will take some time to adjust.",
        ))?;
        call.reply_count(frequency.into())
    })
}

/// The bytes of all keys and values in a row, from evenly spaced samples.
fn weigh(row: &mut Collection, scratch: &mut Scratch, samples: u64) -> Result<Growth, Failure> {
    let (items, mut bytes, mut seen) = (row.len(), 0, 0);
    let mut add = |item: &mut Item| {
        (bytes, seen) = (bytes + (item.key_len() + item.value_len()) as u128, seen + 1);
        Ok(())
    };
    if items / 2 <= samples {
        scratch.visit(row, 0..items, Direction::Forward, add)?;
    } else {
        for sample in 0..samples {
            let rank =
                (u128::from(items) * u128::from(2 * sample + 1) / u128::from(2 * samples)) as u64;
            scratch.visit(row, rank..rank + 1, Direction::Forward, &mut add)?;
        }
    }
    Ok(Growth { items: items as usize, bytes: (bytes * u128::from(items) / seen.max(1)) as usize })
}

pub(super) fn usage(call: &mut Call) -> Outcome {
    let mut samples = MIN_SAMPLES;
    for index in (3..call.arguments.len()).step_by(2) {
        samples = match call.arguments[index..] {
            [option, _, ..] if is(option, "samples") => match call.integer(index + 1)? {
                ..0 => return Err(Failure::SYNTAX),
                0 => u64::MAX,
                wanted => MIN_SAMPLES.max(wanted as u64),
            },
            _ => return Err(Failure::SYNTAX),
        };
    }
    inspect(call, |call, kind, len| {
        let (key, mut size) = (&call.keys[0], Some(Growth { items: 0, bytes: len }));
        if kind.is_collection() {
            size = call
                .read(key, kind, Lookup::Quiet, |row, scratch, _| weigh(row, scratch, samples))?;
        }
        call.reply_count(size.unwrap_or_default().cost(key) as usize)
    })
}

pub(super) fn stats(call: &mut Call) -> Outcome {
    let stats = call.store.stats();
    let figures = [
        ("total.allocated", stats.arena_used),
        ("keys.count", stats.keys),
        ("keys.bytes-per-key", stats.arena_used.checked_div(stats.keys).unwrap_or(0)),
        ("allocator.allocated", stats.arena_used),
        ("allocator.active", stats.arena_size),
        ("allocator-fragmentation.bytes", stats.arena_size.saturating_sub(stats.arena_used)),
        ("clients.normal", call.shared.budget.used() as u64),
        ("trusted.allocated", stats.trusted_memory_used),
    ];
    call.reply.map(figures.len());
    for (name, figure) in figures {
        call.reply.bulk(name);
        call.reply.integer(figure as i64);
    }
    Ok(())
}

pub(super) fn doctor(call: &mut Call) -> Outcome {
    let stats = call.store.stats();
    call.reply.verbatim(format!(
        "The arena has {} bytes, of which {} are in use. The engine holds {} of its {} bytes of \
         trusted memory. {} keys have been evicted.\n",
        stats.arena_size,
        stats.arena_used,
        stats.trusted_memory_used,
        stats.trusted_memory_budget,
        stats.evicted_keys,
    ));
    Ok(())
}

/// The arena is compacted as keys go, so only this worker's spare buffer is left to give back.
pub(super) fn purge(call: &mut Call) -> Outcome {
    call.workspace.trim();
    call.reply_ok()
}
