//! The scores of sorted sets as text.
//!
//! Valkey prints them by Loitsch's Grisu2, whose digits always read back as the same number but are
//! not always the fewest. Clients compare the text, so this is Grisu2 too.

use std::io::Write;
use std::sync::OnceLock;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::X87DoubleExtended;

/// Reads a bound of a range: any number but NaN, rounded if it is out of range. Empty text is 0.
pub(crate) fn parse_bound(text: &[u8]) -> Option<f64> {
    let number: f64 =
        if text.is_empty() { 0.0 } else { str::from_utf8(text).ok()?.parse().ok()? };
    (!number.is_nan()).then_some(number)
}

/// Reads a score. A number that would round to an infinity or to zero is refused.
pub(crate) fn parse(text: &[u8]) -> Option<f64> {
    let number = parse_bound(text).filter(|_| !text.is_empty())?;
    let mut significand = text.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    let is_extreme = number == 0.0 || number.is_infinite();
    (!is_extreme || !significand.any(|byte| matches!(byte, b'1'..=b'9'))).then_some(number)
}

/// Room for any printed number.
pub(crate) type Text = [u8; 32];

/// Prints a number that is not NaN.
pub(crate) fn print(number: f64, text: &mut Text) -> &[u8] {
    let mut rest = &mut text[..];
    let (sign, magnitude) = (if number.is_sign_negative() { "-" } else { "" }, number.abs());
    let written = if magnitude.is_infinite() {
        write!(rest, "{sign}inf")
    } else if magnitude.fract() == 0.0 && magnitude <= (1u64 << 62) as f64 {
        write!(rest, "{sign}{}", magnitude as u64)
    } else {
        let (digits, scale) = grisu2(magnitude);
        let len = digits.ilog10() as i32 + 1;
        let (exponent, places) = (scale + len - 1, scale.unsigned_abs() as usize);
        let split = |places: usize| {
            let (digits, unit) = (u128::from(digits), 10u128.pow(places as u32));
            (digits / unit, digits % unit)
        };
        if (0..8).contains(&scale) {
            write!(rest, "{sign}{digits}{:0<places$}", "")
        } else if scale < 0 && (scale > -7 || exponent.abs() < 4) {
            let (whole, fraction) = split(places);
            write!(rest, "{sign}{whole}.{fraction:0places$}")
        } else if len == 1 {
            write!(rest, "{sign}{digits}e{exponent:+}")
        } else {
            let places = len as usize - 1;
            let (whole, fraction) = split(places);
            write!(rest, "{sign}{whole}.{fraction:0places$}e{exponent:+}")
        }
    };
    debug_assert!(written.is_ok());
    let len = size_of::<Text>() - rest.len();
    &text[..len]
}

/// Every eighth power of ten from 10^-348, as a significand of 64 bits and a power of two.
fn power_of_ten(index: i32) -> (u64, i32) {
    static POWERS: [OnceLock<(u64, i32)>; 87] = [const { OnceLock::new() }; 87];
    *POWERS[index as usize].get_or_init(|| {
        let power = format!("1e{}", 8 * index - 348).parse::<X87DoubleExtended>();
        let bits = power.map_or(0, Float::to_bits);
        (bits as u64, (bits >> 64) as i32 - 16383 - 63)
    })
}

/// A positive finite number as digits times a power of ten.
fn grisu2(number: f64) -> (u64, i32) {
    const HIDDEN: u64 = 1 << 52;
    let (significand, exponent) = match (number.to_bits() % HIDDEN, number.to_bits() / HIDDEN) {
        (fraction, 0) => (fraction, -1074),
        (fraction, biased) => (fraction + HIDDEN, biased as i32 - 1075),
    };
    // The number, and the points halfway to its neighbours, with the top bit set.
    let shift = significand.leading_zeros();
    let (middle, half) = (significand << shift, 1 << (shift - 1));
    let (low, high) = (middle - if significand == HIDDEN { half / 2 } else { half }, middle + half);
    let exponent = exponent - shift as i32;

    let mut index = ((f64::from(-exponent - 87) * std::f64::consts::LOG10_2) as i32 + 348) / 8;
    let (power, point) = loop {
        let (power, its_exponent) = power_of_ten(index);
        match -(exponent + its_exponent + 64) {
            61.. => index += 1,
            ..32 => index -= 1,
            point => break (u128::from(power), point),
        }
    };
    let scaled = |value: u64| (u128::from(value) * power + (1 << 63)) >> 64;
    let mut rest = scaled(high) - 1;
    let (mut slack, mut excess) = (rest - scaled(low) - 1, rest - scaled(middle));

    // Digits of the upper point are taken until what is left of it is within the slack.
    let (mut digits, mut place, mut unit) = (0, 10, 10u128.pow(10) << point);
    while rest > slack || (place < 0 && rest == slack) {
        if place > 0 {
            unit /= 10;
        } else {
            (rest, slack, excess) = (rest * 10, slack * 10, excess * 10);
        }
        (digits, rest, place) = (digits * 10 + (rest / unit) as u64, rest % unit, place - 1);
    }
    while rest < excess && slack - rest >= unit && 2 * (excess - rest) > unit {
        (digits, rest) = (digits - 1, rest + unit);
    }
    (digits, place + 348 - 8 * index)
}
