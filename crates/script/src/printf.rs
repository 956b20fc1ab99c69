//! Prints one value as C's `printf` does.

/// One conversion, such as `%-8.3f`. Lua allows two digits for the width and for the precision.
#[derive(Clone, Copy, Default)]
pub(crate) struct Format {
    is_left_aligned: bool,
    pads_with_zeros: bool,
    is_alternative: bool,
    /// What stands before a number that is not negative.
    plus: &'static str,
    width: usize,
    precision: Option<usize>,
    conversion: u8,
}

impl Format {
    /// `%.{precision}g`.
    pub fn general(precision: usize) -> Self {
        Self { precision: Some(precision), conversion: b'g', ..Self::default() }
    }

    pub fn parse(text: &[u8]) -> Self {
        let mut format = Self::default();
        for &byte in text {
            match (byte, &mut format.precision) {
                (b'0'..=b'9', Some(precision)) => {
                    *precision = *precision * 10 + usize::from(byte - b'0');
                }
                (b'0', None) if format.width == 0 => format.pads_with_zeros = true,
                (b'0'..=b'9', None) => format.width = format.width * 10 + usize::from(byte - b'0'),
                (b'.', precision) => *precision = Some(0),
                (b'-', _) => format.is_left_aligned = true,
                (b'#', _) => format.is_alternative = true,
                (b'+', _) => format.plus = "+",
                (b' ', _) if format.plus.is_empty() => format.plus = " ",
                _ => format.conversion = byte,
            }
        }
        format
    }

    /// What it costs to print `len` bytes in this way.
    pub fn steps(self, len: usize) -> usize {
        // Rounding may take big numbers.
        let is_long = len > 24 || self.precision > Some(17);
        50 + len * if is_long && b"eEfgG".contains(&self.conversion) { 200 } else { 8 }
    }

    fn pad(self, prefix: &str, body: &[u8], with_zeros: bool) -> Vec<u8> {
        let mut text = [prefix.as_bytes(), body].concat();
        let (at, filler) = match (self.is_left_aligned, with_zeros && self.pads_with_zeros) {
            (true, _) => (text.len(), b' '),
            (false, true) => (prefix.len(), b'0'),
            (false, false) => (0, b' '),
        };
        text.splice(at..at, std::iter::repeat_n(filler, self.width.saturating_sub(text.len())));
        text
    }

    pub fn string(self, bytes: impl Iterator<Item = u8>) -> Vec<u8> {
        self.pad("", &bytes.take(self.precision.unwrap_or(usize::MAX)).collect::<Vec<_>>(), false)
    }

    pub fn integer(self, value: i64) -> Vec<u8> {
        let marked = |mark| if self.is_alternative && value != 0 { mark } else { "" };
        let (prefix, digits) = match self.conversion {
            b'c' => return self.pad("", &[value as u8], false),
            b'o' => ("", format!("{value:o}")),
            b'u' => ("", (value as u64).to_string()),
            b'x' => (marked("0x"), format!("{value:x}")),
            b'X' => (marked("0X"), format!("{value:X}")),
            _ => (if value < 0 { "-" } else { self.plus }, value.unsigned_abs().to_string()),
        };
        let digits = digits.trim_start_matches('0');
        let mut least = self.precision.unwrap_or(1);
        if self.conversion == b'o' && self.is_alternative {
            least = least.max(digits.len() + 1);
        }
        self.pad(prefix, format!("{digits:0>least$}").as_bytes(), self.precision.is_none())
    }

    pub fn double(self, value: f64) -> Vec<u8> {
        let (magnitude, precision) = (value.abs(), self.precision.unwrap_or(6));
        let mut body = match self.conversion.to_ascii_lowercase() {
            _ if value.is_nan() => "nan".into(),
            _ if value.is_infinite() => "inf".into(),
            b'f' => self.with_point(format!("{magnitude:.precision$}")),
            b'e' => {
                let (digits, exponent) = scientific(magnitude, precision);
                format!("{}e{exponent:+03}", self.with_point(digits))
            }
            _ => self.shorter(magnitude, precision.max(1)),
        };
        if self.conversion.is_ascii_uppercase() {
            body.make_ascii_uppercase();
        }
        let sign = if value.is_sign_negative() { "-" } else { self.plus };
        self.pad(sign, body.as_bytes(), value.is_finite())
    }

    fn with_point(self, digits: String) -> String {
        if self.is_alternative && !digits.contains('.') { digits + "." } else { digits }
    }

    /// `%g`.
    fn shorter(self, magnitude: f64, precision: usize) -> String {
        let whole = magnitude as u64;
        if whole as f64 == magnitude
            && whole < 10u64.pow(precision.min(15) as u32)
            && !self.is_alternative
        {
            return whole.to_string();
        }
        let trim = |digits: String| match digits.contains('.') && !self.is_alternative {
            true => digits.trim_end_matches('0').trim_end_matches('.').into(),
            false => self.with_point(digits),
        };
        let (digits, exponent) = scientific(magnitude, precision - 1);
        if (-4..precision as i32).contains(&exponent) {
            let places = (precision as i32 - 1 - exponent) as usize;
            trim(format!("{magnitude:.places$}"))
        } else {
            format!("{}e{exponent:+03}", trim(digits))
        }
    }
}

fn scientific(magnitude: f64, places: usize) -> (String, i32) {
    let text = format!("{magnitude:.places$e}");
    let (digits, exponent) = text.split_once('e').unwrap_or_default();
    (digits.into(), exponent.parse().unwrap_or(0))
}
