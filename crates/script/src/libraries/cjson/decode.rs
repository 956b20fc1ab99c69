//! `cjson.decode`.

use super::{Setting, require_one_argument};
use crate::machine::{Index, Lua, Text};
use crate::numerals::{self, read_double, starts_with_word};
use crate::replies::c_string;

/// The letters that may follow a backslash, but for `u`, and what each stands for.
pub(super) const ESCAPES: [(u8, u8); 8] = [
    (b'"', b'"'),
    (b'\\', b'\\'),
    (b'/', b'/'),
    (b'b', 8),
    (b'f', 12),
    (b'n', b'\n'),
    (b'r', b'\r'),
    (b't', b'\t'),
];

#[derive(Clone, Copy, PartialEq)]
enum Token {
    /// One of `{}[]:,`.
    Mark(u8),
    /// Its content is in [`Decoder::string`].
    String,
    Number(f64),
    Boolean(bool),
    Null,
    End,
    Fault(&'static str),
}

impl Token {
    fn name(self) -> &'static str {
        match self {
            Self::Mark(b'{') => "T_OBJ_BEGIN",
            Self::Mark(b'}') => "T_OBJ_END",
            Self::Mark(b'[') => "T_ARR_BEGIN",
            Self::Mark(b']') => "T_ARR_END",
            Self::Mark(b':') => "T_COLON",
            Self::Mark(_) => "T_COMMA",
            Self::String => "T_STRING",
            Self::Number(_) => "T_NUMBER",
            Self::Boolean(_) => "T_BOOLEAN",
            Self::Null => "T_NULL",
            Self::End => "T_END",
            Self::Fault(cause) => cause,
        }
    }
}

struct Decoder<'i, 'r> {
    input: &'i [u8],
    /// The last token, where it or its fault starts, and where it ends.
    token: Token,
    start: usize,
    end: usize,
    string: Text<'r>,
    most_depth: i32,
    takes_invalid_numbers: bool,
}

pub(super) fn decode(lua: &mut Lua<'_>) -> Index {
    require_one_argument(lua);
    let input = lua.text_argument(1);
    if let [0, _, ..] | [_, 0, ..] = *input {
        lua.fail("JSON parser does not support UTF-16 or UTF-32");
    }
    lua.run.charge(input.len());
    let mut decoder = Decoder {
        input: c_string(&input),
        token: Token::End,
        start: 0,
        end: 0,
        string: Text::new(lua.run),
        most_depth: Setting::DecodeDepth.get(lua),
        takes_invalid_numbers: Setting::DecodeInvalid.get(lua) != 0,
    };
    decoder.advance(lua);
    decoder.value(lua, 1);
    decoder.expect(lua, Token::End, "the end");
    1
}

impl Decoder<'_, '_> {
    /// Pushes the value that starts with the last token, and reads the token after it.
    fn value(&mut self, lua: &mut Lua<'_>, depth: i32) {
        match self.token {
            Token::String => lua.push_bytes(&*self.string),
            Token::Number(number) => lua.push_number(number),
            Token::Boolean(value) => lua.push_boolean(value),
            Token::Null => lua.push_null(),
            Token::Mark(b'[' | b'{') if depth > self.most_depth || !lua.has_room(5) => {
                self.refuse_depth(lua, depth)
            }
            Token::Mark(b'[') => self.table(lua, b']', depth),
            Token::Mark(b'{') => self.table(lua, b'}', depth),
            _ => self.refuse(lua, "value"),
        }
        self.advance(lua);
    }

    fn table(&mut self, lua: &mut Lua<'_>, closer: u8, depth: i32) {
        lua.push_table(0);
        self.advance(lua);
        if self.token == Token::Mark(closer) {
            return;
        }
        for position in 1.. {
            if closer == b']' {
                lua.push_number(position.into());
            } else {
                self.expect(lua, Token::String, "object key string");
                lua.push_bytes(&*self.string);
                self.advance(lua);
                self.expect(lua, Token::Mark(b':'), "colon");
                self.advance(lua);
            }
            self.value(lua, depth + 1);
            lua.set_pair(-3);
            match self.token {
                Token::Mark(b',') => self.advance(lua),
                Token::Mark(mark) if mark == closer => return,
                _ if closer == b']' => self.refuse(lua, "comma or array end"),
                _ => self.refuse(lua, "comma or object end"),
            }
        }
    }

