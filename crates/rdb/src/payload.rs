//! What `DUMP` and `FUNCTION DUMP` answer: a body, a version and a checksum.

use std::cell::Cell;

use crate::input::{Input, Result};
use crate::value::{Dialect, Encoding};
use crate::{CRC, Error, FUNCTION, Fault, Output, Room, Type, VERSION, Visit, Writer};

/// The length of a [`trailer`].
pub const TRAILER_LEN: usize = 10;

/// What makes a payload of a body: one value behind its code, or any number of [libraries](Writer::library).
#[must_use]
pub fn trailer(body: &[u8]) -> [u8; TRAILER_LEN] {
    let (mut digest, mut trailer) = (CRC.digest(), [0; TRAILER_LEN]);
    trailer[..2].copy_from_slice(&VERSION.to_le_bytes());
    digest.update(body);
    digest.update(&trailer[..2]);
    trailer[2..].copy_from_slice(&digest.finalize().to_le_bytes());
    trailer
}

impl<O: Output> Writer<O> {
    /// The source of a library of functions.
    pub fn library(&mut self, source: &[u8]) {
        self.0.put(&[FUNCTION]);
        self.string(source);
    }
}

/// A payload whose version and checksum are right.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    body: &'a [u8],
    dialect: Dialect,
    effort: Option<&'a Cell<usize>>,
}

impl<'a> Payload<'a> {
    /// Checks the trailer.
    ///
    /// # Errors
    /// It is missing or wrong.
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
        let error = |fault| Error { offset: bytes.len().saturating_sub(TRAILER_LEN) as u64, fault };
        let (summed, checksum) = bytes.split_last_chunk().ok_or(error(Fault::Truncated))?;
        let (body, version) = summed.split_last_chunk().ok_or(error(Fault::Truncated))?;
        if CRC.checksum(summed) != u64::from_le_bytes(*checksum) {
            return Err(error(Fault::Checksum));
        }
        let dialect = Dialect::of(u16::from_le_bytes(*version)).map_err(error)?;
        Ok(Self { body, dialect, effort: None })
    }

    /// Makes reading count `effort` down, by each byte that it expands and by each element of a
    /// stream, and fail with [`Fault::TooCostly`] when that is not enough.
    #[must_use]
    pub fn within(self, effort: &'a Cell<usize>) -> Self {
        Self { effort: Some(effort), ..self }
    }

    fn encoding(self) -> Result<Encoding> {
        let code = self.body.first().ok_or(Fault::Truncated);
        code.and_then(|&code| Encoding::of(code, self.dialect))
            .map_err(|fault| Error { offset: 0, fault })
    }

    /// The type of its value.
    ///
    /// # Errors
    /// It has no value of a known type.
    pub fn kind(self) -> Result<Type> {
        Ok(self.encoding()?.kind)
    }

    /// Gives the pieces of its value to `visit`.
    ///
    /// # Errors
    /// Those of `visit`, or the value is damaged. Some pieces may have been visited.
    pub fn read_value<E: From<Error>>(self, room: Room, visit: Visit<E>) -> Result<(), E> {
        let mut body = self.body;
        let mut input = Input::new(&mut body, self.body.len() as u64, room);
        input.effort = self.effort;
        input.byte()?;
        self.encoding()?.read(&mut input, visit)?;
        Ok(input.end("more follows the value")?)
    }

    /// Gives the source of each of its libraries to `visit`.
    ///
    /// # Errors
    /// As [`Payload::read_value`]. What is not a library is a [`Fault::UnknownType`].
    pub fn read_libraries<E: From<Error>>(
        self,
        room: Room,
        visit: &mut dyn FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut body, mut source) = (self.body, Vec::new());
        let mut input = Input::new(&mut body, self.body.len() as u64, room);
        input.effort = self.effort;
        while input.remaining() > 0 {
            match input.byte()? {
                FUNCTION => input.string(&mut source)?,
                code => return Err(input.fault(Fault::UnknownType(code)).into()),
            }
            visit(&source)?;
        }
        Ok(())
    }
}
