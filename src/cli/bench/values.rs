//! Keys, and values that show whether they are whole and belong to their key.
//!
//! A value is one record or, after appends, several. A record is a byte that varies from write to
//! write, and then bytes that follow from it and the key. So a check needs no memory, and it cannot
//! tell an old value of the right key from the newest.

use std::fmt;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

const PREFIX: &[u8; 6] = b"bench:";
pub const MAX_KEYS: u64 = 10_000_000_000;

/// The 16 bytes of a key. Their order is that of the numbers.
pub fn name(mut key: u64) -> [u8; 16] {
    let mut name = [0; 16];
    name[..PREFIX.len()].copy_from_slice(PREFIX);
    for digit in name[PREFIX.len()..].iter_mut().rev() {
        (*digit, key) = (b'0' + (key % 10) as u8, key / 10);
    }
    name
}

pub fn number(name: &[u8]) -> Option<u64> {
    str::from_utf8(name.strip_prefix(PREFIX)?).ok()?.parse().ok()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sizes {
    Fixed(usize),
    /// Of twenty keys, eight have 1 to 13 bytes, eleven 14 to 300, and one 301 to 4,096.
    Etc,
}

impl Sizes {
    pub fn is_large(key: u64) -> bool {
        key % 20 == 19
    }

    /// The length of a record of this key.
    pub fn of(self, key: u64) -> usize {
        let (least, most) = match (self, key % 20) {
            (Self::Fixed(len), _) => return len,
            _ if Self::is_large(key) => (301, 4096),
            (_, ..8) => (1, 13),
            _ => (14, 300),
        };
        (least + SmallRng::seed_from_u64(key).next_u64() % (most - least + 1)) as usize
    }

    /// Replaces `out` by a record.
    pub fn record(self, key: u64, variant: u8, out: &mut Vec<u8>) {
        out.resize(self.of(key), 0);
        out[0] = variant;
        SmallRng::seed_from_u64(key << 8 | u64::from(variant)).fill_bytes(&mut out[1..]);
    }

    pub fn is_sound(self, key: u64, value: &[u8], scratch: &mut Vec<u8>) -> bool {
        !value.is_empty()
            && value.chunks(self.of(key)).all(|record| {
                self.record(key, record[0], scratch);
                record == scratch
            })
    }
}

impl fmt::Display for Sizes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(len) => write!(f, "{len} bytes"),
            Self::Etc => f.write_str("1 to 4096 bytes"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_cut_or_foreign_value_is_noticed() {
        let (sizes, mut value, mut scratch) = (Sizes::Fixed(16), Vec::new(), Vec::new());
        sizes.record(7, 3, &mut value);
        let mut is_sound = |key, value: &[u8]| sizes.is_sound(key, value, &mut scratch);
        assert!(is_sound(7, &value) && is_sound(7, &value.repeat(2)));
        assert!(!is_sound(8, &value) && !is_sound(7, &value[..15]) && !is_sound(7, b""));
        for at in 0..value.len() {
            let mut changed = value.clone();
            changed[at] ^= 1;
            assert!(!is_sound(7, &changed));
        }
    }
}
