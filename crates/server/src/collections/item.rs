//! The keys of items. Each is a prefix and a name: a hash's field, or a member. A list's are empty.

use sealkv_resp::{MAX_HEADER_LEN, Sink, Writer};
use sealkv_store_core::Item;

use super::Result;
use crate::buffer::Buffer;
use crate::connection::ReplySink;

/// The whole prefix in a small hash or set.
pub(super) const LISTED: u8 = 0;
/// Followed by the name's hash.
pub(super) const HASHED: u8 = 1;
/// Followed by a score.
pub(super) const SCORED: u8 = 2;

pub(super) const HASHED_LEN: usize = 5;
pub(super) const SCORED_LEN: usize = 9;

/// FNV-1a. Names are ordered behind their hashes, so collisions slow no search down.
pub(super) fn hash(name: &[u8]) -> u32 {
    name.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

pub(crate) fn hashed_prefix(hash: u32) -> [u8; HASHED_LEN] {
    let [a, b, c, d] = hash.to_be_bytes();
    [HASHED, a, b, c, d]
}

/// An integer that is ordered as the scores are. Both zeros have the same one.
pub(super) fn ordinal(score: f64) -> u64 {
    let bits = (score + 0.0).to_bits();
    if bits >> 63 == 0 { bits | 1 << 63 } else { !bits }
}

pub(super) fn scored_prefix(ordinal: u64) -> [u8; SCORED_LEN] {
    let mut prefix = [SCORED; SCORED_LEN];
    prefix[1..].copy_from_slice(&ordinal.to_be_bytes());
    prefix
}

pub(crate) fn prefix_len(item: &Item) -> usize {
    match item.key_start() {
        [] => 0,
        [HASHED, _, _, _, _, ..] => HASHED_LEN,
        [SCORED, rest @ ..] if rest.len() >= 8 => SCORED_LEN,
        _ => 1,
    }
}

/// The hash in an item's key, if it has one.
pub(crate) fn stored_hash(item: &Item) -> Option<u32> {
    Some(u32::from_be_bytes(*item.key_start().strip_prefix(&[HASHED])?.first_chunk()?))
}

/// The score in either item of a sorted set's member. A plain set's members score 1.
pub(crate) fn score(item: &Item) -> f64 {
    let bytes = item.key_start().strip_prefix(&[SCORED]).or(item.inline_value());
    bytes.and_then(<[u8]>::first_chunk).map_or(1.0, |bytes| {
        let ordinal = u64::from_be_bytes(*bytes);
        f64::from_bits(if ordinal >> 63 == 1 { ordinal ^ 1 << 63 } else { !ordinal })
    })
}

/// An item's name. A long one is read into `buffer`.
pub(crate) fn name<'i: 'n, 'n>(
    item: &mut Item<'i, '_>,
    buffer: &'n mut Buffer,
) -> Result<&'n [u8]> {
    if item.key_len() == item.key_start().len() {
        return Ok(&item.key_start()[prefix_len(item)..]);
    }
    buffer.truncate(0);
    append_key(item, prefix_len(item), buffer)?;
    Ok(buffer.as_slice())
}

fn read_key_from(item: &mut Item, mut skipped: usize, sink: &mut dyn FnMut(&[u8])) -> Result {
    Ok(item.read_key(&mut |piece| {
        let (before, after) = piece.split_at(skipped.min(piece.len()));
        skipped -= before.len();
        sink(after);
    })?)
}

pub(crate) fn append_key(item: &mut Item, skipped: usize, buffer: &mut Buffer) -> Result {
    let mut pushed = Ok(buffer.reserve(item.key_len() - skipped)?);
    read_key_from(item, skipped, &mut |piece| pushed = pushed.and(buffer.push(piece)))?;
    Ok(pushed?)
}

pub(crate) fn append_value(item: &mut Item, buffer: &mut Buffer) -> Result {
    let mut pushed = Ok(buffer.reserve(item.value_len())?);
    item.read_value(&mut |piece| pushed = pushed.and(buffer.push(piece)))?;
    Ok(pushed?)
}

pub(crate) fn has_value(item: &mut Item, wanted: &[u8]) -> Result<bool> {
    if item.value_len() != wanted.len() {
        return Ok(false);
    }
    let mut rest = Some(wanted);
    item.read_value(&mut |piece| rest = rest.and_then(|rest| rest.strip_prefix(piece)))?;
    Ok(rest.is_some())
}

pub(crate) fn write_name(reply: &mut Writer<ReplySink<'_>>, item: &mut Item) -> Result {
    write_key(reply, item, prefix_len(item))
}

/// Writes a key without its first bytes.
pub(crate) fn write_key(
    reply: &mut Writer<ReplySink<'_>>,
    item: &mut Item,
    skipped: usize,
) -> Result {
    write_bulk(reply, item.key_len() - skipped, |sink| read_key_from(item, skipped, sink))
}

pub(crate) fn write_value(reply: &mut Writer<ReplySink<'_>>, item: &mut Item) -> Result {
    write_bulk(reply, item.value_len(), |sink| Ok(item.read_value(sink)?))
}

/// If this succeeds, the budget had room for the whole reply so far.
fn write_bulk(
    reply: &mut Writer<ReplySink<'_>>,
    len: usize,
    read: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result,
) -> Result {
    reply.sink.reserve(MAX_HEADER_LEN + len + 2)?;
    reply.begin_bulk(len);
    read(&mut |piece| reply.sink.put(piece))?;
    reply.end_bulk();
    Ok(reply.sink.check()?)
}
