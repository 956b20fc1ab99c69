//! Reads numbers as C's `strtod` and `strtoul` do: each returns the value of the longest numeral at
//! the start of a text and where that ends, which is 0 if there is none.

/// What it costs to read a numeral of `len` bytes.
pub(crate) fn steps(len: usize) -> usize {
    // Beyond 19 digits, rounding may take big numbers.
    if len < 20 { 10 + len } else { 2000 + len }
}

/// Whether it is negative, and where it goes on after spaces and a sign.
fn read_sign(text: &[u8]) -> (bool, usize) {
    let at = text.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
    (text.get(at) == Some(&b'-'), at + usize::from(matches!(text.get(at), Some(b'-' | b'+'))))
}

fn digits(text: &[u8], radix: u32) -> impl Iterator<Item = u32> {
    text.iter().map_while(move |&byte| char::from(byte).to_digit(radix))
}

pub(crate) fn starts_with_word(text: &[u8], word: &str) -> bool {
    text.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
}

/// The length of the digits with their point, or 0 if there is no digit.
fn significand_len(text: &[u8], radix: u32) -> usize {
    let whole = digits(text, radix).count();
    match text[whole..].strip_prefix(b".").map(|rest| digits(rest, radix).count()) {
        Some(fraction) if whole + fraction > 0 => whole + 1 + fraction,
        _ => whole,
    }
}

/// An exponent after its `letter`, and the length of both.
fn read_exponent(text: &[u8], letter: &str) -> (i64, usize) {
    if !starts_with_word(text, letter) {
        return (0, 0);
    }
    let start = 1 + usize::from(matches!(text.get(1), Some(b'-' | b'+')));
    let add =
        |(value, len): (i64, usize), digit| ((value * 10 + i64::from(digit)).min(1 << 40), len + 1);
    match digits(&text[start..], 10).fold((0, 0), add) {
        (_, 0) => (0, 0),
        (value, len) => (if text[1] == b'-' { -value } else { value }, start + len),
    }
}

pub(crate) fn read_double(text: &[u8]) -> (f64, usize) {
    let (is_negative, start) = read_sign(text);
    let text = &text[start..];
    let words = [("infinity", f64::INFINITY), ("inf", f64::INFINITY), ("nan", f64::NAN)];
    let (magnitude, len) = if starts_with_word(text, "0x")
        && let len @ 1.. = significand_len(&text[2..], 16)
    {
        let (exponent, exponent_len) = read_exponent(&text[2 + len..], "p");
        (hexadecimal(&text[2..2 + len], exponent), 2 + len + exponent_len)
    } else if let len @ 1.. = significand_len(text, 10) {
        let len = len + read_exponent(&text[len..], "e").1;
        (str::from_utf8(&text[..len]).ok().and_then(|it| it.parse().ok()).unwrap_or(0.0), len)
    } else if let Some((word, value)) = words.iter().find(|it| starts_with_word(text, it.0)) {
        (*value, word.len())
    } else {
        return (0.0, 0);
    };
    (if is_negative { -magnitude } else { magnitude }, start + len)
}

fn hexadecimal(significand: &[u8], mut exponent: i64) -> f64 {
    let (mut bits, mut is_fraction) = (0u64, false);
    for &byte in significand {
        match char::from(byte).to_digit(16) {
            None => is_fraction = true,
            Some(digit) if bits >> 60 == 0 => {
                bits = bits << 4 | u64::from(digit);
                exponent -= 4 * i64::from(is_fraction);
            }
            // The last bit remembers for rounding that something was dropped.
            Some(digit) => {
                bits |= u64::from(digit != 0);
                exponent += 4 * i64::from(!is_fraction);
            }
        }
    }
    scale(bits as f64, exponent)
}

/// `number` times two to the power of `exponent`.
pub(crate) fn scale(number: f64, exponent: i64) -> f64 {
    let power = |exponent: i64| f64::from_bits(((1023 + exponent) as u64) << 52);
    let exponent = exponent.clamp(-2200, 2200);
    let third = exponent / 3;
    number * power(third) * power(third) * power(exponent - 2 * third)
}

/// The radix is from 2 to 36.
pub(crate) fn read_unsigned(text: &[u8], radix: u32) -> (u64, usize) {
    let (is_negative, mut start) = read_sign(text);
    let rest = &text[start..];
    if radix == 16 && starts_with_word(rest, "0x") && digits(&rest[2..], 16).next().is_some() {
        start += 2;
    }
    let add = |value: u64, digit: u32| value.checked_mul(radix.into())?.checked_add(digit.into());
    let value = digits(&text[start..], radix).try_fold(0, add);
    let value = value.map_or(u64::MAX, |it| if is_negative { it.wrapping_neg() } else { it });
    match digits(&text[start..], radix).count() {
        0 => (0, 0),
        len => (value, start + len),
    }
}

/// What a cast in C makes of a number on x86-64, where Redis mostly runs.
pub(crate) fn truncate(number: f64) -> i64 {
    if number.abs() < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}
