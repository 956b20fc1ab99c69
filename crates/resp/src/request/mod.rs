//! The request parser: arrays of bulk strings, and inline lines.
//!
//! It never allocates and never changes its input. However the bytes are split, the outcome is the
//! same and the work is linear: an unfinished request is only checked, from where the last call
//! stopped, and is indexed in one more pass once it is whole. So it holds no index while it waits.

mod memcached;

use std::{fmt, mem};

use crate::inline::Words;
use crate::{Decimal, parse_integer};

/// The most arguments of a request, the command's name included.
pub const MAX_ARGUMENTS: usize = 1024 * 1024;

/// The most bytes of one argument.
pub const MAX_BULK_LEN: usize = 64 * 1024 * 1024;

/// The most bytes of an inline request before its line feed.
pub const MAX_INLINE_LEN: usize = 64 * 1024;

/// Why bytes are not a request. The connection cannot go on, since the next frame's start is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProtocolError {
    /// The count of arguments is no integer, or exceeds [`MAX_ARGUMENTS`].
    InvalidMultibulkLength,
    /// An argument's length is no integer, is negative, or exceeds [`MAX_BULK_LEN`].
    InvalidBulkLength,
    /// An argument starts with this byte, not with `$`. Nested arrays end here.
    ExpectedBulk(u8),
    /// A length or an argument does not end in CR LF.
    InvalidLineEnd,
    /// An inline request exceeds [`MAX_INLINE_LEN`].
    InlineTooLong,
    /// An inline request leaves a quote open.
    UnbalancedQuotes,
}

impl ProtocolError {
    /// Valkey's text for this error. It may quote a byte that is not UTF-8.
    #[must_use]
    pub fn text(self) -> Vec<u8> {
        let cause: &[u8] = match self {
            Self::InvalidMultibulkLength => b"invalid multibulk length",
            Self::InvalidBulkLength => b"invalid bulk length",
            Self::ExpectedBulk(byte) => &[b"expected '$', got '", &[byte][..], b"'"].concat(),
            Self::InvalidLineEnd => b"invalid CRLF in request",
            Self::InlineTooLong => b"too big inline request",
            Self::UnbalancedQuotes => b"unbalanced quotes in request",
        };
        [b"Protocol error: ", cause].concat()
    }
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.text()))
    }
}

impl std::error::Error for ProtocolError {}

/// What [`RequestParser::parse`] found at the start of its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsed {
    /// A whole request, whose arguments were appended. A blank line or `*0` has none.
    Request {
        /// How many bytes of the input it takes.
        len: usize,
    },
    /// The start of a request. Call again with the same bytes and more.
    Incomplete,
    /// A whole request that the [`Arguments`] have no room for. Nothing was appended.
    NeedsRoom {
        /// How many bytes of the input it takes, which is also enough room for its text.
        len: usize,
        /// How many arguments it has.
        arguments: usize,
    },
}

/// The arguments of any number of requests, in room that the caller supplies and that never grows.
pub struct Arguments<'a> {
    list: Vec<&'a [u8]>,
    text: &'a mut [u8],
}

impl<'a> Arguments<'a> {
    /// Arguments go into the spare capacity of `list`. Those of an array point into the input;
    /// those of an inline request are unquoted into `text`.
    #[must_use]
    pub fn new(list: Vec<&'a [u8]>, text: &'a mut [u8]) -> Self {
        Self { list, text }
    }

    /// All arguments so far.
    #[must_use]
    #[inline]
    pub fn as_slice(&self) -> &[&'a [u8]] {
        &self.list
    }

    /// Gives the list back.
    #[must_use]
    pub fn into_list(self) -> Vec<&'a [u8]> {
        self.list
    }

    fn spare(&self) -> usize {
        self.list.capacity() - self.list.len()
    }
}

/// Remembers how much of one connection's unfinished request has been checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct RequestParser {
    /// Where the first unfinished argument starts, or how far an inline request has no line feed.
    checked: usize,
    /// How many arguments lie before `checked`.
    arguments_checked: usize,
    /// Where the first unfinished argument says that it ends.
    declared_end: usize,
}

/// Why reading stopped short.
enum Halt {
    Incomplete,
    Error(ProtocolError),
}