    fn expect(&self, lua: &Lua<'_>, token: Token, what: &str) {
        if self.token != token {
            self.refuse(lua, what);
        }
    }

    #[cold]
    fn refuse(&self, lua: &Lua<'_>, expected: &str) -> ! {
        let (found, at) = (self.token.name(), self.start + 1);
        lua.fail(format!("Expected {expected} but found {found} at character {at}"))
    }

    #[cold]
    fn refuse_depth(&self, lua: &Lua<'_>, depth: i32) -> ! {
        let at = self.end;
        lua.fail(format!("Found too many nested data structures ({depth}) at character {at}"))
    }

    #[inline(never)]
    fn advance(&mut self, lua: &Lua<'_>) {
        let spaces = self.input[self.end..].iter().take_while(|byte| b" \t\n\r".contains(byte));
        self.start = self.end + spaces.count();
        let rest = &self.input[self.start..];
        let is_word = starts_with_word(rest, "inf") || starts_with_word(rest, "nan");
        let (token, len) = match rest {
            [] => (Token::End, 0),
            [mark @ (b'{' | b'}' | b'[' | b']' | b':' | b','), ..] => (Token::Mark(*mark), 1),
            [b'"', ..] => return self.token = self.read_string(),
            [b'-' | b'0'..=b'9', ..] => self.read_number(lua, rest),
            _ if rest.starts_with(b"true") => (Token::Boolean(true), 4),
            _ if rest.starts_with(b"false") => (Token::Boolean(false), 5),
            _ if rest.starts_with(b"null") => (Token::Null, 4),
            [first, ..] if self.takes_invalid_numbers && (is_word || *first == b'+') => {
                self.read_number(lua, rest)
            }
            _ => (Token::Fault("invalid token"), 0),
        };
        (self.token, self.end) = (token, self.start + len);
    }

    fn read_number(&self, lua: &Lua<'_>, text: &[u8]) -> (Token, usize) {
        let is_json = match text.strip_prefix(b"-").unwrap_or(text) {
            [b'0', b'x' | b'X' | b'0'..=b'9', ..] => false,
            digits => !digits.first().is_some_and(u8::is_ascii_alphabetic),
        };
        let (number, len) = read_double(text);
        lua.run.charge(numerals::steps(len));
        let is_valid = len > 0 && (is_json || self.takes_invalid_numbers);
        (if is_valid { Token::Number(number) } else { Token::Fault("invalid number") }, len)
    }

    fn read_string(&mut self) -> Token {
        self.string.clear();
        let mut rest = &self.input[self.start + 1..];
        let fault = loop {
            let len = rest.iter().take_while(|byte| !matches!(byte, b'"' | b'\\')).count();
            self.string.push(rest.split_off(..len).unwrap_or_default());
            rest = match rest {
                [] => break "unexpected end of string",
                [b'"', rest @ ..] => {
                    self.end = self.input.len() - rest.len();
                    return Token::String;
                }
                [_, b'u', ..] => {
                    let Some((character, rest)) = unicode_escape(rest) else {
                        break "invalid unicode escape code";
                    };
                    self.string.push(character.encode_utf8(&mut [0; 4]).as_bytes());
                    rest
                }
                [_, letter, rest @ ..]
                    if let Some((_, meaning)) = ESCAPES.iter().find(|it| it.0 == *letter) =>
                {
                    self.string.push(&[*meaning]);
                    rest
                }
                _ => break "invalid escape code",
            };
        };
        self.start = self.input.len() - rest.len();
        Token::Fault(fault)
    }
}

/// Reads `\uXXXX`, or two of them that are a surrogate pair, and returns what follows.
fn unicode_escape(text: &[u8]) -> Option<(char, &[u8])> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        let add = |sum: u16, &digit: &u8| Some(sum << 4 | char::from(digit).to_digit(16)? as u16);
        digits.iter().try_fold(0, add)
    };
    let character = char::decode_utf16([0, 6].into_iter().map_while(unit)).next()?.ok()?;
    Some((character, &text[6 * character.len_utf16()..]))
}
