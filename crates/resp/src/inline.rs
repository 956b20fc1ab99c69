//! The words of an inline request, with Valkey's quoting.
//!
//! Spaces part words. Double quotes take the escapes `\n`, `\r`, `\t`, `\b`, `\a` and `\xHH`, and a
//! backslash before any other byte stands for that byte. Single quotes take only `\'`. A quote may
//! open or close in the middle of a word, and a line's last byte is never escaped. No word is longer
//! than the text that spells it.

use crate::ProtocolError;

/// Splits a line into arguments as the server splits an inline request.
///
/// ```
/// let words = sealkv_resp::split_inline(br#"SET 'a key' "two\nlines""#).unwrap();
/// assert_eq!(words, [&b"SET"[..], b"a key", b"two\nlines"]);
/// ```
///
/// # Errors
/// [`ProtocolError::UnbalancedQuotes`] if a quote is left open.
pub fn split_inline(line: &[u8]) -> Result<Vec<Vec<u8>>, ProtocolError> {
    let mut words = Words(line);
    let mut all = Vec::new();
    let mut word = Vec::new();
    while words.next(|byte| word.push(byte))? {
        all.push(std::mem::take(&mut word));
    }
    Ok(all)
}

/// The part of a line that is not yet split.
pub(crate) struct Words<'a>(pub(crate) &'a [u8]);

impl Words<'_> {
    /// Passes the bytes of the next word to `emit`. False if no word is left.
    pub(crate) fn next(&mut self, mut emit: impl FnMut(u8)) -> Result<bool, ProtocolError> {
        while let [b' ' | b'\t'..=b'\r', rest @ ..] = self.0 {
            self.0 = rest;
        }
        if self.0.is_empty() {
            return Ok(false);
        }
        let mut open_quote = None;
        loop {
            let (byte, rest) = match (open_quote, self.0) {
                (None, [] | [b' ' | b'\t' | b'\r' | b'\n', ..]) => return Ok(true),
                (Some(_), []) => return Err(ProtocolError::UnbalancedQuotes),
                (None, [quote @ (b'"' | b'\''), rest @ ..]) => {
                    open_quote = Some(*quote);
                    (None, rest)
                }
                (Some(quote), [byte, rest @ ..]) if *byte == quote => {
                    open_quote = None;
                    (None, rest)
                }
                (Some(b'"'), [b'\\', escaped, rest @ ..]) if !rest.is_empty() => {
                    let (byte, rest) = unescape(*escaped, rest);
                    (Some(byte), rest)
                }
                (Some(b'\''), [b'\\', b'\'', rest @ ..]) if !rest.is_empty() => (Some(b'\''), rest),
                (_, [byte, rest @ ..]) => (Some(*byte), rest),
            };
            if let Some(byte) = byte {
                emit(byte);
            }
            self.0 = rest;
        }
    }
}

/// The byte that a backslash and `escaped` stand for, and what follows the escape.
fn unescape(escaped: u8, rest: &[u8]) -> (u8, &[u8]) {
    let hex = |digit: &u8| char::from(*digit).to_digit(16);
    if let (b'x', [high, low, rest @ ..]) = (escaped, rest)
        && let (Some(high), Some(low)) = (hex(high), hex(low))
    {
        return ((high * 16 + low) as u8, rest);
    }
    let byte = match escaped {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    };
    (byte, rest)
}
