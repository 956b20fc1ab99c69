//! Streams. A row starts with a header, so that a stream with no entries exists. Its consumer groups
//! follow, and its entries come last, where appending fills whole pages.
//!
//! Every key is a tag and some numbers, perhaps followed by a name. An edit must call
//! [`reserve_keys`] before its first change.

pub(crate) mod entries;
pub(crate) mod groups;
mod id;

use std::ops::{Range, RangeInclusive};

use sealkv_store_core::{Collection, Editor, Growth, Item};

pub(crate) use id::Id;

use super::{Result, Scratch};

#[derive(Clone, Copy)]
enum Tag {
    Header,
    Group,
    Consumer,
    Pending,
    Owned,
    Entry,
}

const MAX_PREFIX: usize = 1 + 4 * 8;

/// About the most that an item takes besides a name or an entry's fields.
const ITEM_LEN: usize = 56;

/// The start of a key.
struct Prefix {
    bytes: [u8; MAX_PREFIX],
    len: usize,
}

impl Prefix {
    fn new(tag: Tag, numbers: &[u64]) -> Self {
        numbers.iter().fold(Self { bytes: [tag as u8; MAX_PREFIX], len: 1 }, |it, n| it.and(*n))
    }

    fn and(mut self, number: u64) -> Self {
        self.bytes[self.len..][..8].copy_from_slice(&number.to_be_bytes());
        Self { len: self.len + 8, ..self }
    }

    fn and_id(self, id: Id) -> Self {
        self.and(id.millis).and(id.sequence)
    }

    fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// How many keys are below this prefix followed by `rest`.
    fn rank(&self, row: &mut Collection, scratch: &mut Scratch, rest: &[u8]) -> Result<u64> {
        let (Ok(rank) | Err(rank)) = scratch.seek(row, self.bytes(), rest)?;
        Ok(rank)
    }

    fn put(&self, row: &mut Editor, scratch: &mut Scratch, name: &[u8], value: &[u8]) -> Result {
        let place = scratch.seek(row, self.bytes(), name)?;
        scratch.put(row, place, [self.bytes(), name, value])
    }

    fn remove(&self, row: &mut Editor, scratch: &mut Scratch, name: &[u8]) -> Result {
        let place = scratch.seek(row, self.bytes(), name)?;
        place.map_or(Ok(()), |rank| scratch.remove(row, rank..rank + 1))
    }

    fn get<T>(
        &self,
        row: &mut Collection,
        scratch: &mut Scratch,
        name: &[u8],
        mut read: impl FnMut(&mut Item) -> Result<T>,
    ) -> Result<Option<T>> {
        let Ok(rank) = scratch.seek(row, self.bytes(), name)? else { return Ok(None) };
        scratch.at(row, rank, |item, _| read(item))
    }
}

/// The ranks of the keys in which one of `ids` follows this tag and these numbers.
fn ranks_of(
    row: &mut Collection,
    scratch: &mut Scratch,
    (tag, numbers): (Tag, &[u64]),
    ids: RangeInclusive<Id>,
) -> Result<Range<u64>> {
    let start = Prefix::new(tag, numbers).and_id(*ids.start()).rank(row, scratch, b"")?;
    // This is above all that may follow an id.
    let end = Prefix::new(tag, numbers).and_id(*ids.end()).rank(row, scratch, &[0xff; 5])?;
    Ok(start..end.max(start))
}

fn numbers<const N: usize>(bytes: &[u8]) -> [u64; N] {
    let (chunks, _) = bytes.as_chunks();
    std::array::from_fn(|index| chunks.get(index).copied().map_or(0, u64::from_be_bytes))
}

fn key_numbers<const N: usize>(item: &Item) -> [u64; N] {
    numbers(item.key_start().get(1..).unwrap_or_default())
}

fn value_numbers<const N: usize>(item: &Item) -> [u64; N] {
    numbers(item.inline_value().unwrap_or_default())
}

/// Makes room for any key, given the length of the longest name of a group or consumer.
pub(crate) fn reserve_keys(scratch: &mut Scratch, longest_name: usize) -> Result {
    scratch.reserve_name(longest_name.max(MAX_PREFIX))
}

/// What this many items add, with this many bytes of names and fields. An entry or a group is one
/// item, and a consumer or a pending entry is two. A consumer's name counts twice.
pub(crate) fn growth(items: usize, bytes: usize) -> Growth {
    Growth { items, bytes: items * ITEM_LEN + bytes }
}

/// What a stream remembers of its past.
#[derive(Clone, Copy, Default)]
pub(crate) struct Metadata {
    pub last_id: Id,
    pub max_deleted_id: Id,
    pub entries_added: u64,
}

struct Header {
    metadata: Metadata,
    /// The number that was last given to a group or a consumer.
    serial: u64,
    block: entries::Block,
}

impl Header {
    /// That of a new stream, if the row is empty.
    fn read(row: &mut Collection, scratch: &mut Scratch) -> Result<Self> {
        let stored = scratch.at(row, 0, |item, _| Ok(value_numbers(item)))?;
        let [a, b, c, d, entries_added, serial, block] = stored.unwrap_or_default();
        let metadata =
            Metadata { last_id: Id::new(a, b), max_deleted_id: Id::new(c, d), entries_added };
        Ok(Self { metadata, serial, block: entries::Block::unpack(block) })
    }

    fn write(&self, row: &mut Editor, scratch: &mut Scratch) -> Result {
        let Metadata { last_id: last, max_deleted_id: deleted, entries_added } = self.metadata;
        let (serial, block) = (self.serial, self.block.pack());
        let value = [
            last.millis,
            last.sequence,
            deleted.millis,
            deleted.sequence,
            entries_added,
            serial,
            block,
        ];
        let value = value.map(u64::to_be_bytes);
        scratch.put(row, Ok(0), [&[Tag::Header as u8], b"", value.as_flattened()])
    }

    fn next_serial(row: &mut Editor, scratch: &mut Scratch) -> Result<u64> {
        let mut header = Self::read(row, scratch)?;
        header.serial += 1;
        header.write(row, scratch).map(|()| header.serial)
    }
}

pub(crate) fn metadata(row: &mut Collection, scratch: &mut Scratch) -> Result<Metadata> {
    Ok(Header::read(row, scratch)?.metadata)
}

/// In an empty row, this makes a stream with no entries.
pub(crate) fn put_metadata(row: &mut Editor, scratch: &mut Scratch, metadata: Metadata) -> Result {
    Header { metadata, ..Header::read(row, scratch)? }.write(row, scratch)
}
