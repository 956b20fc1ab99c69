//! The ids of a stream's entries.

use std::ops::RangeInclusive;

use sealkv_resp::{Decimal, Sink, Writer};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Id {
    pub millis: u64,
    pub sequence: u64,
}

impl Id {
    pub const ZERO: Self = Self::new(0, 0);
    pub const MAX: Self = Self::new(u64::MAX, u64::MAX);
    pub const ALL: RangeInclusive<Self> = Self::ZERO..=Self::MAX;

    /// The most bytes that [`Id::write`] takes.
    pub const MAX_REPLY_LEN: usize = 48;

    pub const fn new(millis: u64, sequence: u64) -> Self {
        Self { millis, sequence }
    }

    /// Reads `millis-sequence`, or `millis` alone, which then has the `implied` sequence.
    pub fn parse(text: &[u8], implied: u64) -> Option<Self> {
        let text = str::from_utf8(Some(text).filter(|text| text.len() < 128)?).ok()?;
        let number = |text: &str| text.trim_ascii_start().parse().ok();
        Some(match text.split_once('-') {
            Some((millis, sequence)) => Self::new(number(millis)?, number(sequence)?),
            None => Self::new(number(text)?, implied),
        })
    }

    pub fn to_bits(self) -> u128 {
        u128::from(self.millis) << 64 | u128::from(self.sequence)
    }

    pub fn from_bits(bits: u128) -> Self {
        Self::new((bits >> 64) as u64, bits as u64)
    }

    pub fn next(self) -> Option<Self> {
        self.to_bits().checked_add(1).map(Self::from_bits)
    }

    pub fn previous(self) -> Option<Self> {
        self.to_bits().checked_sub(1).map(Self::from_bits)
    }

    /// Writes it as a bulk string.
    pub fn write(self, reply: &mut Writer<impl Sink>) {
        let [millis, sequence] = [self.millis, self.sequence].map(Decimal::from);
        let parts = [millis.as_bytes(), b"-", sequence.as_bytes()];
        reply.begin_bulk(parts.iter().map(|part| part.len()).sum());
        parts.into_iter().for_each(|part| reply.sink.put(part));
        reply.end_bulk();
    }
}
