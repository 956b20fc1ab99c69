//! Consumer groups, their consumers, and the entries that those have not acknowledged.
//!
//! A group or consumer is found by its name, and everything else refers to it by a serial number. A
//! pending entry has one item in its group's order and one in its consumer's.

use std::ops::{Range, RangeInclusive};

use sealkv_resp::Writer;
use sealkv_store_core::{Collection, Editor, Item};

use super::{Header, Id, Prefix, Result, Scratch, Tag, key_numbers, ranks_of, value_numbers};
use crate::collections::item;
use crate::connection::ReplySink;

/// Stands for a count or a time that is not known.
const UNKNOWN: u64 = u64::MAX;

fn known(number: u64) -> Option<u64> {
    (number != UNKNOWN).then_some(number)
}

/// The ranks of the keys that start with this tag and this number.
fn section(row: &mut Collection, scratch: &mut Scratch, tag: Tag, of: u64) -> Result<Range<u64>> {
    let start = Prefix::new(tag, &[of]).rank(row, scratch, b"")?;
    Ok(start..Prefix::new(tag, &[of + 1]).rank(row, scratch, b"")?)
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Group {
    serial: u64,
    /// That of the last entry delivered.
    pub last_id: Id,
    pub entries_read: Option<u64>,
}

impl Group {
    /// How many bytes of its item's key stand before its name.
    pub const NAME_AT: usize = 1;

    /// The ranks of all groups, in the order of their names.
    pub fn all(row: &mut Collection, scratch: &mut Scratch) -> Result<Range<u64>> {
        Ok(1..Prefix::new(Tag::Consumer, &[]).rank(row, scratch, b"")?.max(1))
    }

    pub fn of(item: &Item) -> Self {
        let [serial, millis, sequence, read] = value_numbers(item);
        Self { serial, last_id: Id::new(millis, sequence), entries_read: known(read) }
    }

    pub fn find(row: &mut Collection, scratch: &mut Scratch, name: &[u8]) -> Result<Option<Self>> {
        Prefix::new(Tag::Group, &[]).get(row, scratch, name, |item| Ok(Self::of(item)))
    }

    /// Adds a group whose name is new. In an empty row, this makes a stream too.
    pub fn create(
        row: &mut Editor,
        scratch: &mut Scratch,
        name: &[u8],
        last_id: Id,
        entries_read: Option<u64>,
    ) -> Result<Self> {
        let group = Self { serial: Header::next_serial(row, scratch)?, last_id, entries_read };
        group.save(row, scratch, name).map(|()| group)
    }

    pub fn save(self, row: &mut Editor, scratch: &mut Scratch, name: &[u8]) -> Result {
        let Self { serial, last_id, entries_read } = self;
        let value = [serial, last_id.millis, last_id.sequence, entries_read.unwrap_or(UNKNOWN)];
        let value = value.map(u64::to_be_bytes);
        Prefix::new(Tag::Group, &[]).put(row, scratch, name, value.as_flattened())
    }

    pub fn destroy(self, row: &mut Editor, scratch: &mut Scratch, name: &[u8]) -> Result {
        for tag in [Tag::Owned, Tag::Pending, Tag::Consumer] {
            let ranks = section(row, scratch, tag, self.serial)?;
            scratch.remove(row, ranks)?;
        }
        Prefix::new(Tag::Group, &[]).remove(row, scratch, name)
    }

    /// The ranks of its consumers, in the order of their names.
    pub fn consumers(self, row: &mut Collection, scratch: &mut Scratch) -> Result<Range<u64>> {
        section(row, scratch, Tag::Consumer, self.serial)
    }

    pub fn consumer(
        self,
        row: &mut Collection,
        scratch: &mut Scratch,
        name: &[u8],
    ) -> Result<Option<Consumer>> {
        let prefix = Prefix::new(Tag::Consumer, &[self.serial]);
        prefix.get(row, scratch, name, |item| Ok(Consumer::of(item)))
    }

    /// Adds a consumer whose name is new.
    pub fn create_consumer(
        self,
        row: &mut Editor,
        scratch: &mut Scratch,
        name: &[u8],
        seen_at: u64,
        active_at: Option<u64>,
    ) -> Result<Consumer> {
        let owner = Owner { group: self.serial, serial: Header::next_serial(row, scratch)? };
        owner.prefix().put(row, scratch, b"", name)?;
        let consumer = Consumer { owner, seen_at, active_at };
        consumer.save(row, scratch, name).map(|()| consumer)
    }

    /// The ranks of its pending entries among `ids`.
    pub fn pending(
        self,
        row: &mut Collection,
        scratch: &mut Scratch,
        ids: RangeInclusive<Id>,
    ) -> Result<Range<u64>> {
        ranks_of(row, scratch, (Tag::Pending, &[self.serial]), ids)
    }

    pub fn find_pending(
        self,
        row: &mut Collection,
        scratch: &mut Scratch,
        id: Id,
    ) -> Result<Option<Pending>> {
        Pending::find(row, scratch, self.serial, id)
    }
}

/// Names a consumer within its stream.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Owner {
    group: u64,
    serial: u64,
}

impl Owner {
    fn prefix(self) -> Prefix {
        Prefix::new(Tag::Owned, &[self.group, self.serial])
    }

