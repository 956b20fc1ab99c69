//! Why input was refused. No error repeats a key or a value.

use std::{fmt, io};

/// A [`Fault`], and where it is.
#[derive(Debug)]
pub struct Error {
    /// How many bytes of the input come before it.
    pub offset: u64,
    /// What is wrong there.
    pub fault: Fault,
}

/// What is wrong with some input.
#[derive(Debug)]
#[non_exhaustive]
pub enum Fault {
    /// It does not start as an RDB file does.
    NotRdb,
    /// It ends too early.
    Truncated,
    /// It breaks the format in this way.
    Damaged(&'static str),
    /// Its checksum is not that of its bytes.
    Checksum,
    /// It is of this version, which is not known.
    Version(u16),
    /// It has this code for a type, which is not known.
    UnknownType(u8),
    /// It holds this, which cannot be read or passed over.
    Unsupported(&'static str),
    /// The caller's [`Room`](crate::Room) refused memory.
    NoRoom,
    /// It takes more effort than [was allowed](crate::payload::Payload::within).
    TooCostly,
    /// It cannot be read.
    Io(io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at offset {}: ", self.offset)?;
        match &self.fault {
            Fault::NotRdb => f.write_str("it does not start as an RDB file does"),
            Fault::Truncated => f.write_str(
                "it ends before what starts there is complete, so it is cut short or damaged",
            ),
            Fault::Damaged(how) => write!(f, "it is damaged: {how}"),
            Fault::Checksum => {
                f.write_str("the checksum does not match, so the bytes before it are damaged")
            }
            Fault::Version(version) => {
                write!(f, "RDB version {version} is not one that sealkv reads")
            }
            Fault::UnknownType(code) => {
                write!(f, "the type {code} is unknown, so it is damaged or from a newer server")
            }
            Fault::Unsupported(what) => write!(f, "it holds {what}, which sealkv cannot read"),
            Fault::NoRoom => f.write_str("there is no memory for it"),
            Fault::TooCostly => f.write_str("it expands beyond the limit"),
            Fault::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
