//! Writes replies in either protocol version, and requests.

use crate::Decimal;

/// The most bytes that an integer, or the header of a string or aggregate, takes.
pub const MAX_HEADER_LEN: usize = 1 + Decimal::MAX_LEN + 2;

/// The protocol version that a connection speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Protocol {
    /// What a connection starts with. Maps and sets are sent as arrays.
    #[default]
    Resp2 = 2,
    /// What `HELLO 3` selects.
    Resp3 = 3,
}

/// Where a [`Writer`] puts its bytes.
pub trait Sink {
    /// Appends `bytes`.
    fn put(&mut self, bytes: &[u8]);
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl<S: Sink> Sink for &mut S {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        (**self).put(bytes);
    }
}

/// Writes frames to a [`Sink`]. An aggregate is its header followed by its elements.
pub struct Writer<S> {
    /// Where the bytes go.
    pub sink: S,
    /// The version in which they are written.
    pub protocol: Protocol,
}

impl<S: Sink> Writer<S> {
    /// Writes `+OK`.
    #[inline]
    pub fn ok(&mut self) {
        self.sink.put(b"+OK\r\n");
    }

    /// Writes a simple string. CR and LF become spaces, so no text can forge a frame.
    pub fn simple(&mut self, text: impl AsRef<[u8]>) {
        self.line(b"+", text.as_ref());
    }

    /// Writes an error, whose text starts with a code such as `ERR`. CR and LF become spaces.
    pub fn error(&mut self, text: impl AsRef<[u8]>) {
        self.line(b"-", text.as_ref());
    }

    /// Writes an integer.
    #[inline]
    pub fn integer(&mut self, value: i64) {
        self.number(b':', value.into());
    }

    /// Writes a bulk string.
    #[inline]
    pub fn bulk(&mut self, bytes: impl AsRef<[u8]>) {
        let bytes = bytes.as_ref();
        self.begin_bulk(bytes.len());
        self.sink.put(bytes);
        self.end_bulk();
    }

    /// Starts a bulk string whose `len` bytes the caller puts into the sink.
    #[inline]
    pub fn begin_bulk(&mut self, len: usize) {
        self.header(b'$', len);
    }

    /// Ends what [`Writer::begin_bulk`] started.
    #[inline]
    pub fn end_bulk(&mut self) {
        self.sink.put(b"\r\n");
    }

    /// Writes text that is meant to be shown as it is.
    pub fn verbatim(&mut self, text: impl AsRef<[u8]>) {
        let text = text.as_ref();
        if self.protocol == Protocol::Resp2 {
            return self.bulk(text);
        }
        self.header(b'=', text.len() + 4);
        self.sink.put(b"txt:");
        self.sink.put(text);
        self.end_bulk();
    }

    /// Writes a floating-point number that has been printed. In RESP2 it is a bulk string.
    pub fn double(&mut self, text: &[u8]) {
        match self.protocol {
            Protocol::Resp2 => self.bulk(text),
            Protocol::Resp3 => self.line(b",", text),
        }
    }

    /// Writes the absence of a string.
    #[inline]
    pub fn null(&mut self) {
        match self.protocol {
            Protocol::Resp2 => self.sink.put(b"$-1\r\n"),
            Protocol::Resp3 => self.sink.put(b"_\r\n"),
        }
    }

    /// The absence of an array.
    pub fn null_array(&mut self) {
        self.sink.put(match self.protocol {
            Protocol::Resp2 => b"*-1\r\n",
            Protocol::Resp3 => b"_\r\n",
        });
    }

    /// Starts an array of `len` elements.
    #[inline]
    pub fn array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    /// Starts a set of `len` elements.
    pub fn set(&mut self, len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.header(b'~', len),
        }
    }

    /// Starts a message of `len` elements that answers no request. In RESP2 it is an array.
    pub fn push(&mut self, len: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(len),
            Protocol::Resp3 => self.header(b'>', len),
        }
    }

    /// Starts a map of `pairs` keys, each followed by its value.
    pub fn map(&mut self, pairs: usize) {
        match self.protocol {
            Protocol::Resp2 => self.array(pairs * 2),
            Protocol::Resp3 => self.header(b'%', pairs),
        }
    }

    #[inline]
    fn header(&mut self, marker: u8, len: usize) {
        // Pieces of a fixed size compile to plain stores.
        let digit = |value: usize| b'0' + value as u8;
        match len {
            0..10 => self.sink.put(&[marker, digit(len), b'\r', b'\n']),
            10..100 => self.sink.put(&[marker, digit(len / 10), digit(len % 10), b'\r', b'\n']),
            _ => self.number(marker, (len as u64).into()),
        }
    }

    fn number(&mut self, marker: u8, number: Decimal) {
        self.sink.put(&[marker]);
        self.sink.put(number.as_bytes());
        self.sink.put(b"\r\n");
    }

    fn line(&mut self, marker: &[u8], text: &[u8]) {
        let mut separator = marker;
        for piece in text.split(|byte| matches!(byte, b'\r' | b'\n')) {
            self.sink.put(separator);
            self.sink.put(piece);
            separator = b" ";
        }
        self.sink.put(b"\r\n");
    }
}

/// Appends a request, the command's name first.
pub fn write_request(out: &mut Vec<u8>, arguments: &[impl AsRef<[u8]>]) {
    let mut writer = Writer { sink: out, protocol: Protocol::Resp2 };
    writer.array(arguments.len());
    for argument in arguments {
        writer.bulk(argument);
    }
}
