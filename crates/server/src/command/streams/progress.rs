//! How many entries a group has read, and how many it has yet to read. Clients expect Valkey's
//! figures, which come from counters and are unknown where a deletion may have spoilt them.

use sealkv_store_core::Collection;

use crate::collections::Scratch;
use crate::collections::stream::groups::Group;
use crate::collections::stream::{self, Id, Metadata, entries};
use crate::command::Failure;

pub(super) struct Extent {
    pub metadata: Metadata,
    pub len: u64,
    /// Zero if there are no entries.
    pub first_id: Id,
}

impl Extent {
    pub fn read(row: &mut Collection, scratch: &mut Scratch) -> Result<Self, Failure> {
        let (metadata, all) = (stream::metadata(row, scratch)?, entries::all(row, scratch)?);
        let first_id = entries::id_at(row, scratch, all.start)?;
        Ok(Self { metadata, len: all.end - all.start, first_id })
    }

    /// The group's own count, if nothing from its place on was deleted.
    fn trusted_count(&self, group: Group) -> Option<u64> {
        let deleted = self.metadata.max_deleted_id;
        let has_gaps = self.len > 0 && deleted != Id::ZERO && group.last_id <= deleted;
        group.entries_read.filter(|_| !has_gaps)
    }

    /// How many entries were ever added up to `id`, where the ends of the stream tell.
    fn added_until(&self, id: Id) -> Option<u64> {
        let Metadata { last_id, max_deleted_id, entries_added } = self.metadata;
        if entries_added == 0 || id == last_id || (self.len == 0 && id < last_id) {
            return Some(entries_added);
        }
        let is_whole = max_deleted_id == Id::ZERO
            || (max_deleted_id < self.first_id && (id == Id::ZERO || id >= max_deleted_id));
        let before = entries_added.saturating_sub(self.len);
        (is_whole && id <= self.first_id.min(last_id))
            .then(|| before + u64::from(id == self.first_id))
    }

    /// Moves a group past the entry with this id.
    pub fn advance(&self, group: &mut Group, id: Id) {
        group.entries_read = match self.trusted_count(*group) {
            Some(read) if group.last_id >= self.first_id => Some(read.saturating_add(1)),
            _ if self.metadata.entries_added > 0 => self.added_until(id),
            _ => group.entries_read,
        };
        group.last_id = id;
    }

    pub fn lag(&self, group: Group) -> Option<i64> {
        let added = self.metadata.entries_added;
        if added == 0 {
            return Some(0);
        }
        let read = self.trusted_count(group).or_else(|| self.added_until(group.last_id))?;
        Some(added.wrapping_sub(read) as i64)
    }
}
