//! Finding names: a hash's fields, and the members of a set or a sorted set.
//!
//! A small hash or set is listed in the order in which Valkey would answer, and searched from its
//! start. Once it outgrows that it is in the order of its names' hashes, for good.

use sealkv_resp::parse_integer;
use sealkv_store_core::{Collection, Direction, Editor, Growth, Item, Kind};

use super::item::{self, HASHED_LEN, LISTED};
use super::scratch::Place;
use super::{HASH, Part, Pile, Result, SET, SORTED_SET, Scratch};

// Valkey's default limits for its compact encodings.
const MAX_LISTED_LEN: usize = 64;
const MAX_LISTED_FIELDS: u64 = 512;
const MAX_LISTED_INTEGERS: u64 = 512;
const MAX_LISTED_MEMBERS: u64 = 128;

/// How the names of one collection are laid out.
#[derive(Clone, Copy)]
pub(crate) struct Dictionary {
    kind: Kind,
    pub is_hashed: bool,
}

fn listed_name<'i>(item: &Item<'i, '_>) -> &'i [u8] {
    item.key_start().get(1..).unwrap_or_default()
}

impl Dictionary {
    pub(super) const OF_SCORES: Self = Self { kind: SORTED_SET, is_hashed: true };

    pub fn open(row: &mut Collection, scratch: &mut Scratch, kind: Kind) -> Result<Self> {
        let is_hashed = kind == SORTED_SET
            || scratch.at(row, 0, |item, _| Ok(item::stored_hash(item)))?.flatten().is_some();
        Ok(Self { kind, is_hashed })
    }

    /// What these names and values add to a hash or a set.
    pub fn growth<'a>(pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Growth {
        pairs.fold(Growth::NONE, |sum, (name, value)| Growth {
            items: sum.items + 1,
            bytes: sum.bytes + HASHED_LEN + name.len() + value.len(),
        })
    }

    /// Sets names in a hash or a set to values, and counts the names that are new.
    pub fn insert_all<'a>(
        row: &mut Editor,
        scratch: &mut Scratch,
        kind: Kind,
        pairs: impl Iterator<Item = (&'a [u8], &'a [u8])> + Clone,
    ) -> Result<usize> {
        let longest = pairs.clone().map(|(name, _)| name.len()).fold(MAX_LISTED_LEN, usize::max);
        scratch.reserve_name(longest)?;
        let mut this = Self::open(row, scratch, kind)?;
        if !this.is_hashed && !this.can_list(row, scratch, pairs.clone())? {
            let mut listed = Pile::new(scratch.budget);
            listed.gather(row, scratch, 0..u64::MAX, Part::NameAndValue)?;
            scratch.remove(row, 0..u64::MAX)?;
            this.is_hashed = true;
            for (name, value, _) in listed.iter() {
                this.insert(row, scratch, name, value)?;
            }
            // No client can tell.
            scratch.has_changed = false;
        }
        pairs.map(|(name, value)| this.insert(row, scratch, name, value).map(usize::from)).sum()
    }

    fn can_list<'a>(
        self,
        row: &mut Collection,
        scratch: &mut Scratch,
        pairs: impl Iterator<Item = (&'a [u8], &'a [u8])>,
    ) -> Result<bool> {
        let (mut len, mut are_integers) = (row.len(), true);
        for (name, value) in pairs {
            if name.len().max(value.len()) > MAX_LISTED_LEN {
                return Ok(false);
            }
            (len, are_integers) = (len + 1, are_integers && parse_integer(name).is_some());
        }
        if self.kind == HASH {
            return Ok(len <= MAX_LISTED_FIELDS);
        } else if len <= MAX_LISTED_MEMBERS {
            return Ok(true);
        }
        scratch.visit_while(row, 0..len, Direction::Forward, |item, _| {
            are_integers &= parse_integer(listed_name(item)).is_some();
            Ok(are_integers)
        })?;
        Ok(are_integers && len <= MAX_LISTED_INTEGERS)
    }

    fn insert(
        self,
        row: &mut Editor,
        scratch: &mut Scratch,
        name: &[u8],
        value: &[u8],
    ) -> Result<bool> {
        let place = self.place(row, scratch, name)?;
        if place.is_err() || self.kind == HASH {
            let hashed = item::hashed_prefix(item::hash(name));
            let prefix: &[u8] = if self.is_hashed { &hashed } else { &[LISTED] };
            scratch.put(row, place, [prefix, name, value])?;
        }
        Ok(place.is_err())
    }

    pub(super) fn place(
        self,
        row: &mut Collection,
        scratch: &mut Scratch,
        name: &[u8],
    ) -> Result<Place> {
        if self.is_hashed {
            return scratch.seek(row, &item::hashed_prefix(item::hash(name)), name);
        }
        // A set of nothing but integers is kept ascending.
        let mut number = parse_integer(name).filter(|_| self.kind == SET);
        let (len, mut found, mut below) = (row.len(), None, 0);
        scratch.visit_while(row, 0..len, Direction::Forward, |item, _| {
            match number.map(|number| (number, parse_integer(listed_name(item)))) {
                Some((number, Some(other))) => below += u64::from(other < number),
                _ => number = None,
            }
            found = (listed_name(item) == name).then_some(item.rank());
            Ok(found.is_none())
        })?;
        Ok(found.ok_or(if number.is_some() { below } else { len }))
    }

    /// Reads the item with this name, if there is one.
    pub fn get<T>(
        self,
        row: &mut Collection,
        scratch: &mut Scratch,
        name: &[u8],
        mut read: impl FnMut(&mut Item) -> Result<T>,
    ) -> Result<Option<T>> {
        let Ok(rank) = self.place(row, scratch, name)? else { return Ok(None) };
        scratch.at(row, rank, |item, _| read(item))
    }

    /// Removes names of any kind of collection, and counts those that were there.
    pub fn remove_all(
        self,
        row: &mut Editor,
        scratch: &mut Scratch,
        names: &[&[u8]],
    ) -> Result<usize> {
        scratch.reserve_name(names.iter().map(|name| name.len()).max().unwrap_or(0))?;
        let mut removed = 0;
        for name in names {
            let Ok(rank) = self.place(row, scratch, name)? else { continue };
            if self.kind == SORTED_SET {
                super::sorted::remove_scored_twin(row, scratch, rank, name)?;
            }
            scratch.remove(row, rank..rank + 1)?;
            removed += 1;
        }
        Ok(removed)
    }
}