    /// The ranks of its pending entries among `ids`.
    pub fn pending(
        self,
        row: &mut Collection,
        scratch: &mut Scratch,
        ids: RangeInclusive<Id>,
    ) -> Result<Range<u64>> {
        ranks_of(row, scratch, (Tag::Owned, &[self.group, self.serial]), ids)
    }

    pub fn write_name(
        self,
        row: &mut Collection,
        scratch: &mut Scratch,
        reply: &mut Writer<ReplySink<'_>>,
    ) -> Result {
        self.prefix().get(row, scratch, b"", |item| item::write_value(reply, item)).map(drop)
    }
}

/// Its times are Unix milliseconds.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Consumer {
    pub owner: Owner,
    /// When it last asked for entries.
    pub seen_at: u64,
    /// When it last got some.
    pub active_at: Option<u64>,
}

impl Consumer {
    /// How many bytes of its item's key stand before its name.
    pub const NAME_AT: usize = 9;

    pub fn of(item: &Item) -> Self {
        let ([group], [serial, seen_at, active_at]) = (key_numbers(item), value_numbers(item));
        Self { owner: Owner { group, serial }, seen_at, active_at: known(active_at) }
    }

    pub fn save(self, row: &mut Editor, scratch: &mut Scratch, name: &[u8]) -> Result {
        let value = [self.owner.serial, self.seen_at, self.active_at.unwrap_or(UNKNOWN)];
        let value = value.map(u64::to_be_bytes);
        Prefix::new(Tag::Consumer, &[self.owner.group]).put(
            row,
            scratch,
            name,
            value.as_flattened(),
        )
    }

    /// Removes it with its pending entries, and counts those.
    pub fn remove(self, row: &mut Editor, scratch: &mut Scratch, name: &[u8]) -> Result<u64> {
        let owned = self.owner.pending(row, scratch, Id::ALL)?;
        let count = owned.end - owned.start;
        // Each removal from the group's list, which comes earlier, moves the next to this rank.
        for _ in 0..count {
            let id = Pending::at(row, scratch, owned.start)?.id;
            Prefix::new(Tag::Pending, &[self.owner.group]).and_id(id).remove(row, scratch, b"")?;
        }
        // The item with its name stands right before them.
        scratch.remove(row, owned.start - count - 1..owned.start)?;
        Prefix::new(Tag::Consumer, &[self.owner.group]).remove(row, scratch, name).map(|()| count)
    }
}

/// An entry that was delivered and not acknowledged. The entry itself may be gone.
#[derive(Clone, Copy, Default)]
pub(crate) struct Pending {
    pub id: Id,
    pub owner: Owner,
    /// In Unix milliseconds.
    pub delivered_at: u64,
    pub deliveries: u64,
}

impl Pending {
    fn of(item: &Item) -> Self {
        let [group, millis, sequence] = key_numbers(item);
        let [serial, delivered_at, deliveries] = value_numbers(item);
        let (id, owner) = (Id::new(millis, sequence), Owner { group, serial });
        Self { id, owner, delivered_at, deliveries }
    }

    fn find(
        row: &mut Collection,
        scratch: &mut Scratch,
        group: u64,
        id: Id,
    ) -> Result<Option<Self>> {
        let prefix = Prefix::new(Tag::Pending, &[group]).and_id(id);
        prefix.get(row, scratch, b"", |item| Ok(Self::of(item)))
    }

    /// The one at a rank of [`Group::pending`] or [`Owner::pending`].
    pub fn at(row: &mut Collection, scratch: &mut Scratch, rank: u64) -> Result<Self> {
        let found = scratch.at(row, rank, |item, _| {
            let is_owned = item.key_start().starts_with(&[Tag::Owned as u8]);
            Ok(if is_owned { Err(key_numbers(item)) } else { Ok(Self::of(item)) })
        })?;
        let found = match found.transpose() {
            Ok(found) => found,
            Err([group, _, millis, sequence]) => {
                Self::find(row, scratch, group, Id::new(millis, sequence))?
            }
        };
        Ok(found.unwrap_or_default())
    }

    /// Adds it, in place of any that its group has with the same id. Returns whether there was one.
    pub fn put(self, row: &mut Editor, scratch: &mut Scratch) -> Result<bool> {
        let Self { id, owner, delivered_at, deliveries } = self;
        let before = Self::find(row, scratch, owner.group, id)?.map(|before| before.owner);
        if before != Some(owner) {
            if let Some(before) = before {
                before.prefix().and_id(id).remove(row, scratch, b"")?;
            }
            owner.prefix().and_id(id).put(row, scratch, b"", b"")?;
        }
        let value = [owner.serial, delivered_at, deliveries].map(u64::to_be_bytes);
        let prefix = Prefix::new(Tag::Pending, &[owner.group]).and_id(id);
        prefix.put(row, scratch, b"", value.as_flattened()).map(|()| before.is_some())
    }

    pub fn remove(self, row: &mut Editor, scratch: &mut Scratch) -> Result {
        self.owner.prefix().and_id(self.id).remove(row, scratch, b"")?;
        Prefix::new(Tag::Pending, &[self.owner.group]).and_id(self.id).remove(row, scratch, b"")
    }

    pub fn idle(self, now: u64) -> u64 {
        now.saturating_sub(self.delivered_at)
    }
}
