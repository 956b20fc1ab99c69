//! The steps on a collection, each of which is counted as work.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use sealkv_store_core::{Collection, Direction, Editor, Item, MAX_VALUE_LEN};

use super::Result;
use super::item::SCORED_LEN;
use crate::budget::Budget;
use crate::buffer::Buffer;
use crate::command::{BYTES_PER_WORK, Failure};

/// What passing an item costs, in bytes moved.
const ITEM_COST: usize = 32;

/// What a command lends to its steps on one collection.
pub(crate) struct Scratch<'s> {
    pub budget: &'s Arc<Budget>,
    /// Holds the key of one item at a time.
    pub buffer: &'s mut Buffer,
    pub work: &'s mut usize,
    pub has_changed: bool,
}

impl Scratch<'_> {
    /// Refuses a name that would not fit into an item, and makes room for the key of one that does.
    pub fn reserve_name(&mut self, len: usize) -> Result {
        if len > MAX_VALUE_LEN - SCORED_LEN {
            let limit = MAX_VALUE_LEN - SCORED_LEN;
            let cause = format!("field or member is longer than the limit of {limit} bytes");
            return Err(Failure::because(cause));
        }
        self.buffer.truncate(0);
        Ok(self.buffer.reserve(SCORED_LEN + len)?)
    }

    /// Visits items for as long as `visit` answers true.
    pub fn visit_while(
        &mut self,
        row: &mut Collection,
        ranks: Range<u64>,
        direction: Direction,
        mut visit: impl FnMut(&mut Item, &mut Buffer) -> Result<bool>,
    ) -> Result {
        let (mut outcome, mut cost) = (Ok(true), 0);
        row.scan(ranks, direction, &mut |item| {
            cost += ITEM_COST + item.key_len() + item.value_len();
            outcome = visit(item, self.buffer);
            if matches!(outcome, Ok(true)) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        *self.work += 1 + cost / BYTES_PER_WORK;
        outcome.map(drop)
    }

    pub fn visit(
        &mut self,
        row: &mut Collection,
        ranks: Range<u64>,
        direction: Direction,
        mut visit: impl FnMut(&mut Item) -> Result,
    ) -> Result {
        self.visit_while(row, ranks, direction, |item, _| visit(item).map(|()| true))
    }

    /// Reads the item of this rank, if there is one.
    pub fn at<T>(
        &mut self,
        row: &mut Collection,
        rank: u64,
        mut read: impl FnMut(&mut Item, &mut Buffer) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut found = None;
        self.visit_while(row, rank..rank + 1, Direction::Forward, |item, buffer| {
            found = Some(read(item, buffer)?);
            Ok(false)
        })?;
        Ok(found)
    }

    fn set_key(&mut self, prefix: &[u8], name: &[u8]) -> Result {
        *self.work += 2 + name.len() / BYTES_PER_WORK;
        self.buffer.truncate(0);
        self.buffer.push(prefix)?;
        Ok(self.buffer.push(name)?)
    }

    /// The rank of a key, or else as an error the rank that it would have.
    pub fn seek(&mut self, row: &mut Collection, prefix: &[u8], name: &[u8]) -> Result<Place> {
        self.set_key(prefix, name)?;
        Ok(row.seek(self.buffer.as_slice())?)
    }

    /// Replaces the item at an `Ok` place, or inserts one at an `Err`.
    pub fn put(
        &mut self,
        row: &mut Editor,
        place: Place,
        [prefix, name, value]: [&[u8]; 3],
    ) -> Result {
        self.set_key(prefix, name)?;
        let ranks = place.map_or_else(|rank| rank..rank, |rank| rank..rank + 1);
        row.splice(ranks, Some((self.buffer.as_slice(), value)))?;
        *self.work += value.len() / BYTES_PER_WORK;
        self.has_changed = true;
        Ok(())
    }

    pub fn remove(&mut self, row: &mut Editor, ranks: Range<u64>) -> Result {
        let before = row.len();
        row.splice(ranks, None)?;
        *self.work += 2 + (before - row.len()) as usize * ITEM_COST / BYTES_PER_WORK;
        self.has_changed |= row.len() < before;
        Ok(())
    }
}

/// The rank of an item, or as an error the rank at which it belongs.
pub(super) type Place = std::result::Result<u64, u64>;
