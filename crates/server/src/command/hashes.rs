//! Hashes.

use sealkv_resp::{Decimal, parse_integer};
use sealkv_store_core::{Direction, Item};

use super::call::Lookup;
use super::numbers::{DIGITS_PER_WORK, NOT_A_FLOAT, NOT_FINITE, OVERFLOW};
use super::{Call, Failure, Outcome};
use crate::buffer::Buffer;
use crate::collections::{Dictionary, HASH, item};
use crate::long_double::{LongDouble, MAX_TEXT_LEN};

/// Writes fields, each of which is followed by its value, and counts the new ones.
fn write(call: &mut Call, event: &'static str, words: &[&[u8]]) -> Result<usize, Failure> {
    let pairs = words.as_chunks().0.iter().map(|&[field, value]| (field, value));
    call.edit(&call.keys[0], (HASH, event), Dictionary::growth(pairs.clone()), |row, scratch, _| {
        Dictionary::insert_all(row, scratch, HASH, pairs)
    })
}

fn write_arguments(call: &mut Call, command: &str) -> Result<usize, Failure> {
    if call.arguments.len() % 2 == 1 {
        return Err(Failure::wrong_arity(command));
    }
    write(call, "hset", &call.arguments[2..])
}

/// Reads the item of the field that is the second argument.
fn field<T>(
    call: &mut Call,
    lookup: Lookup,
    read: impl FnMut(&mut Item) -> Result<T, Failure>,
) -> Result<Option<T>, Failure> {
    let name = call.arguments[2];
    let found = call.read(&call.keys[0], HASH, lookup, |row, scratch, _| {
        Dictionary::open(row, scratch, HASH)?.get(row, scratch, name, read)
    })?;
    Ok(found.flatten())
}

pub(super) fn hset(call: &mut Call) -> Outcome {
    let added = write_arguments(call, "hset")?;
    call.reply_count(added)
}

pub(super) fn hmset(call: &mut Call) -> Outcome {
    write_arguments(call, "hmset")?;
    call.reply_ok()
}

pub(super) fn hsetnx(call: &mut Call) -> Outcome {
    let is_new = field(call, Lookup::Quiet, |_| Ok(()))?.is_none();
    if is_new {
        write(call, "hset", &call.arguments[2..])?;
    }
    call.reply_count(is_new.into())
}

pub(super) fn hget(call: &mut Call) -> Outcome {
    let names = &call.arguments[2..];
    let found = call.read_first(HASH, |row, scratch, reply| {
        let fields = Dictionary::open(row, scratch, HASH)?;
        for name in names {
            if fields.get(row, scratch, name, |item| item::write_value(reply, item))?.is_none() {
                reply.null();
            }
        }
        Ok(())
    })?;
    if found.is_none() {
        names.iter().for_each(|_| call.reply.null());
    }
    Ok(())
}

pub(super) fn hmget(call: &mut Call) -> Outcome {
    call.reply.array(call.arguments.len() - 2);
    hget(call)
}

pub(super) fn hexists(call: &mut Call) -> Outcome {
    let exists = field(call, Lookup::Read, |_| Ok(()))?.is_some();
    call.reply_count(exists.into())
}

pub(super) fn hstrlen(call: &mut Call) -> Outcome {
    let len = field(call, Lookup::Read, |item| Ok(item.value_len()))?;
    call.reply_count(len.unwrap_or(0))
}

pub(super) fn hgetall(call: &mut Call) -> Outcome {
    let found = call.read_first(HASH, |row, scratch, reply| {
        reply.map(row.len() as usize);
        scratch.visit(row, 0..u64::MAX, Direction::Forward, |item| {
            item::write_name(reply, item)?;
            item::write_value(reply, item)
        })
    })?;
    if found.is_none() {
        call.reply.map(0);
    }
    Ok(())
}

pub(super) fn hkeys(call: &mut Call) -> Outcome {
    list(call, item::write_name)
}

pub(super) fn hvals(call: &mut Call) -> Outcome {
    list(call, item::write_value)
}

fn list(
    call: &mut Call,
    write: fn(&mut super::collection::Reply, &mut Item) -> Outcome,
) -> Outcome {
    let found = call.read_first(HASH, |row, scratch, reply| {
        reply.array(row.len() as usize);
        scratch.visit(row, 0..u64::MAX, Direction::Forward, |item| write(reply, item))
    })?;
    if found.is_none() {
        call.reply.array(0);
    }
    Ok(())
}

pub(super) fn hincrby(call: &mut Call) -> Outcome {
    let amount = call.integer(3)?;
    let before = field(call, Lookup::Quiet, |item| {
        let number = item.inline_value().and_then(parse_integer);
        number.ok_or(Failure::new("ERR hash value is not an integer"))
    })?;
    let sum = before.unwrap_or(0).checked_add(amount).ok_or(OVERFLOW)?;
    write(call, "hincrby", &[call.arguments[2], Decimal::from(sum).as_bytes()])?;
    call.reply.integer(sum);
    Ok(())
}

pub(super) fn hincrbyfloat(call: &mut Call) -> Outcome {
    const NO_FLOAT_THERE: Failure = Failure::new("ERR hash value is not a float");
    call.workspace.work += call.arguments[3].len().min(MAX_TEXT_LEN) / DIGITS_PER_WORK;
    let amount = LongDouble::parse(call.arguments[3], &mut call.workspace.number_text);
    let amount = amount.ok_or(NOT_A_FLOAT)?;
    amount.checked_add(LongDouble::ZERO).ok_or(Failure::new("ERR value is NaN or Infinity"))?;
    let mut text = Buffer::new(&call.shared.budget);
    let found = field(call, Lookup::Quiet, |item| match item.value_len() {
        ..=MAX_TEXT_LEN => item::append_value(item, &mut text),
        _ => Err(NO_FLOAT_THERE),
    })?;
    let printed = &mut call.workspace.number_text;
    let before =
        found.map_or(Some(LongDouble::ZERO), |()| LongDouble::parse(text.as_slice(), printed));
    let before = before.ok_or(NO_FLOAT_THERE)?;
    call.workspace.work += (text.len() + before.digits() + amount.digits()) / DIGITS_PER_WORK;
    before.checked_add(amount).ok_or(NOT_FINITE)?.print(printed);
    text.truncate(0);
    text.push(printed.as_bytes())?;

    call.reply.bulk(text.as_slice());
    call.reply.sink.check()?;
    write(call, "hincrbyfloat", &[call.arguments[2], text.as_slice()]).map(drop)
}
