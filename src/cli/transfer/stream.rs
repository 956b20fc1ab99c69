//! A stream with its groups. Its fields have the names that JSON Lines gives them.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use sealkv_rdb::{Counters, Piece, StreamId, StreamWriter, Writer};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::record::Bytes;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id(pub StreamId);

impl Id {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let (millis, sequence) = str::from_utf8(text).ok()?.split_once('-')?;
        Some(Self(StreamId(millis.parse().ok()?, sequence.parse().ok()?)))
    }

    pub fn text(self) -> Vec<u8> {
        self.0.to_string().into_bytes()
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(String::deserialize(deserializer)?.as_bytes()).ok_or(de::Error::custom("no id"))
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stream {
    pub entries: Vec<Entry>,
    pub last_id: Id,
    pub max_deleted_id: Id,
    pub entries_added: u64,
    pub groups: Vec<Group>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: Id,
    /// Names and values, alternating. A name may repeat.
    pub fields: Vec<Bytes>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: Bytes,
    pub last_id: Id,
    pub entries_read: Option<u64>,
    #[serde(default)]
    pub consumers: Vec<Consumer>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Consumer {
    pub name: Bytes,
    pub seen_ms: u64,
    pub active_ms: Option<u64>,
    #[serde(default)]
    pub pending: Vec<Pending>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pending {
    pub id: Id,
    pub delivered_ms: u64,
    pub deliveries: u64,
}

impl Group {
    pub fn pending(&self) -> impl Iterator<Item = &Pending> + Clone {
        self.consumers.iter().flat_map(|consumer| &consumer.pending)
    }
}

fn are_distinct<T: Ord>(mut all: impl Iterator<Item = T>) -> bool {
    let mut seen = BTreeSet::new();
    all.all(|each| seen.insert(each))
}

impl Stream {
    /// Takes the next piece of a stream that is read from RDB.
    pub fn add(&mut self, piece: Piece<'_>) {
        let consumers = self.groups.last_mut().map(|group| &mut group.consumers);
        match (piece, consumers) {
            (Piece::Entry(id, fields), _) => {
                let fields =
                    fields.flat_map(|(name, value)| [name.bytes().into(), value.bytes().into()]);
                self.entries.push(Entry { id: Id(id), fields: fields.collect() });
            }
            (Piece::Counters(counters), _) => {
                (self.last_id, self.max_deleted_id) =
                    (Id(counters.last_id), Id(counters.max_deleted_id));
                self.entries_added = counters.entries_added;
            }
            (Piece::Group { name, last_id, entries_read }, _) => {
                let (name, last_id) = (name.into(), Id(last_id));
                self.groups.push(Group { name, last_id, entries_read, consumers: Vec::new() });
            }
            (Piece::Consumer { name, seen, active }, Some(all)) => {
                all.push(Consumer {
                    name: name.into(),
                    seen_ms: seen,
                    active_ms: active,
                    pending: Vec::new(),
                });
            }
            (Piece::Pending { id, delivered, deliveries }, Some(all)) => {
                let pending = Pending { id: Id(id), delivered_ms: delivered, deliveries };
                all.last_mut().expect("it follows its consumer").pending.push(pending);
            }
            _ => unreachable!("a stream's pieces come in order"),
        }
    }

    /// Raises the counters to what the entries show, and refuses what no server would load.
    pub fn settle(&mut self) -> Result<()> {
        let ids = [Id::default()].into_iter().chain(self.entries.iter().map(|entry| entry.id));
        ensure!(
            ids.clone().is_sorted_by(|a, b| a < b),
            "a stream's ids must ascend from above 0-0"
        );
        ensure!(
            self.entries.iter().all(|it| !it.fields.is_empty() && it.fields.len() % 2 == 0),
            "an entry's \"fields\" must alternate names and values"
        );
        let is_sound = |group: &Group| {
            are_distinct(group.consumers.iter().map(|it| &it.name))
                && are_distinct(group.pending().map(|it| it.id))
        };
        ensure!(
            are_distinct(self.groups.iter().map(|it| &it.name)) && self.groups.iter().all(is_sound),
            "a stream has a group, a consumer or a pending id twice"
        );
        self.last_id = ids.fold(self.last_id, Id::max);
        self.entries_added = self.entries_added.max(self.entries.len() as u64);
        Ok(())
    }

    pub fn write(&self, out: &mut Writer<Vec<u8>>) {
        let mut out = StreamWriter::new(out);
        for Entry { id, fields } in &self.entries {
            out.entry(id.0, fields.iter().map(|it| &it.0[..]));
        }
        let Self {
            last_id: Id(last_id), max_deleted_id: Id(max_deleted_id), entries_added, ..
        } = *self;
        out.counters(Counters { last_id, max_deleted_id, entries_added }, self.groups.len() as u64);
        for group in &self.groups {
            out.group(
                &group.name.0,
                group.last_id.0,
                group.entries_read,
                group.pending().count() as u64,
            );
            group.pending().for_each(|it| out.pending(it.id.0, it.delivered_ms, it.deliveries));
            out.consumers(group.consumers.len() as u64);
            for Consumer { name, seen_ms, active_ms, pending } in &group.consumers {
                out.consumer(&name.0, *seen_ms, *active_ms, pending.len() as u64);
                pending.iter().for_each(|it| out.owned(it.id.0));
            }
        }
    }
}
