//! Strings as rows of bits, of which the first is the highest of the first byte. A command reads and
//! seals only the chunks that hold its bits.

use std::ops::{Range, RangeInclusive};

use sealkv_resp::parse_integer;
use sealkv_store_core::{Found, MAX_VALUE_LEN, Value};

use super::call::{BYTES_PER_WORK, Lookup, is, require_string};
use super::notify::Events;
use super::{Call, Failure, Outcome};
use crate::buffer::Buffer;

/// `BITPOS` reads this many bytes at a time, so that it can stop early.
const SEARCH_WINDOW: usize = 8 * 1024;

/// The offset of a bit, given as a number of steps of `width`.
pub(super) fn parse_offset(text: &[u8], width: usize) -> Result<usize, Failure> {
    let offset = parse_integer(text).and_then(|it| usize::try_from(it).ok()?.checked_mul(width));
    let offset = offset.filter(|offset| offset / 8 < MAX_VALUE_LEN);
    offset.ok_or(Failure::new("ERR bit offset is not an integer or out of range"))
}

fn mask(offset: usize) -> u8 {
    0x80 >> (offset % 8)
}

/// The byte of the first key that holds this bit, if the string is that long.
fn byte_of(call: &mut Call, offset: usize, lookup: Lookup) -> Result<Option<u8>, Failure> {
    let mut byte = None;
    call.find(&call.keys[0], lookup, |mut found, _| {
        require_string(&found)?;
        Ok(found.read(offset / 8..offset / 8 + 1, &mut |piece| byte = piece.first().copied())?)
    })?;
    Ok(byte)
}

pub(super) fn getbit(call: &mut Call) -> Outcome {
    let offset = parse_offset(call.arguments[2], 1)?;
    let byte = byte_of(call, offset, Lookup::Read)?.unwrap_or(0);
    call.reply_count((byte & mask(offset) != 0).into())
}

pub(super) fn setbit(call: &mut Call) -> Outcome {
    let offset = parse_offset(call.arguments[2], 1)?;
    let bit = match call.arguments[3] {
        b"0" => 0,
        b"1" => mask(offset),
        _ => return Err(Failure::new("ERR bit is not an integer or out of range")),
    };
    let stored = byte_of(call, offset, Lookup::Quiet)?;
    let before = stored.unwrap_or(0);
    let after = before & !mask(offset) | bit;
    if stored != Some(after) {
        // It may have to fill a gap.
        call.workspace.work += if stored.is_some() { 8 } else { offset / 8 / BYTES_PER_WORK };
        call.store.write_at(&call.keys[0], offset / 8, &[after])?;
        call.notify(Events::STRING, "setbit", &call.keys[0]);
    }
    call.reply_count((before & mask(offset) != 0).into())
}

/// The range of `BITCOUNT` or `BITPOS`. A negative index counts from the end.
struct Span {
    first: i64,
    last: Option<i64>,
    /// The bits in one step of an index.
    unit: i64,
}

impl Span {
    fn parse(call: &Call, at: usize) -> Result<Self, Failure> {
        let words = &call.arguments[at..];
        let first = if (1..=3).contains(&words.len()) { call.integer(at)? } else { 0 };
        let unit = match words.get(2..).unwrap_or_default() {
            [] => 8,
            [unit] if is(unit, "byte") => 8,
            [unit] if is(unit, "bit") => 1,
            _ => return Err(Failure::SYNTAX),
        };
        Ok(Self { first, last: words.get(1).map(|_| call.integer(at + 1)).transpose()?, unit })
    }

    /// Its bits in a string of `len` bytes, if it has any.
    fn bits(&self, len: usize) -> Option<RangeInclusive<usize>> {
        let steps = len as i64 * 8 / self.unit;
        let from_start = |index: i64| if index < 0 { (steps + index).max(0) } else { index };
        let (first, last) =
            (from_start(self.first), from_start(self.last.unwrap_or(-1)).min(steps - 1));
        (first <= last)
            .then(|| (first * self.unit) as usize..=((last + 1) * self.unit - 1) as usize)
    }
}

fn bytes_of(bits: &RangeInclusive<usize>) -> Range<usize> {
    bits.start() / 8..bits.end() / 8 + 1
}

fn count_ones(found: &mut Found<'_>, bits: &RangeInclusive<usize>) -> Result<usize, Failure> {
    let (mut ones, mut first, mut last) = (0, None, 0);
    found.read(bytes_of(bits), &mut |piece| {
        let (words, rest) = piece.as_chunks();
        let words = words.iter().map(|word| u64::from_ne_bytes(*word).count_ones());
        ones += words.chain(rest.iter().map(|byte| byte.count_ones())).sum::<u32>();
        (first, last) = (first.or(piece.first().copied()), piece.last().copied().unwrap_or(last));
    })?;
    let before = first.unwrap_or(0) & !(0xff >> (bits.start() % 8));
    let after = last & (mask(*bits.end()) - 1);
    Ok((ones - before.count_ones() - after.count_ones()) as usize)
}

