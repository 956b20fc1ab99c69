//! What moves between files and servers.

use anyhow::Result;
use sealkv_rdb::{Error, Piece, Type, Visit, Writer, payload};

use super::now;
use super::stream::Stream;

/// Any bytes. They have no `Debug`, since they are keys and values.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(pub Vec<u8>);

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.to_vec())
    }
}

/// Which key is meant.
#[derive(Clone)]
pub struct Name {
    pub database: u64,
    pub key: Bytes,
}

pub enum Record {
    /// With any expiry, in Unix milliseconds.
    Key(Name, Option<u64>, Value),
    /// The source of a library of functions.
    Library(Bytes),
    /// Something that cannot be carried over, in words, and its key if it has one.
    Loss(Option<Name>, String),
}

pub type Sink<'s> = &'s mut dyn FnMut(Record) -> Result<()>;

pub enum Value {
    String(Bytes),
    List(Vec<Bytes>),
    Set(Vec<Bytes>),
    SortedSet(Vec<(Bytes, f64)>),
    Hash(Vec<(Bytes, Bytes)>),
    Stream(Stream),
}

/// A value as RDB has it, less what sealkv has no place for.
pub struct Decoded {
    pub value: Option<Value>,
    pub losses: Vec<String>,
}

/// What is lost of a hash that has so many fields with a TTL.
pub fn lost_ttls(fields: usize) -> Option<String> {
    (fields > 0)
        .then(|| format!("the TTL of {fields} of its hash's fields, which now never expire"))
}

impl Decoded {
    /// Puts together the pieces that `read` visits.
    pub fn gather(
        kind: Type,
        read: impl FnOnce(Visit<Error>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut value = match kind {
            Type::String | Type::Module => None,
            Type::List => Some(Value::List(Vec::new())),
            Type::Set => Some(Value::Set(Vec::new())),
            Type::SortedSet => Some(Value::SortedSet(Vec::new())),
            Type::Hash => Some(Value::Hash(Vec::new())),
            Type::Stream => Some(Value::Stream(Stream::default())),
        };
        let (mut losses, mut expiring) = (Vec::new(), 0);
        read(&mut |piece| {
            match (piece, &mut value) {
                (Piece::Foreign(what), _) => losses.push(what.to_owned()),
                (Piece::String(bytes), _) => value = Some(Value::String(bytes.into())),
                (Piece::Element(bytes), Some(Value::List(all) | Value::Set(all))) => {
                    all.push(bytes.into())
                }
                (Piece::Scored(name, score), Some(Value::SortedSet(all))) => {
                    all.push((name.into(), score))
                }
                (Piece::Field(_, _, Some(expiry)), _) if expiry < now() => {}
                (Piece::Field(name, value, expiry), Some(Value::Hash(all))) => {
                    expiring += usize::from(expiry.is_some());
                    all.push((name.into(), value.into()));
                }
                (piece, Some(Value::Stream(stream))) => stream.add(piece),
                _ => unreachable!("a piece belongs to its type"),
            }
            Ok(())
        })?;
        losses.extend(lost_ttls(expiring));
        Ok(Self { value, losses })
    }

    pub fn give(self, name: Name, expiry: Option<u64>, sink: Sink) -> Result<()> {
        for loss in self.losses {
            sink(Record::Loss(Some(name.clone()), loss))?;
        }
        self.value.map_or(Ok(()), |value| sink(Record::Key(name, expiry, value)))
    }
}

impl Value {
    pub fn kind(&self) -> Type {
        match self {
            Self::String(_) => Type::String,
            Self::List(_) => Type::List,
            Self::Set(_) => Type::Set,
            Self::SortedSet(_) => Type::SortedSet,
            Self::Hash(_) => Type::Hash,
            Self::Stream(_) => Type::Stream,
        }
    }

    /// Whether it is a collection without elements, which no key can have.
    pub fn is_void(&self) -> bool {
        match self {
            Self::List(all) | Self::Set(all) => all.is_empty(),
            Self::SortedSet(all) => all.is_empty(),
            Self::Hash(all) => all.is_empty(),
            Self::String(_) | Self::Stream(_) => false,
        }
    }

    /// Writes what follows its code.
    pub fn write(&self, out: &mut Writer<Vec<u8>>) {
        match self {
            Self::String(bytes) => out.string(&bytes.0),
            Self::List(all) | Self::Set(all) => {
                out.length(all.len() as u64);
                all.iter().for_each(|element| out.string(&element.0));
            }
            Self::SortedSet(all) => {
                out.length(all.len() as u64);
                for (member, score) in all {
                    out.string(&member.0);
                    out.score(*score);
                }
            }
            Self::Hash(all) => {
                out.length(all.len() as u64);
                all.iter()
                    .flat_map(|(field, value)| [field, value])
                    .for_each(|it| out.string(&it.0));
            }
            Self::Stream(stream) => stream.write(out),
        }
    }

    /// What `RESTORE` takes.
    pub fn payload(&self) -> Vec<u8> {
        let mut out = Writer(vec![self.kind().code()]);
        self.write(&mut out);
        out.0.extend(payload::trailer(&out.0));
        out.0
    }
}
