//! What values are made of, whatever their encoding.

use std::fmt;

use crate::Fields;

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// One [`Piece::String`].
    String,
    /// [`Piece::Element`]s, from the head.
    List,
    /// [`Piece::Element`]s.
    Set,
    /// [`Piece::Scored`] members.
    SortedSet,
    /// [`Piece::Field`]s.
    Hash,
    /// [`Piece::Entry`]s, one [`Piece::Counters`], then each [`Piece::Group`] with its consumers.
    Stream,
    /// One [`Piece::Foreign`].
    Module,
}

impl Type {
    /// The code of the encoding that [`Writer`](crate::Writer) describes for it.
    #[must_use]
    pub fn code(self) -> u8 {
        match self {
            Self::String => 0,
            Self::List => 1,
            Self::Set => 2,
            Self::Hash => 4,
            Self::SortedSet => 5,
            Self::Module => 7,
            Self::Stream => 21,
        }
    }
}

/// The id of a stream's entry: milliseconds, and a sequence number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamId(pub u64, pub u64);

impl StreamId {
    pub(crate) fn from_bytes(bytes: [u8; 16]) -> Self {
        let both = u128::from_be_bytes(bytes);
        Self((both >> 64) as u64, both as u64)
    }

    pub(crate) fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.0) << 64 | u128::from(self.1)).to_be_bytes()
    }
}

impl fmt::Display for StreamId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.0, self.1)
    }
}

/// What a stream knows beyond its entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// The highest id that it ever had. No entry's is higher.
    pub last_id: StreamId,
    /// The highest id that `XDEL` removed.
    pub max_deleted_id: StreamId,
    /// How many entries it ever had, which is at least as many as it has.
    pub entries_added: u64,
}

/// A part of a value. Times are Unix milliseconds. Names may repeat, since nothing remembers them.
#[derive(Clone)]
pub enum Piece<'a> {
    /// A whole string.
    String(&'a [u8]),
    /// An element of a list, or a member of a set.
    Element(&'a [u8]),
    /// A member of a sorted set, and a score that is a number.
    Scored(&'a [u8], f64),
    /// A hash's field, its value, and any time at which the field alone expires.
    Field(&'a [u8], &'a [u8], Option<u64>),
    /// A stream's entry, with at least one field. Ids ascend from above 0-0.
    Entry(StreamId, Fields<'a>),
    /// It follows a stream's entries.
    Counters(Counters),
    /// A consumer group.
    Group {
        /// Its name.
        name: &'a [u8],
        /// The last id that it was given.
        last_id: StreamId,
        /// How many entries it has read, if that is known.
        entries_read: Option<u64>,
    },
    /// A consumer of the last group.
    Consumer {
        /// Its name.
        name: &'a [u8],
        /// When it last asked.
        seen: u64,
        /// When it was last given an entry, if ever.
        active: Option<u64>,
    },
    /// An entry that the last consumer has not acknowledged. No id comes twice in a group.
    Pending {
        /// The entry, which may have been deleted.
        id: StreamId,
        /// When it was last delivered.
        delivered: u64,
        /// How often it was delivered.
        deliveries: u64,
    },
    /// Something that Redis 7.2 has no place for, and that was passed over: what it is, in words.
    Foreign(&'a str),
}

/// Takes the pieces of a value in turn.
pub type Visit<'v, E> = &'v mut dyn FnMut(Piece<'_>) -> Result<(), E>;
