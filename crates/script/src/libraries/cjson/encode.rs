//! `cjson.encode`.

use super::{Setting, position, require_one_argument};
use crate::machine::{Index, Lua, Text, Type};
use crate::printf::Format;

struct Encoder<'r> {
    out: Text<'r>,
    format: Format,
    most_depth: i32,
}

pub(super) fn encode(lua: &mut Lua<'_>) -> Index {
    require_one_argument(lua);
    let format = Format::general(Setting::Precision.get(lua) as usize);
    let most_depth = Setting::EncodeDepth.get(lua);
    let mut encoder = Encoder { out: Text::new(lua.run), format, most_depth };
    encoder.value(lua, 1);
    lua.push_bytes(&*encoder.out);
    1
}

#[cold]
fn refuse(lua: &Lua<'_>, at: Index, cause: &str) -> ! {
    lua.fail(format!("Cannot serialise {}: {cause}", lua.type_of(at).name()))
}

#[cold]
fn refuse_depth(lua: &Lua<'_>, depth: i32) -> ! {
    lua.fail(format!("Cannot serialise, excessive nesting ({depth})"))
}

impl Encoder<'_> {
    /// Writes the value at the top.
    fn value(&mut self, lua: &mut Lua<'_>, depth: i32) {
        match lua.type_of(-1) {
            Type::Nil | Type::Null => self.out.push(b"null"),
            Type::Boolean => self.out.push(if lua.is_true(-1) { b"true" } else { b"false" }),
            Type::Number => self.number(lua, -1),
            Type::String => self.string(lua, -1),
            Type::Table if depth > self.most_depth || !lua.has_room(5) => refuse_depth(lua, depth),
            Type::Table => match array_len(lua) {
                Some(len) => self.array(lua, len, depth),
                None => self.object(lua, depth),
            },
            Type::Function | Type::Thread => refuse(lua, -1, "type not supported"),
        }
    }

    fn array(&mut self, lua: &mut Lua<'_>, len: Index, depth: i32) {
        for position in 1..=len {
            self.out.push(if position == 1 { b"[" } else { b"," });
            lua.get_element(-1, position);
            self.value(lua, depth + 1);
            lua.pop(1);
        }
        self.out.push(b"]");
    }

    fn object(&mut self, lua: &mut Lua<'_>, depth: i32) {
        self.out.push(b"{");
        let mut separator: &[u8] = b"";
        lua.for_each_pair(-1, |lua| {
            self.out.push(std::mem::replace(&mut separator, b","));
            match lua.type_of(-2) {
                Type::String => self.string(lua, -2),
                Type::Number => {
                    self.out.push(b"\"");
                    self.number(lua, -2);
                    self.out.push(b"\"");
                }
                _ => refuse(lua, -2, "table key must be a number or string"),
            }
            self.out.push(b":");
            self.value(lua, depth + 1);
        });
        self.out.push(b"}");
    }

    #[inline(never)]
    fn number(&mut self, lua: &mut Lua<'_>, at: Index) {
        let number = lua.number(at).unwrap_or(0.0);
        match (!number.is_finite()).then(|| Setting::EncodeInvalid.get(lua)) {
            Some(0) => refuse(lua, at, "must not be NaN or Inf"),
            Some(2) => self.out.push(b"null"),
            _ if number.is_nan() => self.out.push(b"nan"),
            _ => {
                let text = self.format.double(number);
                lua.run.charge(self.format.steps(text.len()));
                self.out.push(&text);
            }
        }
    }

    #[inline(never)]
    fn string(&mut self, lua: &Lua<'_>, at: Index) {
        let is_special = |byte: &u8| matches!(byte, ..0x20 | b'"' | b'\\' | b'/' | 0x7f);
        let bytes = lua.bytes(at).unwrap_or_default();
        lua.run.charge(bytes.len() / 2);
        self.out.push(b"\"");
        for piece in bytes.split_inclusive(is_special) {
            let Some((&special, plain)) = piece.split_last().filter(|it| is_special(it.0)) else {
                self.out.push(piece);
                break;
            };
            self.out.push(plain);
            match super::decode::ESCAPES.iter().find(|(_, meaning)| *meaning == special) {
                Some(&(letter, _)) => self.out.push(&[b'\\', letter]),
                None => {
                    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
                    self.out.push(b"\\u00");
                    self.out.push(&[digit(special / 16), digit(special % 16)]);
                }
            }
        }
        self.out.push(b"\"");
    }
}

/// The length of the table at the top, if it is to be written as an array. An empty one is not.
#[inline(never)]
fn array_len(lua: &mut Lua<'_>) -> Option<Index> {
    let (mut count, mut last) = (0.0, Some(0.0f64));
    lua.for_each_pair(-1, |lua| {
        count += 1.0;
        last = last.and_then(|last| Some(last.max(position(lua)?)));
    });
    let last = last.filter(|&last| last > 0.0)?;
    if last > count
        && let ratio @ 1.. = Setting::SparseRatio.get(lua)
        && last > count * f64::from(ratio)
        && last > Setting::SparseSafe.get(lua).into()
    {
        if Setting::SparseConvert.get(lua) == 0 {
            refuse(lua, -1, "excessively sparse array");
        }
        return None;
    }
    Some(last as Index)
}