impl RequestParser {
    /// Parses the request at the start of `input`.
    ///
    /// # Errors
    /// The bytes so far cannot start a request within the limits.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        arguments: &mut Arguments<'a>,
    ) -> Result<Parsed, ProtocolError> {
        let before = arguments.list.len();
        let outcome = match input.first() {
            None => Err(Halt::Incomplete),
            Some(b'*') => self.array(input, arguments),
            Some(_) => self.inline(input, arguments),
        };
        match outcome {
            Ok(parsed) => {
                *self = Self::default();
                Ok(parsed)
            }
            Err(halt) => {
                arguments.list.truncate(before);
                match halt {
                    Halt::Incomplete => Ok(Parsed::Incomplete),
                    Halt::Error(error) => Err(error),
                }
            }
        }
    }

    /// The least length that the unfinished request claims to have, or 0. It is the client's word:
    /// good for keeping a buffer from growing too far, never for growing it early.
    #[must_use]
    pub fn declared_len(&self) -> usize {
        self.declared_end
    }

    #[inline]
    fn array<'a>(&mut self, input: &'a [u8], out: &mut Arguments<'a>) -> Result<Parsed, Halt> {
        let invalid = ProtocolError::InvalidMultibulkLength;
        let (count, first) = length(input, 1, invalid)?;
        if count > MAX_ARGUMENTS as i64 {
            return Err(Halt::Error(invalid));
        }
        let count = usize::try_from(count).unwrap_or(0);
        let fits = count <= out.spare();
        if self.checked != 0 || !fits {
            let len = self.bulks(input, self.checked.max(first), count, |_| ())?;
            if !fits {
                return Ok(Parsed::NeedsRoom { len, arguments: count });
            }
            *self = Self::default();
        }
        let len = self.bulks(input, first, count, |bulk| out.list.push(bulk))?;
        Ok(Parsed::Request { len })
    }

    /// Reads the unchecked ones of `count` bulk strings from `at`, and returns where they end.
    #[inline]
    fn bulks<'a>(
        &mut self,
        input: &'a [u8],
        mut at: usize,
        count: usize,
        mut found: impl FnMut(&'a [u8]),
    ) -> Result<usize, Halt> {
        for index in self.arguments_checked..count {
            let mut declared_end = 0;
            match bulk(input, at, &mut declared_end) {
                Ok(bytes) => found(bytes),
                Err(halt) => {
                    *self = Self { checked: at, arguments_checked: index, declared_end };
                    return Err(halt);
                }
            }
            at = declared_end;
        }
        Ok(at)
    }

    fn inline<'a>(&mut self, input: &'a [u8], out: &mut Arguments<'a>) -> Result<Parsed, Halt> {
        let window = &input[..input.len().min(MAX_INLINE_LEN + 1)];
        let unchecked = window.get(self.checked..).unwrap_or_default();
        let Some(offset) = unchecked.iter().position(|&byte| byte == b'\n') else {
            self.checked = window.len();
            let too_long = window.len() > MAX_INLINE_LEN;
            return Err(if too_long {
                Halt::Error(ProtocolError::InlineTooLong)
            } else {
                Halt::Incomplete
            });
        };
        let line = &input[..self.checked + offset];
        let len = line.len() + 1;
        let line = line.strip_suffix(b"\r").unwrap_or(line);

        let (mut count, mut text_len) = (0, 0);
        let mut words = Words(line);
        while words.next(|_| text_len += 1).map_err(Halt::Error)? {
            count += 1;
        }
        if count > out.spare() || text_len > out.text.len() {
            return Ok(Parsed::NeedsRoom { len, arguments: count });
        }

        let mut words = Words(line);
        for _ in 0..count {
            let text = mem::take(&mut out.text);
            let mut word_len = 0;
            let store = |byte| {
                text[word_len] = byte;
                word_len += 1;
            };
            words.next(store).map_err(Halt::Error)?;
            let (word, rest) = text.split_at_mut(word_len);
            out.list.push(word);
            out.text = rest;
        }
        Ok(Parsed::Request { len })
    }
}

/// Reads the bulk string at `at`. Sets `end` as soon as its length is known.
#[inline(always)]
fn bulk<'a>(input: &'a [u8], at: usize, end: &mut usize) -> Result<&'a [u8], Halt> {
    match input.get(at) {
        Some(b'$') => {}
        Some(&other) => return Err(Halt::Error(ProtocolError::ExpectedBulk(other))),
        None => return Err(Halt::Incomplete),
    }
    let invalid = ProtocolError::InvalidBulkLength;
    let (len, start) = length(input, at + 1, invalid)?;
    let len = usize::try_from(len).ok().filter(|&len| len <= MAX_BULK_LEN);
    *end = start + len.ok_or(Halt::Error(invalid))? + 2;
    match input.get(start..*end) {
        Some([bytes @ .., b'\r', b'\n']) => Ok(bytes),
        Some(_) => Err(Halt::Error(ProtocolError::InvalidLineEnd)),
        None => Err(Halt::Incomplete),
    }
}

/// Reads the integer and line end at `at`, and returns it with where the next line starts.
#[inline(always)]
fn length(input: &[u8], at: usize, invalid: ProtocolError) -> Result<(i64, usize), Halt> {
    let digit = |byte: &u8| i64::from(byte - b'0');
    match input.get(at..).unwrap_or_default() {
        [ones @ b'0'..=b'9', b'\r', b'\n', ..] => Ok((digit(ones), at + 3)),
        [tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', b'\n', ..] => {
            Ok((digit(tens) * 10 + digit(ones), at + 4))
        }
        line => long_length(line, invalid).map(|(value, len)| (value, at + len)),
    }
}

fn long_length(line: &[u8], invalid: ProtocolError) -> Result<(i64, usize), Halt> {
    let numeric = |byte: &&u8| byte.is_ascii_digit() || **byte == b'-';
    let len = line.iter().take(Decimal::MAX_LEN).take_while(numeric).count();
    match line.split_at(len) {
        (_, [] | [b'\r']) => Err(Halt::Incomplete),
        (text, [b'\r', b'\n', ..]) => {
            parse_integer(text).map(|value| (value, len + 2)).ok_or(Halt::Error(invalid))
        }
        (_, [b'\r', ..]) => Err(Halt::Error(ProtocolError::InvalidLineEnd)),
        _ => Err(Halt::Error(invalid)),
    }
}
