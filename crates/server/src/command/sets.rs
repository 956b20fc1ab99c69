//! Sets. Their unions, intersections and differences are in [`super::algebra`].

use sealkv_store_core::{Direction, Growth, Key};

use super::call::Lookup;
use super::notify::Events;
use super::{Call, Failure, Outcome};
use crate::collections::{Dictionary, SET, item};

fn add(
    call: &mut Call,
    key: &Key<'_>,
    event: &'static str,
    members: &[&[u8]],
) -> Result<usize, Failure> {
    let pairs = members.iter().map(|&member| (member, &b""[..]));
    call.edit(key, (SET, event), Dictionary::growth(pairs.clone()), |row, scratch, _| {
        Dictionary::insert_all(row, scratch, SET, pairs)
    })
}

pub(super) fn sadd(call: &mut Call) -> Outcome {
    let added = add(call, &call.keys[0], "sadd", &call.arguments[2..])?;
    call.reply_count(added)
}

pub(super) fn sismember(call: &mut Call) -> Outcome {
    let names = &call.arguments[2..];
    let found = call.read_first(SET, |row, scratch, reply| {
        let members = Dictionary::open(row, scratch, SET)?;
        for name in names {
            reply.integer(members.get(row, scratch, name, |_| Ok(()))?.is_some().into());
        }
        Ok(())
    })?;
    if found.is_none() {
        names.iter().for_each(|_| call.reply.integer(0));
    }
    Ok(())
}

pub(super) fn smismember(call: &mut Call) -> Outcome {
    call.reply.array(call.arguments.len() - 2);
    sismember(call)
}

pub(super) fn smembers(call: &mut Call) -> Outcome {
    let found = call.read_first(SET, |row, scratch, reply| {
        reply.set(row.len() as usize);
        scratch.visit(row, 0..u64::MAX, Direction::Forward, |item| item::write_name(reply, item))
    })?;
    if found.is_none() {
        call.reply.set(0);
    }
    Ok(())
}

/// The member is added first, since only that can be refused.
pub(super) fn smove(call: &mut Call) -> Outcome {
    let (source, target, member) = (&call.keys[0], &call.keys[1], call.arguments[3]);
    let found = call.read(source, SET, Lookup::Quiet, |row, scratch, _| {
        Dictionary::open(row, scratch, SET)?.get(row, scratch, member, |_| Ok(()))
    })?;
    if found.is_some() {
        call.holds(target, SET)?;
    }
    let is_member = found.flatten().is_some();
    if is_member && source.bytes() != target.bytes() {
        let added = add(call, target, "", &[member])?;
        call.edit(source, (SET, "srem"), Growth::NONE, |row, scratch, _| {
            Dictionary::open(row, scratch, SET)?.remove_all(row, scratch, &[member])
        })?;
        if added > 0 {
            call.notify(Events::SET, "sadd", target);
        }
    }
    call.reply_count(is_member.into())
}
