//! A stream's entries. A value is the RESP array of the fields, so a reply is a plain copy of it.

use std::ops::{Range, RangeInclusive};

use sealkv_resp::{MAX_HEADER_LEN, Protocol, Sink, Writer, parse_integer};
use sealkv_store_core::{Collection, Direction, Editor, Item, MAX_VALUE_LEN};

use super::{Header, Id, Prefix, Result, Scratch, Tag, key_numbers, ranks_of};
use crate::buffer::Buffer;
use crate::command::Failure;
use crate::connection::ReplySink;

// Valkey's default limits for a node of a stream.
const BLOCK_ENTRIES: u16 = 100;
const BLOCK_BYTES: usize = 4096;

/// A run of entries, which an approximate trim removes whole or not at all. This is the last one.
#[derive(Clone, Copy)]
pub(super) struct Block {
    number: u32,
    /// What was added to it, removed since or not.
    entries: u16,
    bytes: u16,
}

impl Block {
    pub fn unpack(bits: u64) -> Self {
        Self { number: (bits >> 32) as u32, entries: (bits >> 16) as u16, bytes: bits as u16 }
    }

    pub fn pack(self) -> u64 {
        u64::from(self.number) << 32 | u64::from(self.entries) << 16 | u64::from(self.bytes)
    }
}

fn block_number(item: &Item) -> u32 {
    item.key_start().last_chunk().copied().map_or(0, u32::from_be_bytes)
}

fn block_at(row: &mut Collection, scratch: &mut Scratch, rank: u64) -> Result<Option<u32>> {
    scratch.at(row, rank, |item, _| Ok(block_number(item)))
}

/// An entry's fields and values in turn, as they are stored.
pub(crate) struct Fields<'b> {
    stored: &'b [u8],
    /// About what Valkey would take for them in a node whose entries all have the same fields.
    weight: usize,
}

impl<'b> Fields<'b> {
    /// Encodes `words` in `buffer`, in place of its content.
    pub fn new(
        words: impl Iterator<Item = impl AsRef<[u8]>> + Clone,
        buffer: &'b mut Buffer,
    ) -> Result<Self> {
        let lens = words.clone().map(|word| word.as_ref().len());
        let framed = |len: usize| len + len.max(1).ilog10() as usize + 6;
        let len = MAX_HEADER_LEN + lens.clone().map(framed).sum::<usize>();
        if len > MAX_VALUE_LEN {
            return Err(Failure::new("ERR Elements are too large to be stored"));
        }
        buffer.truncate(0);
        buffer.reserve(len)?;
        let mut writer = Writer { sink: ReplySink::new(buffer), protocol: Protocol::Resp2 };
        writer.array(words.clone().count());
        words.for_each(|word| writer.bulk(word));
        writer.sink.check()?;
        let weight = 8 + lens.skip(1).step_by(2).map(|len| len + 2).sum::<usize>();
        Ok(Self { stored: buffer.as_slice(), weight })
    }

    pub fn stored_len(&self) -> usize {
        self.stored.len()
    }
}

/// The fields and values in turn, given an entry's stored value.
pub(crate) fn words(mut stored: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    fn header(rest: &mut &[u8]) -> Option<usize> {
        let end = rest.iter().position(|&byte| byte == b'\r')?;
        let number = parse_integer(rest.get(1..end)?)?;
        *rest = rest.get(end + 2..)?;
        number.try_into().ok()
    }
    header(&mut stored);
    std::iter::from_fn(move || {
        let len = header(&mut stored)?;
        let (word, rest) = stored.split_at_checked(len)?;
        stored = rest.get(2..)?;
        Some(word)
    })
}

/// The id of the entry that this item is.
pub(crate) fn id(item: &Item) -> Id {
    let [millis, sequence] = key_numbers(item);
    Id::new(millis, sequence)
}

pub(crate) fn id_at(row: &mut Collection, scratch: &mut Scratch, rank: u64) -> Result<Id> {
    Ok(scratch.at(row, rank, |item, _| Ok(id(item)))?.unwrap_or_default())
}

pub(crate) fn all(row: &mut Collection, scratch: &mut Scratch) -> Result<Range<u64>> {
    Ok(Prefix::new(Tag::Entry, &[]).rank(row, scratch, b"")?..row.len())
}

