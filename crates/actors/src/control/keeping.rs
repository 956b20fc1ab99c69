//! The calls of a store with a folder. All that they carry is sealed, or inside TLS, or public.
//!
//! Each is a word with its kind, and then its fields.

use crate::Violation;
use crate::wire::{Reader, counted, message};

/// The bytes of a stream's buffer, and so the most that one call reads or writes.
pub const BUFFER_LEN: usize = 512 * 1024;

/// Which folder is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// 0: the store's.
    Store,
    /// 1: the folder or backup that a restore reads.
    Source,
}

/// A call about names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FolderCall {
    /// 1: the names of the store's files, as bytes, each followed by a slash.
    List,
    /// 2: open a file. The answer is its handle.
    Open(String),
    /// 3: make an empty file. The answer is its handle.
    Create(String),
    /// 4: give the first name's file the second.
    Rename(String, String),
    /// 5: remove a file.
    Remove(String),
    /// 6: make the names survive a crash.
    Sync,
}

/// A call about an open file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileCall {
    /// 1: its length, as a number.
    Size,
    /// 2: at this offset, read this many bytes into the stream's buffer.
    Read(u64, u64),
    /// 3: at this offset, write this many bytes from the stream's buffer.
    Write(u64, u64),
    /// 4: make sure that it can grow to this length.
    Reserve(u64),
    /// 5: cut it to this length.
    Truncate(u64),
    /// 6: make it survive a crash.
    Sync,
}

/// A call about a file witness, whose path is empty for the host's default, or about a connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WitnessCall {
    /// 1: the record at this path, as bytes. Without one, the answer says nothing.
    Read(String),
    /// 2, or 3 without `expected`: compare and swap. The answer is the number 1 or 0.
    Swap {
        /// Which witness.
        path: String,
        /// The record that it must hold.
        expected: Option<Vec<u8>>,
        /// The record to put in its place.
        new: Vec<u8>,
    },
    /// 4: connect to this port of this host. The answer is a handle.
    Dial(u16, String),
    /// 5: write all of these bytes to the connection with this handle.
    Send(u64, Vec<u8>),
    /// 6: from the connection with this handle, at most this many bytes; none at its end.
    Receive(u64, u16),
}

impl Place {
    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Violation> {
        reader.one_of(&[Self::Store, Self::Source])
    }
}

impl FolderCall {
    pub(super) fn encode(&self) -> Vec<u8> {
        match self {
            Self::List => message(&[1], ""),
            Self::Open(name) => message(&[2], name),
            Self::Create(name) => message(&[3], name),
            Self::Rename(from, to) => message(&[4], [&counted(from), to.as_bytes()].concat()),
            Self::Remove(name) => message(&[5], name),
            Self::Sync => message(&[6], ""),
        }
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Violation> {
        Ok(match reader.word()? {
            1 => Self::List,
            2 => Self::Open(reader.text()?),
            3 => Self::Create(reader.text()?),
            4 => Self::Rename(reader.counted_text()?, reader.text()?),
            5 => Self::Remove(reader.text()?),
            6 => Self::Sync,
            _ => return Err(Violation::Message),
        })
    }
}

impl FileCall {
    pub(super) fn encode(self) -> Vec<u8> {
        match self {
            Self::Size => message(&[1], ""),
            Self::Read(offset, len) => message(&[2, offset, len], ""),
            Self::Write(offset, len) => message(&[3, offset, len], ""),
            Self::Reserve(len) => message(&[4, len], ""),
            Self::Truncate(len) => message(&[5, len], ""),
            Self::Sync => message(&[6], ""),
        }
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Violation> {
        Ok(match reader.word()? {
            1 => Self::Size,
            2 => Self::Read(reader.word()?, reader.word()?),
            3 => Self::Write(reader.word()?, reader.word()?),
            4 => Self::Reserve(reader.word()?),
            5 => Self::Truncate(reader.word()?),
            6 => Self::Sync,
            _ => return Err(Violation::Message),
        })
    }
}

impl WitnessCall {
    pub(super) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Read(path) => message(&[1], path),
            Self::Swap { path, expected, new } => {
                let kind = if expected.is_some() { 2 } else { 3 };
                let expected = expected.as_ref().map(counted).unwrap_or_default();
                message(&[kind], [&counted(path), &expected, &new[..]].concat())
            }
            Self::Dial(port, host) => message(&[4, (*port).into()], host),
            Self::Send(connection, bytes) => message(&[5, *connection], bytes),
            Self::Receive(connection, most) => message(&[6, *connection, (*most).into()], ""),
        }
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Violation> {
        Ok(match reader.word()? {
            1 => Self::Read(reader.text()?),
            kind @ (2 | 3) => Self::Swap {
                path: reader.counted_text()?,
                expected: (kind == 2).then(|| reader.counted()).transpose()?.map(<[u8]>::to_vec),
                new: reader.rest().to_vec(),
            },
            4 => Self::Dial(reader.number()?, reader.text()?),
            5 => Self::Send(reader.word()?, reader.rest().to_vec()),
            6 => Self::Receive(reader.word()?, reader.number()?),
            _ => return Err(Violation::Message),
        })
    }
}
