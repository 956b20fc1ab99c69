//! Replies as text, laid out as users of redis-cli know them.
//!
//! Only [`Style::Raw`], which is for pipes, lets a control character from the server through.

use std::fmt::Write;

use sealkv_resp::Reply;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// With types, quotes and numbered elements.
    Typed,
    /// The bytes as they are, one element to a line.
    Raw,
    /// As `Raw`, with escapes for what could drive a terminal.
    RawOnTerminal,
}

/// `reply` with a final line end. `is_report` marks a bulk string that is lines of text.
pub fn render(reply: &Reply, style: Style, is_report: bool) -> Vec<u8> {
    let is_text =
        matches!(reply, Reply::Verbatim(_)) || is_report && matches!(reply, Reply::Bulk(_));
    if style == Style::Typed && !is_text {
        let mut text = String::new();
        typed(reply, 0, &mut text);
        return text.into_bytes();
    }
    let mut bytes = raw(reply);
    if !(is_text && bytes.ends_with(b"\n")) {
        bytes.push(b'\n');
    }
    if style == Style::Raw { bytes } else { printable(&bytes).into_bytes() }
}

fn raw(reply: &Reply) -> Vec<u8> {
    match reply {
        Reply::Simple(bytes)
        | Reply::Error(bytes)
        | Reply::Bulk(bytes)
        | Reply::Verbatim(bytes) => bytes.clone(),
        Reply::Integer(number) => number.to_string().into(),
        Reply::Double(number) | Reply::BigNumber(number) => number.clone().into(),
        Reply::Boolean(flag) => format!("({flag})").into(),
        Reply::Null => Vec::new(),
        Reply::Array(items) | Reply::Set(items) | Reply::Push(items) => {
            items.iter().map(raw).collect::<Vec<_>>().join(&b'\n')
        }
        Reply::Map(pairs) => {
            let lines = pairs.iter().map(|(key, value)| [raw(key), raw(value)].join(&b' '));
            lines.collect::<Vec<_>>().join(&b'\n')
        }
    }
}

/// Appends `reply` and a line end. Its later lines start at column `indent`.
fn typed(reply: &Reply, indent: usize, out: &mut String) {
    let line = match reply {
        Reply::Simple(text) | Reply::Verbatim(text) => printable(text),
        Reply::Error(text) => format!("(error) {}", printable(text)),
        Reply::Integer(number) => format!("(integer) {number}"),
        Reply::Double(number) => format!("(double) {number}"),
        Reply::BigNumber(number) => format!("(big number) {number}"),
        Reply::Boolean(flag) => format!("({flag})"),
        Reply::Null => "(nil)".into(),
        Reply::Bulk(bytes) => quoted(bytes),
        Reply::Array(items) | Reply::Push(items) if items.is_empty() => "(empty array)".into(),
        Reply::Set(items) if items.is_empty() => "(empty set)".into(),
        Reply::Map(pairs) if pairs.is_empty() => "(empty hash)".into(),
        Reply::Array(items) | Reply::Push(items) => {
            return numbered(items, ')', indent, out, typed);
        }
        Reply::Set(items) => return numbered(items, '~', indent, out, typed),
        Reply::Map(pairs) => return numbered(pairs, '#', indent, out, pair),
    };
    out.push_str(&line);
    out.push('\n');
}

fn numbered<T>(
    items: &[T],
    mark: char,
    indent: usize,
    out: &mut String,
    append: fn(&T, usize, &mut String),
) {
    let width = items.len().to_string().len();
    for (number, item) in (1_usize..).zip(items) {
        let column = if number == 1 { width } else { indent + width };
        let _ = write!(out, "{number:>column$}{mark} ");
        append(item, indent + width + 2, out);
    }
}

fn pair((key, value): &(Reply, Reply), indent: usize, out: &mut String) {
    typed(key, indent, out);
    out.pop();
    out.push_str(" => ");
    if takes_several_lines(value) {
        let _ = write!(out, "\n{:indent$}", "");
    }
    typed(value, indent, out);
}

fn takes_several_lines(reply: &Reply) -> bool {
    match reply {
        Reply::Array(items) | Reply::Set(items) | Reply::Push(items) => {
            items.len() > 1 || items.iter().any(takes_several_lines)
        }
        Reply::Map(pairs) => {
            pairs.len() > 1 || pairs.iter().any(|(_, value)| takes_several_lines(value))
        }
        _ => false,
    }
}

/// In quotes, such that typing it at the prompt gives the same bytes.
fn quoted(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            b'\'' => text.push('\''),
            0x07 => text.push_str(r"\a"),
            0x08 => text.push_str(r"\b"),
            _ => text.extend(byte.escape_ascii().map(char::from)),
        }
    }
    text + "\""
}

/// Keeps text, tabs and line ends, and escapes the rest.
fn printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().replace("\r\n", "\n").chars() {
            if character.is_control() && !matches!(character, '\n' | '\t') {
                let _ = write!(text, "{}", character.to_string().as_bytes().escape_ascii());
            } else {
                text.push(character);
            }
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bulk(text: &str) -> Reply {
        Reply::Bulk(text.into())
    }

    fn text(reply: &Reply, style: Style) -> String {
        String::from_utf8(render(reply, style, false)).unwrap()
    }

    #[test]
    fn nested_elements_line_up() {
        let inner = Reply::Set(vec![Reply::Integer(1), Reply::Null]);
        let map = Reply::Map(vec![(bulk("a"), inner), (bulk("b"), Reply::Array(vec![]))]);
        let reply = Reply::Array(vec![bulk("0"), map]);
        let lines = [
            "1) \"0\"\n",
            "2) 1# \"a\" => \n",
            "      1~ (integer) 1\n",
            "      2~ (nil)\n",
            "   2# \"b\" => (empty array)\n",
        ];
        assert_eq!(text(&reply, Style::Typed), lines.concat());
    }

    #[test]
    fn a_quoted_string_can_be_typed_back() {
        let bytes: Vec<u8> = (0..=255).collect();
        assert_eq!(sealkv_resp::split_inline(quoted(&bytes).as_bytes()).unwrap(), [bytes]);
    }

    #[test]
    fn no_reply_can_drive_a_terminal() {
        let hostile = b"\x1b[2J\r\xc2\x9b\x9b\x7f caf\xc3\xa9".to_vec();
        for kind in [Reply::Simple, Reply::Error, Reply::Bulk, Reply::Verbatim] {
            for style in [Style::Typed, Style::RawOnTerminal] {
                let shown = text(&kind(hostile.clone()), style);
                assert!(shown.contains(r"\x1b[2J\r\xc2\x9b\x9b\x7f caf"), "{shown:?}");
            }
        }
        assert!(text(&Reply::Bulk(hostile), Style::RawOnTerminal).ends_with("café\n"));
    }
}
