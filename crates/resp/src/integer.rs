//! Integers as text, in the one spelling that Redis reads and writes.

/// Reads a decimal integer that has no `+`, no leading zero and no space, and is not `-0`.
#[must_use]
pub fn parse_integer(text: &[u8]) -> Option<i64> {
    let (negative, digits) = match text {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if !matches!(digits, [b'1'..=b'9', ..]) {
        return None;
    }
    let magnitude = digits.iter().try_fold(0u64, |sum, &digit| {
        let digit = digit.is_ascii_digit().then(|| u64::from(digit - b'0'))?;
        sum.checked_mul(10)?.checked_add(digit)
    })?;
    if negative { 0i64.checked_sub_unsigned(magnitude) } else { i64::try_from(magnitude).ok() }
}

/// The decimal text of an integer, on the stack.
#[derive(Clone, Copy)]
pub struct Decimal {
    text: [u8; Self::MAX_LEN],
    start: usize,
}

impl Decimal {
    /// The length of the longest text.
    pub const MAX_LEN: usize = 20;

    /// The text.
    #[must_use]
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.text[self.start..]
    }
}

impl From<u64> for Decimal {
    #[inline]
    fn from(mut value: u64) -> Self {
        let mut decimal = Self { text: [0; Self::MAX_LEN], start: Self::MAX_LEN };
        loop {
            decimal.start -= 1;
            decimal.text[decimal.start] = b'0' + (value % 10) as u8;
            value /= 10;
            if value == 0 {
                return decimal;
            }
        }
    }
}

impl From<i64> for Decimal {
    #[inline]
    fn from(value: i64) -> Self {
        let mut decimal = Self::from(value.unsigned_abs());
        if value < 0 {
            decimal.start -= 1;
            decimal.text[decimal.start] = b'-';
        }
        decimal
    }
}