pub(crate) fn between(
    row: &mut Collection,
    scratch: &mut Scratch,
    ids: RangeInclusive<Id>,
) -> Result<Range<u64>> {
    ranks_of(row, scratch, (Tag::Entry, &[]), ids)
}

pub(crate) fn after(row: &mut Collection, scratch: &mut Scratch, id: Id) -> Result<Range<u64>> {
    let Some(first) = id.next() else { return Ok(row.len()..row.len()) };
    Ok(Prefix::new(Tag::Entry, &[]).and_id(first).rank(row, scratch, b"")?..row.len())
}

/// Reads the entry with this id, if there is one.
pub(crate) fn get<T>(
    row: &mut Collection,
    scratch: &mut Scratch,
    wanted: Id,
    mut read: impl FnMut(&mut Item) -> Result<T>,
) -> Result<Option<T>> {
    let rank = Prefix::new(Tag::Entry, &[]).and_id(wanted).rank(row, scratch, b"")?;
    let found =
        scratch.at(row, rank, |item, _| (id(item) == wanted).then(|| read(item)).transpose())?;
    Ok(found.flatten())
}

/// Adds an entry, and notes it in the metadata. Its id must be above those of all others.
pub(crate) fn append(row: &mut Editor, scratch: &mut Scratch, id: Id, fields: &Fields) -> Result {
    let mut header = Header::read(row, scratch)?;
    let Header { metadata, block, .. } = &mut header;
    let last = row.len().saturating_sub(1);
    let is_open = scratch.at(row, last, |item, _| {
        Ok(item.key_start().starts_with(&[Tag::Entry as u8]) && block_number(item) == block.number)
    })?;
    let is_full =
        block.entries >= BLOCK_ENTRIES || usize::from(block.bytes) + fields.weight >= BLOCK_BYTES;
    if is_full || is_open != Some(true) {
        *block = Block { number: block.number.wrapping_add(1), entries: 0, bytes: 0 };
    }
    block.entries += 1;
    block.bytes += fields.weight.min(BLOCK_BYTES) as u16;
    (metadata.last_id, metadata.entries_added) = (id, metadata.entries_added.saturating_add(1));
    let (prefix, number) = (Prefix::new(Tag::Entry, &[]).and_id(id), block.number.to_be_bytes());
    header.write(row, scratch)?;
    scratch.put(row, Err(u64::MAX), [prefix.bytes(), &number, fields.stored])
}

/// The part of `ranks`, which start at the first entry, that is made of whole blocks.
pub(crate) fn whole_blocks(
    row: &mut Collection,
    scratch: &mut Scratch,
    mut ranks: Range<u64>,
) -> Result<Range<u64>> {
    if let Some(kept) = block_at(row, scratch, ranks.end)? {
        scratch.visit_while(row, ranks.clone(), Direction::Backward, |item, _| {
            ranks.end -= u64::from(block_number(item) == kept);
            Ok(block_number(item) == kept)
        })?;
    }
    Ok(ranks)
}

/// How many blocks lie from the first of these entries to the last, emptied ones included.
pub(crate) fn blocks(
    row: &mut Collection,
    scratch: &mut Scratch,
    ranks: Range<u64>,
) -> Result<u64> {
    if ranks.is_empty() {
        return Ok(0);
    }
    let ends = block_at(row, scratch, ranks.start)?.zip(block_at(row, scratch, ranks.end - 1)?);
    Ok(ends.map_or(0, |(first, last)| u64::from(last.wrapping_sub(first)) + 1))
}

/// The most bytes that [`write()`] takes.
pub(crate) fn reply_len(item: &Item) -> usize {
    4 + Id::MAX_REPLY_LEN + item.value_len()
}

/// Writes an entry's id and fields. If this succeeds, the budget had room for the reply so far.
pub(crate) fn write(reply: &mut Writer<ReplySink<'_>>, item: &mut Item) -> Result {
    reply.sink.reserve(reply_len(item))?;
    reply.array(2);
    id(item).write(reply);
    item.read_value(&mut |piece| reply.sink.put(piece))?;
    Ok(reply.sink.check()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_fields_are_read_back_whatever_their_bytes() {
        let stored = b"*4\r\n$0\r\n\r\n$2\r\n\r\n\r\n$1\r\n$\r\n$10\r\n0123456789\r\n";
        assert_eq!(Vec::from_iter(words(stored)), [&b""[..], b"\r\n", b"$", b"0123456789"]);
    }
}
