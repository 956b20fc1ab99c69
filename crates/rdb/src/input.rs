//! The one reader of lengths and strings. It counts, sums and bounds all that is read.

use std::cell::Cell;
use std::io::{ErrorKind, Read};

use sealkv_resp::Decimal;

use crate::{CRC, Error, Fault, lzf};

/// Is asked before this many more bytes are allocated. They are freed when the call returns.
pub type Room<'r> = &'r mut dyn FnMut(usize) -> bool;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

const COMPRESSED: u8 = 3;

enum Length {
    Plain(u64),
    /// A string in this special form follows.
    Form(u8),
}

pub(crate) struct Input<'i> {
    source: &'i mut dyn Read,
    len: u64,
    pub offset: u64,
    /// Where the last length or string started.
    mark: u64,
    digest: crc::Digest<'static, u64, crc::Table<16>>,
    room: Room<'i>,
    compressed: Vec<u8>,
    /// The effort that is left, if that is limited.
    pub effort: Option<&'i Cell<usize>>,
}

impl<'i> Input<'i> {
    pub fn new(source: &'i mut dyn Read, len: u64, room: Room<'i>) -> Self {
        let (digest, compressed) = (CRC.digest(), Vec::new());
        Self { source, len, offset: 0, mark: 0, digest, room, compressed, effort: None }
    }

    /// Counts work that the length of the input does not bound well, in bytes.
    pub fn spend(&self, bytes: usize) -> Result<()> {
        let Some(effort) = self.effort else { return Ok(()) };
        effort.set(effort.get().checked_sub(bytes).ok_or_else(|| self.fault(Fault::TooCostly))?);
        Ok(())
    }

    pub fn fault(&self, fault: Fault) -> Error {
        Error { offset: self.mark, fault }
    }

    pub fn damaged(&self, how: &'static str) -> Error {
        self.fault(Fault::Damaged(how))
    }

    pub fn remaining(&self) -> u64 {
        self.len - self.offset
    }

    /// The checksum of all that has been read.
    pub fn checksum(&self) -> u64 {
        self.digest.clone().finalize()
    }

    /// Fails if anything is left.
    pub fn end(&mut self, how: &'static str) -> Result<()> {
        self.mark = self.offset;
        if self.remaining() == 0 { Ok(()) } else { Err(self.damaged(how)) }
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.expect(bytes.len() as u64, 1)?;
        self.source.read_exact(bytes).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.fault(Fault::Truncated),
            _ => self.fault(Fault::Io(error)),
        })?;
        self.offset += bytes.len() as u64;
        self.digest.update(bytes);
        Ok(())
    }

    /// Fails unless there is input for `count` things of at least `each` bytes.
    pub fn expect(&self, count: u64, each: u64) -> Result<usize> {
        let fits = count <= self.remaining() / each;
        usize::try_from(count).ok().filter(|_| fits).ok_or_else(|| self.fault(Fault::Truncated))
    }

    /// Empties `list`, and makes room for `count` in it.
    pub fn prepare<T>(&mut self, list: &mut Vec<T>, count: usize) -> Result<()> {
        list.clear();
        if let Some(more @ 1..) = count.checked_sub(list.capacity()) {
            *list = Vec::new();
            if !(self.room)(more.saturating_mul(size_of::<T>()))
                || list.try_reserve_exact(count).is_err()
            {
                return Err(self.fault(Fault::NoRoom));
            }
        }
        Ok(())
    }

    fn more<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(&mut bytes).map(|()| bytes)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.mark = self.offset;
        self.more()
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// Unix milliseconds. `None` if they are negative.
    pub fn time(&mut self) -> Result<Option<u64>> {
        self.array().map(|bytes| i64::from_le_bytes(bytes).try_into().ok())
    }

    fn length_or_form(&mut self) -> Result<Length> {
        Ok(Length::Plain(match self.byte()? {
            short @ ..0x40 => short.into(),
            high @ 0x40..0x80 => u64::from(high & 0x3f) << 8 | u64::from(self.more::<1>()?[0]),
            0x80 => u32::from_be_bytes(self.more()?).into(),
            0x81 => u64::from_be_bytes(self.more()?),
            0x82..0xc0 => return Err(self.damaged("a length has no known form")),
            form => return Ok(Length::Form(form & 0x3f)),
        }))
    }

    pub fn length(&mut self) -> Result<u64> {
        match self.length_or_form()? {
            Length::Plain(length) => Ok(length),
            Length::Form(_) => Err(self.damaged("a length has no known form")),
        }
    }

    /// Replaces `out` by the next `len` bytes.
    pub fn bytes(&mut self, len: u64, out: &mut Vec<u8>) -> Result<()> {
        let len = self.expect(len, 1)?;
        self.prepare(out, len)?;
        out.resize(len, 0);
        self.fill(out)
    }

    /// Replaces `out` by the next string.
    pub fn string(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let number: i64 = match self.length_or_form()? {
            Length::Plain(len) => return self.bytes(len, out),
            Length::Form(0) => i8::from_le_bytes(self.more()?).into(),
            Length::Form(1) => i16::from_le_bytes(self.more()?).into(),
            Length::Form(2) => i32::from_le_bytes(self.more()?).into(),
            Length::Form(COMPRESSED) => return self.expand(out),
            Length::Form(_) => return Err(self.damaged("a string has no known form")),
        };
        self.prepare(out, Decimal::MAX_LEN)?;
        out.extend_from_slice(Decimal::from(number).as_bytes());
        Ok(())
    }

    fn expand(&mut self, out: &mut Vec<u8>) -> Result<()> {
        const BROKEN: &str = "a compressed string does not expand to its length";
        let (packed_len, len) = (self.length()?, self.length()?);
        let mut packed = std::mem::take(&mut self.compressed);
        self.bytes(packed_len, &mut packed)?;
        let len = usize::try_from(len).ok().filter(|_| len / lzf::MAX_RATIO <= packed_len);
        let len = len.ok_or_else(|| self.damaged(BROKEN))?;
        self.spend(len)?;
        self.prepare(out, len)?;
        lzf::expand(&packed, len, out).ok_or_else(|| self.damaged(BROKEN))?;
        self.compressed = packed;
        Ok(())
    }
}
