//! `cmsgpack`: MessagePack without its binary and extension types, as Redis has it.

use super::{Functions, give, push_library};
use crate::machine::{Index, Lua, Text, Type};
use crate::numerals::truncate;

/// A table that is nested deeper is packed as nil.
const PACK_DEPTH: usize = 16;
const UNPACK_DEPTH: usize = 1000;

const FUNCTIONS: Functions = &[
    ("pack", pack),
    ("unpack", |lua| unpack(lua, 0, 0)),
    ("unpack_one", |lua| unpack(lua, 1, integer(lua.optional_number(2)))),
    ("unpack_limit", |lua| {
        unpack(lua, integer(Some(lua.number_argument(2))), integer(lua.optional_number(3)))
    }),
];

fn integer(number: Option<f64>) -> i32 {
    number.map_or(0, truncate) as i32
}

pub(super) fn push(lua: &mut Lua<'_>) {
    push_library(lua, FUNCTIONS);
    for (name, value) in [("_NAME", "cmsgpack"), ("_VERSION", "lua-cmsgpack 0.4.0")] {
        lua.push_bytes(value);
        lua.set(-2, name);
    }
}

fn pack(lua: &mut Lua<'_>) -> Index {
    if lua.top() == 0 {
        lua.refuse_argument(0, "MessagePack pack needs input.");
    } else if !lua.has_room(4 * PACK_DEPTH as Index + 4) {
        lua.refuse_argument(0, "Too many arguments for MessagePack pack.");
    }
    let mut out = Text::new(lua.run);
    for at in 1..=lua.top() {
        pack_value(lua, at, &mut out, 0);
    }
    lua.push_bytes(&*out);
    1
}

/// Writes a marker and the last `len` bytes of `value`.
fn put(out: &mut Text<'_>, marker: u8, value: u64, len: usize) {
    out.push(&[marker]);
    out.push(&value.to_be_bytes()[8 - len..]);
}

/// Writes the length of an array or map: within the marker `short`, or after `long` or its successor.
fn put_len(out: &mut Text<'_>, len: u64, short: u8, long: u8) {
    match len {
        ..16 => out.push(&[short | len as u8]),
        16..=0xffff => put(out, long, len, 2),
        _ => put(out, long + 1, len, 4),
    }
}

fn pack_value(lua: &mut Lua<'_>, at: Index, out: &mut Text<'_>, depth: usize) {
    match lua.type_of(at) {
        Type::Boolean => out.push(&[0xc2 + u8::from(lua.is_true(at))]),
        Type::Number => pack_number(lua.number(at).unwrap_or(0.0), out),
        Type::String => {
            let bytes = lua.bytes(at).unwrap_or_default();
            match bytes.len() as u64 {
                len @ ..32 => out.push(&[0xa0 | len as u8]),
                len @ ..=0xff => put(out, 0xd9, len, 1),
                len @ ..=0xffff => put(out, 0xda, len, 2),
                len => put(out, 0xdb, len, 4),
            }
            out.push(bytes);
        }
        Type::Table if depth < PACK_DEPTH => pack_table(lua, at, out, depth + 1),
        _ => out.push(&[0xc0]),
    }
}

fn pack_number(number: f64, out: &mut Text<'_>) {
    let whole = truncate(number);
    let (marker, len) = match whole {
        _ if whole as f64 != number => {
            return match number as f32 {
                short if f64::from(short) == number => put(out, 0xca, short.to_bits().into(), 4),
                _ => put(out, 0xcb, number.to_bits(), 8),
            };
        }
        -32..=0x7f => (whole as u8, 0),
        0x80..=0xff => (0xcc, 1),
        0x100..=0xffff => (0xcd, 2),
        0x1_0000..=0xffff_ffff => (0xce, 4),
        0x1_0000_0000.. => (0xcf, 8),
        -0x80.. => (0xd0, 1),
        -0x8000.. => (0xd1, 2),
        -0x8000_0000.. => (0xd2, 4),
        _ => (0xd3, 8),
    };
    put(out, marker, whole as u64, len);
}

