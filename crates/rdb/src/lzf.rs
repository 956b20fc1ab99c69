//! LZF, with which Redis compresses strings. Its one crate is deprecated.

/// No input grows by more: three bytes stand for at most 264.
pub(crate) const MAX_RATIO: u64 = 88;

/// Fills the empty `out` with exactly `len` bytes. `None` if `packed` stands for anything else.
pub(crate) fn expand(mut packed: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    while let Some(&control) = packed.split_off_first() {
        let (kind, low) = (usize::from(control >> 5), usize::from(control & 31));
        if kind == 0 {
            let literal = packed.split_off(..=low).filter(|it| it.len() <= len - out.len())?;
            out.extend_from_slice(literal);
            continue;
        }
        let count = kind + 2 + if kind == 7 { usize::from(*packed.split_off_first()?) } else { 0 };
        let distance = (low << 8 | usize::from(*packed.split_off_first()?)) + 1;
        let (from, end) = (out.len().checked_sub(distance)?, out.len() + count);
        if end > len {
            return None;
        }
        // A copy may overlap what it writes, and then repeats.
        while out.len() < end {
            out.extend_from_within(from..out.len().min(from + end - out.len()));
        }
    }
    (out.len() == len).then_some(())
}

#[cfg(test)]
mod tests {
    fn expand(packed: &[u8], len: usize) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        super::expand(packed, len, &mut out).map(|()| out)
    }

    #[test]
    fn an_overlapping_copy_repeats() {
        assert_eq!(expand(b"\x02abc\xe0\x01\x01", 13).unwrap(), b"abcbcbcbcbcbc");
    }

    #[test]
    fn a_wrong_length_or_distance_is_refused() {
        for (packed, len) in [
            (&b"\x02abc"[..], 2),
            (b"\x02abc", 4),
            (b"\x02ab", 3),
            (b"\x00a\x20\x01", 4),
            (b"\x00a\x20\x00", 3),
        ] {
            assert_eq!(expand(packed, len), None);
        }
    }
}
