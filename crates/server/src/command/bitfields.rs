//! `BITFIELD`. Its operations run on a copy of just the bytes that they name, and what has changed is
//! written back at the end.

use std::ops::Range;

use sealkv_resp::parse_integer;

use super::bitmaps::parse_offset;
use super::call::{BYTES_PER_WORK, Lookup, is, require_string};
use super::notify::Events;
use super::{Call, Failure, Outcome};
use crate::budget::Lease;

/// A field of 64 bits can lie across this many bytes.
const MAX_FIELD_BYTES: usize = 9;

/// Reading and sealing a chunk is as much work as this many small commands.
const RUN_WORK: usize = 16;

#[derive(Clone, Copy)]
struct Field {
    offset: usize,
    width: usize,
    is_signed: bool,
}

impl Field {
    fn parse(kind: &[u8], offset: &[u8]) -> Result<Self, Failure> {
        let (is_signed, width) = match (kind.first(), kind.get(1..).and_then(parse_integer)) {
            (Some(b'i'), Some(width @ 1..=64)) => (true, width as usize),
            (Some(b'u'), Some(width @ 1..=63)) => (false, width as usize),
            _ => {
                return Err(Failure::new(
                    "ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.",
                ));
            }
        };
        let offset = match offset.strip_prefix(b"#") {
            Some(index) => parse_offset(index, width)?,
            None => parse_offset(offset, 1)?,
        };
        Ok(Self { offset, width, is_signed })
    }

    fn bytes(self) -> Range<usize> {
        self.offset / 8..(self.offset + self.width).div_ceil(8)
    }

    /// How many bits of its last byte follow it.
    fn shift(self) -> usize {
        self.bytes().end * 8 - self.offset - self.width
    }

    fn least(self) -> i128 {
        if self.is_signed { -1 << (self.width - 1) } else { 0 }
    }

    fn mask(self) -> i128 {
        (1 << self.width) - 1
    }

    fn wrap(self, number: i128) -> i128 {
        ((number - self.least()) & self.mask()) + self.least()
    }

    fn fit(self, number: i128, overflow: Overflow) -> Option<i128> {
        match overflow {
            Overflow::Wrap => Some(self.wrap(number)),
            Overflow::Saturate => Some(number.clamp(self.least(), self.least() + self.mask())),
            Overflow::Fail => (self.wrap(number) == number).then_some(number),
        }
    }
}

#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

#[derive(Clone, Copy)]
enum Action {
    Get,
    Set(i64, Overflow),
    Add(i64, Overflow),
}

fn parse(call: &Call) -> Result<Vec<(Field, Action)>, Failure> {
    let mut operations = Vec::with_capacity(call.arguments.len() / 3);
    let (mut index, mut overflow) = (2, Overflow::Wrap);
    loop {
        index += match call.arguments[index..] {
            [] => return Ok(operations),
            [name, kind, offset, ..] if is(name, "get") => {
                operations.push((Field::parse(kind, offset)?, Action::Get));
                3
            }
            [name, kind, offset, _, ..] if is(name, "set") || is(name, "incrby") => {
                let action = if is(name, "set") { Action::Set } else { Action::Add };
                let field = Field::parse(kind, offset)?;
                operations.push((field, action(call.integer(index + 3)?, overflow)));
                4
            }
            [name, how, ..] if is(name, "overflow") => {
                overflow = match how {
                    _ if is(how, "wrap") => Overflow::Wrap,
                    _ if is(how, "sat") => Overflow::Saturate,
                    _ if is(how, "fail") => Overflow::Fail,
                    _ => return Err(Failure::new("ERR Invalid OVERFLOW type specified")),
                };
                2
            }
            _ => return Err(Failure::SYNTAX),
        };
    }
}

/// Whether a request has nothing that could be a write, for the ACL.
pub(super) fn only_reads(arguments: &[&[u8]]) -> bool {
    !arguments[2..].iter().any(|word| is(word, "set") || is(word, "incrby"))
}

