//! The client's side: reads replies of either protocol version.
//!
//! It does not recurse, nesting is bounded, and memory grows only with the bytes that arrived.

use std::fmt;

use crate::parse_integer;

/// The deepest that aggregates may nest in a reply.
pub const MAX_DEPTH: usize = 32;

/// The most bytes of a simple string, an error or a header.
const MAX_LINE_LEN: usize = 64 * 1024;

/// One reply. Its `Debug` shows the content, so keep it out of logs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    /// A status such as `OK`.
    Simple(Vec<u8>),
    /// An error, its code first.
    Error(Vec<u8>),
    /// An integer.
    Integer(i64),
    /// A string of any bytes.
    Bulk(Vec<u8>),
    /// Text to be shown as it is, without its format prefix.
    Verbatim(Vec<u8>),
    /// No value, in any of its three spellings.
    Null,
    /// True or false.
    Boolean(bool),
    /// A floating-point number, as the server spelled it.
    Double(String),
    /// An integer of any size, as the server spelled it.
    BigNumber(String),
    /// Elements in order.
    Array(Vec<Reply>),
    /// Elements in no order.
    Set(Vec<Reply>),
    /// Keys with their values.
    Map(Vec<(Reply, Reply)>),
    /// A message that answers no request.
    Push(Vec<Reply>),
}

/// Why bytes are not a reply. The connection cannot go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReplyError {
    /// A frame starts with this byte, which names no type.
    UnknownType(u8),
    /// A length, a number or a line end is wrong.
    Malformed,
    /// A line exceeds 64 KiB.
    LineTooLong,
    /// Aggregates nest deeper than [`MAX_DEPTH`].
    TooDeep,
}

impl fmt::Display for ReplyError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the server's reply is not valid RESP: ")?;
        match self {
            Self::UnknownType(byte) => write!(f, "a frame starts with '{}'", byte.escape_ascii()),
            Self::Malformed => f.write_str("a length, a number or a line end is wrong"),
            Self::LineTooLong => f.write_str("a line is longer than 64 KiB"),
            Self::TooDeep => write!(f, "it nests more than {MAX_DEPTH} levels deep"),
        }
    }
}

impl std::error::Error for ReplyError {}

/// Turns the bytes from a server into replies. RESP3 attributes are read and dropped.
///
/// ```
/// use sealkv_resp::{Reply, ReplyReader};
///
/// let mut reader = ReplyReader::default();
/// reader.feed(b"$5\r\nhel");
/// assert_eq!(reader.next_reply(), Ok(None));
/// reader.feed(b"lo\r\n");
/// assert_eq!(reader.next_reply(), Ok(Some(Reply::Bulk(b"hello".to_vec()))));
/// ```
#[derive(Default)]
pub struct ReplyReader {
    bytes: Vec<u8>,
    consumed: usize,
    /// How many bytes after `consumed` are known to hold no line feed.
    searched: usize,
    open: Vec<Aggregate>,
}

struct Aggregate {
    marker: u8,
    len: usize,
    elements: Vec<Reply>,
}

enum Frame {
    Whole(Reply),
    Opens(Aggregate),
}