/// A table is an array if its keys are 1 to n.
fn pack_table(lua: &mut Lua<'_>, table: Index, out: &mut Text<'_>, depth: usize) {
    let (mut len, mut last) = (0, 0.0f64);
    lua.for_each_pair(table, |lua| {
        len += 1;
        last = last.max(super::cjson::position(lua).unwrap_or(f64::INFINITY));
    });
    if last == len as f64 {
        put_len(out, len, 0x90, 0xdc);
        for position in 1..=len as Index {
            lua.get_element(table, position);
            pack_value(lua, lua.top(), out, depth);
            lua.pop(1);
        }
    } else {
        put_len(out, len, 0x80, 0xde);
        lua.for_each_pair(table, |lua| {
            pack_value(lua, lua.top() - 1, out, depth);
            pack_value(lua, lua.top(), out, depth);
        });
    }
}

/// With neither a limit nor an offset it gives all values. Otherwise they follow the next offset,
/// which is -1 at the end.
fn unpack(lua: &mut Lua<'_>, limit: i32, offset: i32) -> Index {
    let (len, gives_all) = (lua.bytes_argument(1).len(), (limit, offset) == (0, 0));
    if offset < 0 || limit < 0 {
        lua.fail(format!("Invalid request to unpack with offset of {offset} and limit of {len}."));
    } else if offset as usize > len {
        lua.fail(format!("Start offset {offset} greater than input length {len}."));
    }
    let text = Text::copy_of(lua.run, &lua.bytes_argument(1)[offset as usize..]);
    lua.pop(lua.top());
    let mut input = &*text;
    while !input.is_empty() && (gives_all || lua.top() < limit) {
        unpack_value(lua, &mut input, 0);
    }
    if !gives_all {
        give(lua, if input.is_empty() { -1.0 } else { (len - input.len()) as f64 });
        lua.insert(1);
    }
    lua.top()
}

fn take<'i>(lua: &Lua<'_>, input: &mut &'i [u8], len: u64) -> &'i [u8] {
    input.split_off(..len as usize).unwrap_or_else(|| lua.fail("Missing bytes in input."))
}

fn unpack_value(lua: &mut Lua<'_>, input: &mut &[u8], depth: usize) {
    if depth > UNPACK_DEPTH || !lua.has_room(4) {
        lua.fail("stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)");
    }
    let marker = take(lua, input, 1)[0];
    // The number that is part of the marker, or follows it in 1, 2, 4 or 8 bytes.
    let mut read = |power: u8| {
        take(lua, input, 1 << power).iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    let number = match marker {
        0x80..=0x9f => u64::from(marker % 16),
        0xa0..=0xbf => u64::from(marker % 32),
        0xca..=0xd3 => read(marker % 4),
        0xd9..=0xdb => read(marker - 0xd9),
        0xdc..=0xdf => read(1 + marker % 2),
        _ => 0,
    };
    match marker {
        ..=0x7f | 0xe0.. => lua.push_number((marker as i8).into()),
        0xc0 => lua.push_nil(),
        0xc2 | 0xc3 => lua.push_boolean(marker == 0xc3),
        0xca => lua.push_number(f32::from_bits(number as u32).into()),
        0xcb => lua.push_number(f64::from_bits(number)),
        0xcc..=0xcf | 0xd3 => lua.push_number(number as i64 as f64),
        0xd0 => lua.push_number((number as i8).into()),
        0xd1 => lua.push_number((number as i16).into()),
        0xd2 => lua.push_number((number as i32).into()),
        0xa0..=0xbf | 0xd9..=0xdb => lua.push_bytes(take(lua, input, number)),
        0x90..=0x9f | 0xdc | 0xdd => {
            lua.push_table(0);
            for position in (1..).take(number as usize) {
                unpack_value(lua, input, depth + 1);
                lua.set_element(-2, position);
            }
        }
        0x80..=0x8f | 0xde | 0xdf => {
            lua.push_table(0);
            for _ in 0..number {
                unpack_value(lua, input, depth + 1);
                unpack_value(lua, input, depth + 1);
                lua.set_pair(-3);
            }
        }
        _ => lua.fail("Bad data format in input."),
    }
}
