//! Commands on keys of any type, and on whole databases.

use std::collections::BTreeSet;

use sealkv_store_core::{Key, Keyspace, Kind, Value, Write};

use super::call::{BYTES_PER_WORK, Lookup, is, read_whole};
use super::notify::Events;
use super::{Call, Failure, Outcome, collection};
use crate::budget::Lease;
use crate::collections::{HASH, LIST, SET, SORTED_SET, STREAM};

const SAME_OBJECT: Failure = Failure::new("ERR source and destination objects are the same");
pub(super) const NO_SUCH_KEY: Failure = Failure::new("ERR no such key");

pub(super) fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::STRING | Kind::LABELLED => "string",
        LIST => "list",
        SET => "set",
        SORTED_SET => "zset",
        HASH => "hash",
        STREAM => "stream",
        _ => "unknown",
    }
}

/// Returns whether the key existed.
pub(super) fn remove(call: &mut Call, key: &Key<'_>) -> Result<bool, Failure> {
    let existed = call.store.remove(key)?;
    if existed {
        call.notify(Events::GENERIC, "del", key);
    }
    Ok(existed)
}

pub(super) fn del(call: &mut Call) -> Outcome {
    let removed = match call.keys {
        [key] => remove(call, key)?.into(),
        _ if call.shared.hub.channels.wants(Events::GENERIC) => remove_and_notify(call)?,
        _ => call.apply(call.every_key(1).map(|key| key.map(Write::Remove)))?,
    };
    call.reply_count(removed)
}

/// Removes all keys or none, and announces once each that existed.
fn remove_and_notify(call: &mut Call) -> Result<usize, Failure> {
    let _lease = Lease::fixed(&call.shared.budget, call.arguments.len() * 4 * size_of::<&[u8]>())?;
    let mut present = BTreeSet::new();
    for key in call.every_key(1) {
        let key = key?;
        present.extend(call.exists(&key, Lookup::Quiet)?.then_some(key.bytes()));
    }
    let removed = call.apply(call.every_key(1).map(|key| key.map(Write::Remove)))?;
    for key in call.every_key(1).flatten().filter(|key| present.remove(key.bytes())) {
        call.notify(Events::GENERIC, "del", &key);
    }
    Ok(removed)
}

pub(super) fn exists(call: &mut Call) -> Outcome {
    count_present(call, |call, key| call.exists(key, Lookup::Inspect))
}

/// It counts as a use even under `CLIENT NO-TOUCH`.
pub(super) fn touch(call: &mut Call) -> Outcome {
    let no_touch = std::mem::take(&mut call.session.no_touch);
    let outcome = count_present(call, |call, key| call.exists(key, Lookup::Read));
    call.session.no_touch = no_touch;
    outcome
}

