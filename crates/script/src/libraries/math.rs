//! `math`. Lua's own needs a C library's mathematics, which an enclave lacks.

use std::f64::consts::PI;

use super::{Functions, give, push_library};
use crate::machine::{Index, Lua};
use crate::numerals::{scale, truncate};

const FUNCTIONS: Functions = &[
    ("abs", |lua| give(lua, lua.number_argument(1).abs())),
    ("acos", |lua| unary(lua, f64::acos)),
    ("asin", |lua| unary(lua, f64::asin)),
    ("atan", |lua| unary(lua, f64::atan)),
    ("atan2", |lua| binary(lua, f64::atan2)),
    ("ceil", |lua| give(lua, lua.number_argument(1).ceil())),
    ("cos", |lua| unary(lua, f64::cos)),
    ("cosh", |lua| unary(lua, f64::cosh)),
    ("deg", |lua| unary(lua, |radians| radians / (PI / 180.0))),
    ("exp", |lua| unary(lua, f64::exp)),
    ("floor", |lua| give(lua, lua.number_argument(1).floor())),
    ("fmod", fmod),
    ("frexp", frexp),
    ("ldexp", |lua| binary(lua, |number, exponent| scale(number, exponent as i64))),
    ("log", |lua| unary(lua, f64::ln)),
    ("log10", |lua| unary(lua, f64::log10)),
    ("max", |lua| extreme(lua, f64::gt)),
    ("min", |lua| extreme(lua, f64::lt)),
    ("mod", fmod),
    ("modf", modf),
    ("pow", |lua| binary(lua, f64::powf)),
    ("rad", |lua| unary(lua, |degrees| degrees * (PI / 180.0))),
    ("random", random),
    ("randomseed", randomseed),
    ("sin", |lua| unary(lua, f64::sin)),
    ("sinh", |lua| unary(lua, f64::sinh)),
    ("sqrt", |lua| unary(lua, f64::sqrt)),
    ("tan", |lua| unary(lua, f64::tan)),
    ("tanh", |lua| unary(lua, f64::tanh)),
];

pub(super) fn push(lua: &mut Lua<'_>) {
    push_library(lua, FUNCTIONS);
    for (name, value) in [("pi", PI), ("huge", f64::INFINITY)] {
        lua.push_number(value);
        lua.set(-2, name);
    }
}

fn unary(lua: &Lua<'_>, function: fn(f64) -> f64) -> Index {
    lua.run.charge(20);
    give(lua, function(lua.number_argument(1)))
}

fn binary(lua: &Lua<'_>, function: fn(f64, f64) -> f64) -> Index {
    lua.run.charge(20);
    give(lua, function(lua.number_argument(1), lua.number_argument(2)))
}

fn fmod(lua: &mut Lua<'_>) -> Index {
    let (dividend, divisor) = (lua.number_argument(1), lua.number_argument(2));
    // The division is long, and finds one bit at a time.
    lua.run.charge(exponent(dividend).abs_diff(exponent(divisor)) as usize);
    give(lua, dividend % divisor)
}

/// For a normal number, the power of two that it is at least half of.
fn exponent(number: f64) -> i64 {
    (number.to_bits() >> 52 & 0x7ff) as i64 - 1022
}

fn frexp(lua: &mut Lua<'_>) -> Index {
    let number = lua.number_argument(1);
    let exponent = match number {
        _ if number.is_normal() => exponent(number),
        _ if number.is_subnormal() => exponent(scale(number, 64)) - 64,
        _ => 0,
    };
    give(lua, scale(number, -exponent)) + give(lua, exponent as f64)
}

fn modf(lua: &mut Lua<'_>) -> Index {
    let number = lua.number_argument(1);
    let fraction = if number.is_infinite() { 0.0 } else { number.fract() };
    give(lua, number.trunc()) + give(lua, fraction.copysign(number))
}

fn extreme(lua: &Lua<'_>, beats: fn(&f64, &f64) -> bool) -> Index {
    let first = lua.number_argument(1);
    let others = (2..=lua.top()).map(|at| lua.number_argument(at));
    give(lua, others.fold(first, |best, other| if beats(&other, &best) { other } else { best }))
}

/// POSIX's `lrand48`, as in Redis, so that a seed gives the same numbers there and here.
fn random(lua: &mut Lua<'_>) -> Index {
    let state = lua.run.random.get().unwrap_or_else(|| lua.run.host().seed());
    let state = state.wrapping_mul(0x5_deec_e66d).wrapping_add(0xb) % (1 << 48);
    lua.run.random.set(Some(state));
    let fraction = f64::from((state >> 17) as i32 % i32::MAX) / f64::from(i32::MAX);
    let bound = |at| f64::from(truncate(lua.number_argument(at)) as i32);
    let (low, high) = match lua.top() {
        0 => return give(lua, fraction),
        1 => (1.0, bound(1)),
        2 => (bound(1), bound(2)),
        _ => lua.fail("wrong number of arguments"),
    };
    if low > high {
        lua.refuse_argument(lua.top(), "interval is empty");
    }
    give(lua, (fraction * (high - low + 1.0)).floor() + low)
}

fn randomseed(lua: &mut Lua<'_>) -> Index {
    let seed = truncate(lua.number_argument(1)) as u32;
    lua.run.random.set(Some(u64::from(seed) << 16 | 0x330e));
    0
}
