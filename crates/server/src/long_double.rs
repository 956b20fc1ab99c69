//! The 80-bit `long double` in which Valkey does `INCRBYFLOAT` on x86-64.
//!
//! `rustc_apfloat` rounds and adds. This module gives it only text that C's `strtold` takes, of
//! bounded length and exponent, and prints as `%.17Lf` does.

use std::fmt::Write;

use rustc_apfloat::ieee::X87DoubleExtended;
use rustc_apfloat::{Float, Round, Status};

/// The longest text that Valkey reads as a number.
pub(crate) const MAX_TEXT_LEN: usize = 5 * 1024 - 1;

/// No run of digits brings a number with a larger exponent back into range.
const MAX_EXPONENT: i32 = 99_999;

const DECIMALS: usize = 17;

#[derive(Clone, Copy)]
pub(crate) struct LongDouble(X87DoubleExtended);

impl LongDouble {
    pub const ZERO: Self = Self(X87DoubleExtended::ZERO);

    /// Reads decimal or hexadecimal text, or an infinity. NaN is refused, and so is a number that
    /// would round to an infinity or to zero. `work` is overwritten.
    pub fn parse(text: &[u8], work: &mut String) -> Option<Self> {
        let text = str::from_utf8(text).ok().filter(|text| text.len() <= MAX_TEXT_LEN)?;
        let (negative, text) = split_sign(text);
        let magnitude = if ["inf", "infinity"].iter().any(|name| text.eq_ignore_ascii_case(name)) {
            X87DoubleExtended::INFINITY
        } else {
            parse_finite(text, work)?
        };
        Some(Self(if negative { -magnitude } else { magnitude }))
    }

    /// About how many digits it takes to write this number out. Reading and printing cost by it.
    pub fn digits(self) -> usize {
        if self.0.is_finite_non_zero() { self.0.ilogb().unsigned_abs() as usize / 3 } else { 0 }
    }

    /// The sum, unless it is an infinity or NaN.
    pub fn checked_add(self, other: Self) -> Option<Self> {
        Some((self.0 + other.0).value).filter(|sum| sum.is_finite()).map(Self)
    }

    /// Replaces `text` with this finite number, rounded to 17 decimals, without trailing zeros.
    pub fn print(self, text: &mut String) {
        text.clear();
        let bits = self.0.to_bits();
        let significand = bits as u64;
        // The number is `significand` times two to this power.
        let exponent = ((bits >> 64) as i32 & 0x7fff) - 16383 - 63;
        if self.0.is_negative() {
            text.push('-');
        }
        if exponent >= 0 {
            return print_integer(significand, exponent.unsigned_abs(), text);
        }
        let unit = 10u128.pow(DECIMALS as u32);
        let scaled =
            shift_rounding_to_even(u128::from(significand) * unit, exponent.unsigned_abs());
        if scaled == 0 {
            text.clear();
        }
        let _ = write!(text, "{}.{:0DECIMALS$}", scaled / unit, scaled % unit);
        text.truncate(text.trim_end_matches('0').trim_end_matches('.').len());
    }
}

fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['+', '-']).unwrap_or(text))
}

fn parse_finite(text: &str, work: &mut String) -> Option<X87DoubleExtended> {
    let (prefix, radix, markers, text) = match text.get(..2) {
        Some("0x" | "0X") => ("0x", 16, ['p', 'P'], &text[2..]),
        _ => ("", 10, ['e', 'E'], text),
    };
    let (digits, exponent) = text.split_once(markers).unwrap_or((text, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (exponent_negative, exponent) = split_sign(exponent);
    let all_digits = |text: &str, radix| text.chars().all(|digit| digit.is_digit(radix));
    let valid = all_digits(whole, radix) && all_digits(fraction, radix) && all_digits(exponent, 10);
    if !valid || whole.len() + fraction.len() == 0 || exponent.is_empty() {
        return None;
    }
    let exponent = exponent.parse().unwrap_or(MAX_EXPONENT).min(MAX_EXPONENT);
    let exponent = if exponent_negative { -exponent } else { exponent };

    work.clear();
    let _ = write!(work, "{prefix}0{whole}.{fraction}{}{exponent}", markers[0]);
    let parsed = X87DoubleExtended::from_str_r(work, Round::NearestTiesToEven).ok()?;
    let vanished = parsed.value.is_zero() && parsed.status != Status::OK;
    (parsed.value.is_finite() && !vanished).then_some(parsed.value)
}

/// `value` is below 2^127.
fn shift_rounding_to_even(value: u128, shift: u32) -> u128 {
    let Some(kept) = value.checked_shr(shift) else { return 0 };
    let (dropped, half) = (value - (kept << shift), 1 << (shift - 1));
    kept + u128::from(dropped > half || (dropped == half && kept % 2 == 1))
}

/// Appends all digits of `significand` times two to the power of `exponent`.
fn print_integer(significand: u64, mut exponent: u32, text: &mut String) {
    const BASE: u64 = 1_000_000_000;
    // Nine digits each, the lowest first. The largest number has 4,933 digits.
    let mut limbs = [0; 550];
    limbs[..3].copy_from_slice(&[
        significand % BASE,
        significand / BASE % BASE,
        significand / BASE / BASE,
    ]);
    let mut len = 3;
    while exponent > 0 {
        let shift = exponent.min(29);
        exponent -= shift;
        let mut carry = 0;
        for limb in &mut limbs[..len] {
            carry += *limb << shift;
            (*limb, carry) = (carry % BASE, carry / BASE);
        }
        limbs[len] = carry;
        len += usize::from(carry != 0);
    }
    let _ = write!(text, "{}", limbs[len - 1]);
    for limb in limbs[..len - 1].iter().rev() {
        let _ = write!(text, "{limb:09}");
    }
}