impl ReplyReader {
    /// Takes the next bytes from the server.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.consumed >= self.bytes.len() / 2 {
            self.bytes.drain(..self.consumed);
            self.consumed = 0;
        }
        self.bytes.extend_from_slice(bytes);
    }

    /// The next reply, or `None` until more bytes are fed.
    ///
    /// # Errors
    /// The bytes are not RESP.
    pub fn next_reply(&mut self) -> Result<Option<Reply>, ReplyError> {
        loop {
            let finished = self.open.pop_if(|open| open.elements.len() == open.len);
            let reply = match finished {
                Some(aggregate) => aggregate.finish(),
                None => match self.next_frame()? {
                    None => return Ok(None),
                    Some(Frame::Whole(reply)) => Some(reply),
                    Some(Frame::Opens(aggregate)) => {
                        self.open.push(aggregate);
                        None
                    }
                },
            };
            match (reply, self.open.last_mut()) {
                (Some(reply), Some(parent)) => parent.elements.push(reply),
                (Some(reply), None) => return Ok(Some(reply)),
                (None, _) => {}
            }
        }
    }

    fn next_frame(&mut self) -> Result<Option<Frame>, ReplyError> {
        let input = &self.bytes[self.consumed..];
        let Some(&marker) = input.first() else { return Ok(None) };
        if !b"+-:$=!_#,(*~%>|".contains(&marker) {
            return Err(ReplyError::UnknownType(marker));
        }
        let window = &input[..input.len().min(MAX_LINE_LEN)];
        let line_feed = window[self.searched..].iter().position(|&byte| byte == b'\n');
        self.searched = line_feed.map_or(window.len(), |offset| self.searched + offset);
        if line_feed.is_none() {
            return if window.len() < MAX_LINE_LEN {
                Ok(None)
            } else {
                Err(ReplyError::LineTooLong)
            };
        }
        let line = input[1..self.searched].strip_suffix(b"\r").ok_or(ReplyError::Malformed)?;
        let mut end = self.searched + 1;

        let frame = match (marker, line) {
            (b'$' | b'*', b"-1") => Frame::Whole(Reply::Null),
            (b'$' | b'=' | b'!', _) => {
                let start = end;
                end = length(line)?.saturating_add(start + 2);
                let Some(body) = input.get(start..end) else { return Ok(None) };
                Frame::Whole(string(marker, body).ok_or(ReplyError::Malformed)?)
            }
            (b'*' | b'~' | b'>' | b'%' | b'|', _) => {
                if self.open.len() == MAX_DEPTH {
                    return Err(ReplyError::TooDeep);
                }
                let per_entry = if matches!(marker, b'%' | b'|') { 2 } else { 1 };
                let len = length(line)?.saturating_mul(per_entry);
                Frame::Opens(Aggregate { marker, len, elements: Vec::new() })
            }
            _ => Frame::Whole(scalar(marker, line).ok_or(ReplyError::Malformed)?),
        };
        self.consumed += end;
        self.searched = 0;
        Ok(Some(frame))
    }
}

impl Aggregate {
    /// The reply, or `None` for an attribute.
    fn finish(self) -> Option<Reply> {
        Some(match self.marker {
            b'*' => Reply::Array(self.elements),
            b'~' => Reply::Set(self.elements),
            b'>' => Reply::Push(self.elements),
            b'%' => {
                let mut elements = self.elements.into_iter();
                Reply::Map(std::iter::from_fn(|| elements.next().zip(elements.next())).collect())
            }
            _ => return None,
        })
    }
}

fn length(line: &[u8]) -> Result<usize, ReplyError> {
    parse_integer(line).and_then(|len| usize::try_from(len).ok()).ok_or(ReplyError::Malformed)
}

fn string(marker: u8, body: &[u8]) -> Option<Reply> {
    match (marker, body.strip_suffix(b"\r\n")?) {
        (b'$', bytes) => Some(Reply::Bulk(bytes.to_vec())),
        (b'!', text) => Some(Reply::Error(text.to_vec())),
        (b'=', [_, _, _, b':', text @ ..]) => Some(Reply::Verbatim(text.to_vec())),
        _ => None,
    }
}

fn scalar(marker: u8, line: &[u8]) -> Option<Reply> {
    let text = || str::from_utf8(line).ok();
    match (marker, line) {
        (b'+', _) => Some(Reply::Simple(line.to_vec())),
        (b'-', _) => Some(Reply::Error(line.to_vec())),
        (b':', _) => text()?.parse().ok().map(Reply::Integer),
        (b'_', b"") => Some(Reply::Null),
        (b'#', b"t" | b"f") => Some(Reply::Boolean(line == b"t")),
        (b',', _) => text().filter(|t| t.parse::<f64>().is_ok()).map(|t| Reply::Double(t.into())),
        (b'(', [b'+' | b'-', digits @ ..] | digits) => {
            let valid = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
            text().filter(|_| valid).map(|text| Reply::BigNumber(text.into()))
        }
        _ => None,
    }
}
