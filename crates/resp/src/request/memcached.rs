//! Requests in memcached's text protocol: a line of words, and for a storage command a block of data.

use super::{Arguments, MAX_BULK_LEN, Parsed, ProtocolError, RequestParser};

/// The most bytes of a line. A `get` of many keys has a long one.
const MAX_LINE_LEN: usize = 1024 * 1024;

/// The length of the data that follows a line of these words, if it starts a storage command.
fn data_len<'w>(mut words: impl Iterator<Item = &'w [u8]>) -> Option<u64> {
    let name = words.next()?;
    let stores = [&b"set"[..], b"add", b"replace", b"append", b"prepend", b"cas"].contains(&name);
    // A key with spaces moves the length, so it is found from the end: data must not pass for commands.
    let (mut last, mut count) = ([&b""[..]; 3], 0);
    for word in words.take_while(|_| stores) {
        (last, count) = ([word, last[0], last[1]], count + 1);
    }
    let skipped = usize::from(name == b"cas") + usize::from(last[0] == b"noreply");
    str::from_utf8(last[skipped]).ok()?.parse().ok().filter(|_| count >= 4 + skipped)
}

impl RequestParser {
    /// Like [`RequestParser::parse`]. The data of a storage command is one more argument, its last,
    /// together with the two bytes that should end it.
    ///
    /// # Errors
    /// The line or the data is too long.
    pub fn parse_memcached<'a>(
        &mut self,
        input: &'a [u8],
        out: &mut Arguments<'a>,
    ) -> Result<Parsed, ProtocolError> {
        let window = &input[..input.len().min(MAX_LINE_LEN + 1)];
        let unchecked = window.get(self.checked..).unwrap_or_default();
        let Some(offset) = unchecked.iter().position(|&byte| byte == b'\n') else {
            self.checked = window.len();
            return if window.len() > MAX_LINE_LEN {
                Err(ProtocolError::InlineTooLong)
            } else {
                Ok(Parsed::Incomplete)
            };
        };
        self.checked += offset;
        if input.len() < self.declared_end {
            return Ok(Parsed::Incomplete);
        }
        let (line, start) = (&input[..self.checked], self.checked + 1);
        let words = line
            .strip_suffix(b"\r")
            .unwrap_or(line)
            .split(|&byte| byte == b' ')
            .filter(|word| !word.is_empty());
        let data_len = data_len(words.clone());
        if data_len.is_some_and(|len| len > MAX_BULK_LEN as u64) {
            return Err(ProtocolError::InvalidBulkLength);
        }
        let len = start + data_len.map_or(0, |len| len as usize + 2);
        let Some(data) = input.get(start..len) else {
            self.declared_end = len;
            return Ok(Parsed::Incomplete);
        };
        *self = Self::default();
        let all = words.chain(data_len.map(|_| data));
        let arguments = all.clone().count();
        if arguments > out.spare() {
            return Ok(Parsed::NeedsRoom { len, arguments });
        }
        out.list.extend(all);
        Ok(Parsed::Request { len })
    }
}