/// Runs one operation on its field's bytes. Returns its answer, unless it overflows and must not.
fn operate(field: Field, action: Action, bytes: &mut [u8]) -> Option<i128> {
    let whole = bytes.iter().fold(0, |whole, &byte| whole << 8 | i128::from(byte));
    let before = field.wrap(whole >> field.shift());
    let after = match action {
        Action::Get => before,
        Action::Set(number, overflow) if field.is_signed => field.fit(number.into(), overflow)?,
        Action::Set(number, overflow) => field.fit((number as u64).into(), overflow)?,
        Action::Add(number, overflow) => field.fit(before + i128::from(number), overflow)?,
    };
    let whole = whole ^ ((before ^ after) & field.mask()) << field.shift();
    bytes.copy_from_slice(&whole.to_be_bytes()[size_of::<i128>() - bytes.len()..]);
    Some(if matches!(action, Action::Set(..)) { before } else { after })
}

/// Each run of neighbours among `offsets`: its first offset, and its place in the list.
fn runs(offsets: &[usize]) -> impl Iterator<Item = (usize, Range<usize>)> + Clone {
    offsets.chunk_by(|a, b| a + 1 == *b).scan(0, |end, run| {
        *end += run.len();
        Some((run[0], *end - run.len()..*end))
    })
}

pub(super) fn bitfield(call: &mut Call, may_write: bool) -> Outcome {
    let each = size_of::<(Field, Action)>() + MAX_FIELD_BYTES * (size_of::<usize>() + 2);
    let _lease = Lease::fixed(&call.shared.budget, call.arguments.len() / 3 * each)?;
    let (key, operations) = (&call.keys[0], parse(call)?);
    let writes = operations.iter().filter(|(_, action)| !matches!(action, Action::Get));
    let needed_len = writes.map(|(field, _)| field.bytes().end).max().unwrap_or(0);
    if needed_len > 0 && !may_write {
        return Err(Failure::new("ERR BITFIELD_RO only supports the GET subcommand"));
    }
    let mut offsets = Vec::with_capacity(operations.len() * MAX_FIELD_BYTES);
    offsets.extend(operations.iter().flat_map(|(field, _)| field.bytes()));
    offsets.sort_unstable();
    offsets.dedup();
    let mut stored = vec![0; offsets.len()];
    let lookup = if needed_len > 0 { Lookup::Quiet } else { Lookup::Read };
    let len = call.find(key, lookup, |mut found, _| {
        require_string(&found)?;
        for (offset, Range { start: mut at, end }) in runs(&offsets) {
            found.read(offset..offset + end - at, &mut |piece| {
                stored[at..][..piece.len()].copy_from_slice(piece);
                at += piece.len();
            })?;
        }
        Ok(found.len())
    })?;
    let gap = needed_len.saturating_sub(len.unwrap_or(0));
    call.workspace.work += RUN_WORK * runs(&offsets).count() + gap / BYTES_PER_WORK;

    let (mut bytes, mut has_changed) = (stored.clone(), false);
    call.reply.array(operations.len());
    for (field, action) in operations {
        let at = offsets.partition_point(|&offset| offset < field.bytes().start);
        let place = at..at + field.bytes().len();
        let answer = operate(field, action, &mut bytes[place.clone()]);
        let has_written = answer.is_some() && !matches!(action, Action::Get);
        has_changed |= has_written && (gap > 0 || bytes[place.clone()] != stored[place]);
        match answer {
            Some(number) => call.reply.integer(number as i64),
            None => call.reply.null(),
        }
    }
    call.reply.sink.check()?;
    // The string grows to the last field that is written, even if that stays zero.
    let kept = offsets.partition_point(|&offset| offset < needed_len);
    let pieces = runs(&offsets[..kept]).filter(|(_, place)| {
        bytes[place.clone()] != stored[place.clone()] || (gap > 0 && place.end == kept)
    });
    if has_changed || gap > 0 {
        call.store.write_pieces(key, pieces.map(|(offset, place)| (offset, &bytes[place])))?;
    }
    if has_changed {
        call.notify(Events::STRING, "setbit", key);
    }
    Ok(())
}