pub(super) fn bitcount(call: &mut Call) -> Outcome {
    let (span, mut read, mut ones) = (Span::parse(call, 2)?, 0, 0);
    let is_reversed = span.last.is_some_and(|last| last < span.first && span.first < 0);
    call.find(&call.keys[0], Lookup::Read, |mut found, _| {
        require_string(&found)?;
        if let Some(bits) = span.bits(found.len()).filter(|_| !is_reversed) {
            (ones, read) = (count_ones(&mut found, &bits)?, bytes_of(&bits).len());
        }
        Ok(())
    })?;
    call.workspace.work += read / BYTES_PER_WORK;
    call.reply_count(ones)
}

/// The first of `bits` that is set in a byte which differs from `skipped`.
fn search(
    found: &mut Found<'_>,
    bits: &RangeInclusive<usize>,
    skipped: u8,
    read: &mut usize,
) -> Result<Option<usize>, Failure> {
    let (mut rest, mut position) = (bytes_of(bits), None);
    while position.is_none() && !rest.is_empty() {
        found.read(rest.start..rest.end.min(rest.start + SEARCH_WINDOW), &mut |piece| {
            let bytes = (rest.start..).zip(piece).filter(|(_, byte)| **byte != skipped);
            let mut candidates = bytes.flat_map(|(index, byte)| {
                (index * 8..index * 8 + 8).filter(move |&bit| (byte ^ skipped) & mask(bit) != 0)
            });
            position = position.or_else(|| candidates.find(|bit| bits.contains(bit)));
            (rest.start, *read) = (rest.start + piece.len(), *read + piece.len());
        })?;
    }
    Ok(position)
}

pub(super) fn bitpos(call: &mut Call) -> Outcome {
    let wants_one = match call.integer(2)? {
        bit @ (0 | 1) => bit == 1,
        _ => return Err(Failure::new("ERR The bit argument must be 1 or 0.")),
    };
    let (span, mut read) = (Span::parse(call, 3)?, 0);
    let found = call.find(&call.keys[0], Lookup::Read, |mut found, _| {
        require_string(&found)?;
        let Some(bits) = span.bits(found.len()) else { return Ok(None) };
        // With no end given, zeros follow the string.
        let beyond = (!wants_one && span.last.is_none()).then_some(bits.end() + 1);
        Ok(search(&mut found, &bits, if wants_one { 0 } else { 0xff }, &mut read)?.or(beyond))
    })?;
    call.workspace.work += read / BYTES_PER_WORK;
    let position = found.unwrap_or((!wants_one).then_some(0));
    call.reply.integer(position.map_or(-1, |position| position as i64));
    Ok(())
}

pub(super) fn bitop(call: &mut Call) -> Outcome {
    fn fold(into: &mut [u8], piece: &[u8], combine: impl Fn(u8, u8) -> u8) {
        into.iter_mut().zip(piece).for_each(|(byte, other)| *byte = combine(*byte, *other));
    }
    let (name, sources) = (call.arguments[1], 3..call.arguments.len());
    let combine: fn(&mut [u8], &[u8]) = match name {
        _ if is(name, "and") => |into, piece| fold(into, piece, |a, b| a & b),
        _ if is(name, "or") => |into, piece| fold(into, piece, |a, b| a | b),
        _ if is(name, "xor") || is(name, "not") => |into, piece| fold(into, piece, |a, b| a ^ b),
        _ => return Err(Failure::SYNTAX),
    };
    if is(name, "not") && sources.len() > 1 {
        return Err(Failure::new("ERR BITOP NOT must be called with a single source key."));
    }
    let (mut shortest, mut longest, mut total) = (usize::MAX, 0, 0);
    for position in sources.clone() {
        let len = call.find(&call.key_at(position)?, Lookup::Read, |found, _| {
            require_string(&found).map(|()| found.len())
        })?;
        (shortest, longest) = (shortest.min(len.unwrap_or(0)), longest.max(len.unwrap_or(0)));
        total += len.unwrap_or(0);
    }
    call.afford((total / BYTES_PER_WORK) as u64)?;
    // Beyond its end a string is zeros, so no more of a conjunction need be read.
    let reach = if is(name, "and") { shortest } else { longest };
    let mut result = Buffer::new(&call.shared.budget);
    result.resize(longest)?;
    if is(name, "and") || is(name, "not") {
        result.as_mut_slice()[..reach].fill(0xff);
    }
    for position in sources {
        let mut at = 0;
        call.find(&call.key_at(position)?, Lookup::Quiet, |mut found, _| {
            Ok(found.read(0..reach, &mut |piece| {
                combine(&mut result.as_mut_slice()[at..], piece);
                at += piece.len();
            })?)
        })?;
        call.workspace.work += at / BYTES_PER_WORK;
    }
    let target = &call.keys[0];
    call.workspace.work += longest / BYTES_PER_WORK;
    if longest > 0 {
        call.store.put(target, Value::string(result.as_slice()))?;
        call.notify(Events::STRING, "set", target);
    } else if call.store.remove(target)? {
        call.notify(Events::GENERIC, "del", target);
    }
    call.reply_count(longest)
}
