//! Classes of keyspace events, in the letters of `notify-keyspace-events`.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) struct Events(pub(super) u16);

/// The letter of each bit, in the order in which Valkey prints them.
const LETTERS: &[u8] = b"g$lshzxetdnKEm";

impl Events {
    pub const GENERIC: Self = Self(1);
    pub const STRING: Self = Self(1 << 1);
    pub const LIST: Self = Self(1 << 2);
    pub const SET: Self = Self(1 << 3);
    pub const HASH: Self = Self(1 << 4);
    pub const SORTED_SET: Self = Self(1 << 5);
    pub const EXPIRED: Self = Self(1 << 6);
    pub const EVICTED: Self = Self(1 << 7);
    pub const STREAM: Self = Self(1 << 8);
    pub const NEW: Self = Self(1 << 10);
    pub const KEY_MISS: Self = Self(1 << 13);
    pub(super) const BY_KEY: Self = Self(1 << 11);
    pub(super) const BY_EVENT: Self = Self(1 << 12);
    /// What `A` stands for.
    const ALL: Self = Self((1 << 10) - 1);
}

impl Events {
    pub fn parse(letters: &[u8]) -> Result<Self, &'static str> {
        letters.iter().try_fold(Self(0), |all, letter| {
            match LETTERS.iter().position(|known| known == letter) {
                Some(bit) => Ok(Self(all.0 | 1 << bit)),
                None if *letter == b'A' => Ok(Self(all.0 | Self::ALL.0)),
                None => Err("Invalid event class character. Use 'Ag$lshzxeKEtmdn'."),
            }
        })
    }

    #[inline]
    pub(super) fn has(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl fmt::Display for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0;
        if self.has(Self::ALL) {
            f.write_str("A")?;
            rest &= !Self::ALL.0;
        }
        let mut chosen = LETTERS.iter().enumerate().filter(|(bit, _)| rest >> bit & 1 == 1);
        chosen.try_for_each(|(_, letter)| write!(f, "{}", char::from(*letter)))
    }
}
