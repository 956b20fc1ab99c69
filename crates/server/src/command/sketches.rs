//! The commands on HyperLogLog sketches. `PFCOUNT` never writes, so it caches no count.

use sealkv_store_core::{Key, UnixMillis, Value};

use super::call::{BYTES_PER_WORK, Lookup, require_string};
use super::notify::Events;
use super::{Call, Failure, Outcome};
use crate::budget::Lease;
use crate::hyperloglog::{self, Corrupt, DENSE_LEN, Header, MAX_LEN, REGISTERS, Registers};

/// Up to this many changes to a dense sketch are written and logged one by one.
const MAX_PATCHES: usize = 2;

/// Going through all registers is as much work as this many small commands.
const PASS_WORK: usize = 32;

impl From<Corrupt> for Failure {
    fn from(_: Corrupt) -> Self {
        Self::new("INVALIDOBJ Corrupted HLL object detected")
    }
}

struct Sketch {
    header: Header,
    bytes: Vec<u8>,
    expiry: Option<UnixMillis>,
}

/// Pays for a sketch that is read and one that is written.
fn lease(call: &Call) -> Result<Lease, Failure> {
    Ok(Lease::fixed(&call.shared.budget, MAX_LEN + 1 + DENSE_LEN)?)
}

fn load(call: &mut Call, key: &Key<'_>, lookup: Lookup) -> Result<Option<Sketch>, Failure> {
    let sketch = call.find(key, lookup, |mut found, _| {
        require_string(&found)?;
        // One byte more than can be valid is enough to refuse it.
        let len = found.len().min(MAX_LEN + 1);
        let mut bytes = Vec::with_capacity(len);
        found.read(0..len, &mut |piece| bytes.extend_from_slice(piece))?;
        let header = Header::of(&bytes)
            .ok_or(Failure::new("WRONGTYPE Key is not a valid HyperLogLog string value."))?;
        Ok(Sketch { header, bytes, expiry: found.expiry() })
    })?;
    call.workspace.work += sketch.as_ref().map_or(0, |it| it.bytes.len() / BYTES_PER_WORK);
    Ok(sketch)
}

/// Raises `registers` to those of a sketch.
fn absorb(call: &mut Call, registers: &mut Registers, sketch: Option<&Sketch>) -> Outcome {
    let Some(sketch) = sketch else { return Ok(()) };
    call.workspace.work += PASS_WORK;
    Ok(hyperloglog::merge(registers, &sketch.bytes)?)
}

/// Writes the first key, whose sketch has had this header and expiry.
fn save(
    call: &mut Call,
    before: Option<(Header, Option<UnixMillis>)>,
    registers: &Registers,
    may_be_sparse: bool,
) -> Outcome {
    let (header, expiry) = before.unwrap_or((Header::NEW, None));
    let bytes = hyperloglog::encode(header.stale(), registers, may_be_sparse);
    call.workspace.work += PASS_WORK;
    Ok(call.store.put(&call.keys[0], Value { expiry, ..Value::string(&bytes) })?)
}

/// Returns whether a register rose.
fn add_to_dense(call: &mut Call, mut sketch: Sketch) -> Result<bool, Failure> {
    let places = call.arguments[2..].iter().map(|element| hyperloglog::place(element));
    let mut raised = places.filter_map(|place| hyperloglog::raise_dense(&mut sketch.bytes, place));
    let patches: Vec<_> = raised.by_ref().take(MAX_PATCHES).collect();
    let (key, header) = (&call.keys[0], sketch.header.stale().0);
    if raised.count() > 0 {
        sketch.bytes[..header.len()].copy_from_slice(&header);
        call.store.put(key, Value { expiry: sketch.expiry, ..Value::string(&sketch.bytes) })?;
    } else if !patches.is_empty() {
        let header = sketch.header.cached_count().map(|_| (0, &header[..]));
        let patches = patches.iter().map(|&at| (at, &sketch.bytes[at..at + 3]));
        call.store.write_pieces(key, header.into_iter().chain(patches))?;
    }
    Ok(!patches.is_empty())
}

fn add_to_sparse(call: &mut Call, sketch: Option<Sketch>) -> Result<bool, Failure> {
    let (mut registers, mut has_changed) = ([0; REGISTERS], sketch.is_none());
    absorb(call, &mut registers, sketch.as_ref())?;
    for (index, rank) in call.arguments[2..].iter().map(|element| hyperloglog::place(element)) {
        has_changed |= rank > registers[index];
        registers[index] = rank.max(registers[index]);
    }
    if has_changed {
        save(call, sketch.map(|it| (it.header, it.expiry)), &registers, true)?;
    }
    Ok(has_changed)
}

pub(super) fn pfadd(call: &mut Call) -> Outcome {
    let (_lease, key) = (lease(call)?, &call.keys[0]);
    let has_changed = match load(call, key, Lookup::Quiet)? {
        Some(sketch) if sketch.header.is_dense() => add_to_dense(call, sketch)?,
        sketch => add_to_sparse(call, sketch)?,
    };
    if has_changed {
        call.notify(Events::STRING, "pfadd", key);
    }
    call.reply_count(has_changed.into())
}

pub(super) fn pfcount(call: &mut Call) -> Outcome {
    let (_lease, mut registers, mut cached) = (lease(call)?, [0; REGISTERS], None);
    for key in call.every_key(1) {
        let sketch = load(call, &key?, Lookup::Read)?;
        cached = sketch
            .as_ref()
            .filter(|_| call.keys.len() == 1)
            .and_then(|it| it.header.cached_count());
        absorb(call, &mut registers, sketch.as_ref().filter(|_| cached.is_none()))?;
    }
    call.workspace.work += PASS_WORK;
    call.reply.integer(cached.unwrap_or_else(|| hyperloglog::estimate(&registers)));
    Ok(())
}

pub(super) fn pfmerge(call: &mut Call) -> Outcome {
    let (_lease, mut registers, mut are_sparse, mut before) =
        (lease(call)?, [0; REGISTERS], true, None);
    for (index, key) in call.every_key(1).enumerate() {
        let Some(sketch) = load(call, &key?, Lookup::Read)? else { continue };
        absorb(call, &mut registers, Some(&sketch))?;
        are_sparse &= !sketch.header.is_dense();
        before = before.or((index == 0).then_some((sketch.header, sketch.expiry)));
    }
    save(call, before, &registers, are_sparse)?;
    call.notify(Events::STRING, "pfadd", &call.keys[0]);
    call.reply_ok()
}
