//! `bit`: operations on signed integers of 32 bits, with the interface of LuaBitOp.

use super::{Functions, give};
use crate::machine::{Index, Lua};

pub(super) const FUNCTIONS: Functions = &[
    ("arshift", |lua| shift(lua, |bits, count| bits >> count)),
    ("band", |lua| fold(lua, |left, right| left & right)),
    ("bnot", |lua| give(lua, !bits(lua, 1))),
    ("bor", |lua| fold(lua, |left, right| left | right)),
    ("bswap", |lua| give(lua, bits(lua, 1).swap_bytes())),
    ("bxor", |lua| fold(lua, |left, right| left ^ right)),
    ("lshift", |lua| shift(lua, |bits, count| bits << count)),
    ("rol", |lua| shift(lua, i32::rotate_left)),
    ("ror", |lua| shift(lua, i32::rotate_right)),
    ("rshift", |lua| shift(lua, |bits, count| (bits as u32 >> count) as i32)),
    ("tobit", |lua| give(lua, bits(lua, 1))),
    ("tohex", tohex),
];

/// The argument, rounded to even, modulo 2^32. The sum has it in the low bits of its significand.
fn bits(lua: &Lua<'_>, at: Index) -> i32 {
    (lua.number_argument(at) + (3u64 << 51) as f64).to_bits() as i32
}

fn fold(lua: &Lua<'_>, combine: fn(i32, i32) -> i32) -> Index {
    let first = bits(lua, 1);
    give(lua, (2..=lua.top()).rev().map(|at| bits(lua, at)).fold(first, combine))
}

fn shift(lua: &Lua<'_>, shift: fn(i32, u32) -> i32) -> Index {
    give(lua, shift(bits(lua, 1), bits(lua, 2) as u32 % 32))
}

fn tohex(lua: &mut Lua<'_>) -> Index {
    let (value, width) = (bits(lua, 1), if lua.top() < 2 { 8 } else { bits(lua, 2) });
    let digits = if width < 0 { format!("{value:08X}") } else { format!("{value:08x}") };
    lua.push_bytes(&digits[8 - width.unsigned_abs().min(8) as usize..]);
    1
}
