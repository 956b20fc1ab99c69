//! `cjson`, with the interface and the messages of Lua CJSON 2.1.
//!
//! The functions of one instance share a table of settings, so a change lasts for one run.

mod decode;
mod encode;

use super::{Functions, give};
use crate::machine::{Index, Lua, Type, UPVALUE};
use crate::numerals::truncate;

/// A place in the table of settings. A switch is 0 or 1.
#[derive(Clone, Copy)]
enum Setting {
    SparseConvert = 1,
    SparseRatio,
    SparseSafe,
    EncodeDepth,
    DecodeDepth,
    Precision,
    /// It changes no result.
    KeepBuffer,
    /// With 2, they are encoded as `null`.
    EncodeInvalid,
    DecodeInvalid,
}

const DEFAULTS: [i32; 9] = [0, 2, 10, 1000, 1000, 14, 1, 0, 1];
const SWITCH: [&str; 2] = ["off", "on"];

const FUNCTIONS: Functions = &[
    ("decode", decode::decode),
    ("decode_invalid_numbers", |lua| Setting::DecodeInvalid.choose(at_most(lua, 1), &SWITCH)),
    ("decode_max_depth", |lua| Setting::DecodeDepth.count(at_most(lua, 1), 1, 1, i32::MAX)),
    ("encode", encode::encode),
    ("encode_invalid_numbers", |lua| {
        Setting::EncodeInvalid.choose(at_most(lua, 1), &["off", "on", "null"])
    }),
    ("encode_keep_buffer", |lua| Setting::KeepBuffer.choose(at_most(lua, 1), &SWITCH)),
    ("encode_max_depth", |lua| Setting::EncodeDepth.count(at_most(lua, 1), 1, 1, i32::MAX)),
    ("encode_number_precision", |lua| Setting::Precision.count(at_most(lua, 1), 1, 1, 14)),
    ("encode_sparse_array", |lua| {
        Setting::SparseConvert.choose(at_most(lua, 3), &SWITCH)
            + Setting::SparseRatio.count(lua, 2, 0, i32::MAX)
            + Setting::SparseSafe.count(lua, 3, 0, i32::MAX)
    }),
    ("new", |lua| {
        push(lua);
        1
    }),
];

pub(super) fn push(lua: &mut Lua<'_>) {
    lua.push_table(0);
    lua.push_table(DEFAULTS.len());
    for (position, value) in (1..).zip(DEFAULTS) {
        lua.push_number(value.into());
        lua.set_element(-2, position);
    }
    for &(name, code) in FUNCTIONS {
        lua.push_copy(-1);
        lua.push_closure(code);
        lua.set(-3, name);
    }
    lua.pop(1);
    lua.push_null();
    lua.set(-2, "null");
    for (name, value) in [("_NAME", "cjson"), ("_VERSION", "2.1.0")] {
        lua.push_bytes(value);
        lua.set(-2, name);
    }
}

/// Refuses more arguments, and fills in nil for fewer.
fn at_most<'l, 'r>(lua: &'l mut Lua<'r>, count: Index) -> &'l mut Lua<'r> {
    if lua.top() > count {
        lua.refuse_argument(count + 1, "found too many arguments");
    }
    (lua.top()..count).for_each(|_| lua.push_nil());
    lua
}

fn require_one_argument(lua: &Lua<'_>) {
    if lua.top() != 1 {
        lua.refuse_argument(1, "expected 1 argument");
    }
}

/// During a walk over a table, the key if it could be a position in an array.
pub(super) fn position(lua: &Lua<'_>) -> Option<f64> {
    let key = (lua.type_of(-2) == Type::Number).then(|| lua.number(-2))?;
    key.filter(|key| *key >= 1.0 && key.floor() == *key)
}

impl Setting {
    fn get(self, lua: &mut Lua<'_>) -> i32 {
        lua.get_element(UPVALUE, self as Index);
        let value = lua.number(-1).unwrap_or(0.0);
        lua.pop(1);
        value as i32
    }

    fn set(self, lua: &mut Lua<'_>, value: i32) {
        lua.push_number(value.into());
        lua.set_element(UPVALUE, self as Index);
    }

    /// Sets it from the argument `at`, unless that is nil, and pushes it.
    fn count(self, lua: &mut Lua<'_>, at: Index, least: i32, most: i32) -> Index {
        match lua.optional_number(at).map(|value| truncate(value) as i32) {
            Some(value) if (least..=most).contains(&value) => self.set(lua, value),
            Some(_) => {
                lua.refuse_argument(1, format!("expected integer between {least} and {most}"))
            }
            None => {}
        }
        let value = self.get(lua);
        give(lua, value)
    }

    /// Like [`Setting::count`], for a first argument that is a boolean or one of `words`.
    fn choose(self, lua: &mut Lua<'_>, words: &[&str]) -> Index {
        match lua.type_of(1) {
            Type::Nil => {}
            Type::Boolean => self.set(lua, lua.is_true(1).into()),
            _ => {
                let word = lua.bytes_argument(1);
                let Some(value) = words.iter().position(|each| each.as_bytes() == word) else {
                    lua.refuse_argument(1, crate::Error::quoting("invalid option '", word, "'").0)
                };
                self.set(lua, value as i32);
            }
        }
        match self.get(lua) {
            value @ (0 | 1) => lua.push_boolean(value == 1),
            _ => lua.push_bytes("null"),
        }
        1
    }
}