fn count_present(
    call: &mut Call,
    is_present: impl Fn(&mut Call, &Key<'_>) -> Result<bool, Failure>,
) -> Outcome {
    let mut count = 0;
    call.for_each_key(1, |call, key| is_present(call, key).map(|yes| count += usize::from(yes)))?;
    call.reply_count(count)
}

pub(super) fn kind(call: &mut Call) -> Outcome {
    let kind = call.find(&call.keys[0], Lookup::Inspect, |found, _| Ok(found.kind()))?;
    call.reply.simple(kind.map_or("none", kind_name));
    Ok(())
}

pub(super) fn rename(call: &mut Call) -> Outcome {
    rename_if(call, true)?;
    call.reply_ok()
}

pub(super) fn renamenx(call: &mut Call) -> Outcome {
    let renamed = rename_if(call, false)?;
    call.reply_count(renamed.into())
}

fn rename_if(call: &mut Call, replace: bool) -> Result<bool, Failure> {
    let (source, target) = (call.keys[0], call.keys[1]);
    if !call.exists(&source, Lookup::Quiet)? {
        return Err(NO_SUCH_KEY);
    }
    let renamed = source.bytes() != target.bytes()
        && transfer(call, target, Transfer { replace, keep_source: false })?;
    if renamed {
        call.notify_new(&target);
        call.notify(Events::GENERIC, "rename_from", &source);
        call.notify(Events::GENERIC, "rename_to", &target);
    }
    Ok(renamed)
}

pub(super) fn copy(call: &mut Call) -> Outcome {
    let (mut keyspace, mut replace) = (call.session.keyspace, false);
    let mut index = 3;
    while let Some(word) = call.arguments.get(index) {
        index += 1;
        if is(word, "replace") {
            replace = true;
        } else if is(word, "db") && index < call.arguments.len() {
            keyspace = call.database(index)?;
            index += 1;
        } else {
            return Err(Failure::SYNTAX);
        }
    }
    transfer_to(call, keyspace, call.arguments[2], Transfer { replace, keep_source: true })
}

pub(super) fn move_key(call: &mut Call) -> Outcome {
    let how = Transfer { replace: false, keep_source: false };
    transfer_to(call, call.database(2)?, call.arguments[1], how)
}

#[derive(Clone, Copy)]
struct Transfer {
    replace: bool,
    keep_source: bool,
}

/// The target's shard is not known before the options are read, so all shards must be locked.
fn transfer_to(call: &mut Call, keyspace: Keyspace, name: &[u8], how: Transfer) -> Outcome {
    if keyspace == call.session.keyspace && name == call.arguments[1] {
        return Err(SAME_OBJECT);
    }
    let target = call.shared.engine.key(keyspace, name)?;
    let done = transfer(call, target, how)?;
    if done {
        call.notify_new(&target);
    }
    if done && how.keep_source {
        call.notify(Events::GENERIC, "copy_to", &target);
    } else if done {
        call.notify(Events::GENERIC, "move_from", &call.keys[0]);
        call.notify(Events::GENERIC, "move_to", &target);
    }
    call.reply_count(done.into())
}

/// Gives `target` the value and expiry of the first key. A seal covers its key, so a string is
/// opened and sealed anew. False if there is no source, or the target is in the way.
fn transfer(call: &mut Call, target: Key<'_>, how: Transfer) -> Result<bool, Failure> {
    if !how.replace && call.exists(&target, Lookup::Quiet)? {
        return Ok(false);
    }
    transfer_from(call, call.keys[0], target, how.keep_source)
}

/// Moves a value with its expiry, in place of any that `to` has. False if there is none.
pub(super) fn relocate(call: &mut Call, from: &Key<'_>, to: &Key<'_>) -> Result<bool, Failure> {
    transfer_from(call, *from, *to, false)
}

/// A name that no key has in these databases, for a value that a command has not finished with. All
/// shards must be locked, so that nobody sees it.
pub(super) fn spare_name(call: &mut Call, keyspaces: &[Keyspace]) -> Result<[u8; 16], Failure> {
    let mut number = u128::from(call.now.uptime);
    loop {
        let (name, mut is_taken) = ((!number).to_be_bytes(), false);
        for &keyspace in keyspaces {
            is_taken |= call.exists(&call.shared.engine.key(keyspace, &name)?, Lookup::Quiet)?;
        }
        if !is_taken {
            return Ok(name);
        }
        (number, call.workspace.work) = (number + (1 << 64), call.workspace.work + 1);
    }
}

/// Only the first key can be kept.
fn transfer_from(
    call: &mut Call,
    source: Key<'_>,
    target: Key<'_>,
    keep_source: bool,
) -> Result<bool, Failure> {
    let buffer = &mut call.workspace.value;
    let Some(mut found) = call.store.peek(&source)? else { return Ok(false) };
    let (kind, expiry) = (found.kind(), found.expiry());
    if kind.is_collection() && keep_source {
        return collection::copy(call, &target, kind).map(|()| true);
    } else if kind.is_collection() {
        return Ok(call.store.rename_collection(&source, &target)?);
    }
    call.workspace.work += 2 * found.len() / BYTES_PER_WORK;
    let label = found.label()?.to_le_bytes();
    let outcome = read_whole(&mut found, buffer).and_then(|()| {
        let kind = if label == [0; 4] { kind } else { Kind::LABELLED };
        if kind == Kind::LABELLED {
            buffer.push(&label)?;
            buffer.as_mut_slice().rotate_right(label.len());
        }
        let value = Value { kind, bytes: buffer.as_slice(), expiry };
        if keep_source {
            call.store.put(&target, value)?;
        } else {
            call.store.apply(&mut [Write::Remove(source), Write::Put(target, value)])?;
        }
        Ok(true)
    });
    buffer.truncate(0);
    buffer.trim_if_large();
    outcome
}

pub(super) fn dbsize(call: &mut Call) -> Outcome {
    let keys = call.store.count(call.session.keyspace)?.keys;
    call.reply_count(keys as usize)
}

pub(super) fn flushdb(call: &mut Call) -> Outcome {
    prepare_flush(call)?;
    call.store.flush(call.session.keyspace)?;
    call.reply_ok()
}

pub(super) fn flushall(call: &mut Call) -> Outcome {
    prepare_flush(call)?;
    crate::scripting::flush_all_but_libraries(call)?;
    call.reply_ok()
}

/// Either mode empties the database before the reply, in Valkey too.
fn prepare_flush(call: &mut Call) -> Outcome {
    match call.arguments {
        [_] => {}
        [_, mode] if is(mode, "sync") || is(mode, "async") => {}
        _ => return Err(Failure::SYNTAX),
    }
    call.workspace.work += 256;
    Ok(())
}
