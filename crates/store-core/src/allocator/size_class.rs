//! The sizes that cells come in, and the places that they take.

use crate::arena::{ArenaOffset, SLAB, WORD};
use crate::cell::OVERHEAD;

/// Each slab starts with a cell of this size, which links it to the slab before it in its class.
pub(super) const SLAB_HEADER: usize = 32;

/// Up to this size there is a class for every whole number of words.
const EXACT_UP_TO: usize = 256;

/// Larger classes are the largest sizes of which this many fit in a slab.
const CELLS_IN_SLAB: [usize; 34] = [
    60, 56, 53, 50, 47, 45, 42, 40, 38, 36, 34, 32, 30, 28, 26, 24, 22, 21, 20, 18, 17, 16, 15, 14,
    13, 12, 11, 10, 9, 8, 7, 6, 5, 4,
];

const EXACT_CLASSES: usize = (EXACT_UP_TO - SLAB_HEADER) / WORD + 1;

/// Class 0 is no cell at all.
const CELL_LENS: [u16; SizeClass::COUNT] = {
    assert!(1 + EXACT_CLASSES + CELLS_IN_SLAB.len() == SizeClass::COUNT);
    let mut lens = [OVERHEAD as u16; SizeClass::COUNT];
    let mut class = 1;
    while class < SizeClass::COUNT {
        lens[class] = if class <= EXACT_CLASSES {
            SLAB_HEADER + (class - 1) * WORD
        } else {
            (SLAB - SLAB_HEADER) / CELLS_IN_SLAB[class - EXACT_CLASSES - 1] / WORD * WORD
        } as u16;
        class += 1;
    }
    lens
};

/// The smallest class for each number of words.
const CLASS_BY_WORDS: [u8; 512] = {
    let mut classes = [0; 512];
    let (mut words, mut class) = (0, 1);
    while words < classes.len() {
        if words * WORD > CELL_LENS[class] as usize {
            class += 1;
        }
        classes[words] = class as u8;
        words += 1;
    }
    classes
};

/// One of the 63 sizes of cell, from 32 to 4,088 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SizeClass(u8);

impl SizeClass {
    pub const COUNT: usize = 64;
    pub const LARGEST: Self = Self(Self::COUNT as u8 - 1);

    pub const fn from_index(index: usize) -> Self {
        Self((index % Self::COUNT) as u8)
    }

    /// The smallest class that holds a body of `len` bytes, which is at most `MAX_BODY`.
    #[inline]
    pub const fn for_body(len: usize) -> Self {
        Self(CLASS_BY_WORDS[(len + OVERHEAD).div_ceil(WORD)])
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize % Self::COUNT
    }

    #[inline]
    pub const fn cell_len(self) -> usize {
        CELL_LENS[self.index()] as usize
    }

    #[inline]
    pub const fn body_len(self) -> usize {
        self.cell_len() - OVERHEAD
    }

    pub(super) const fn cells_in_slab(self) -> usize {
        (SLAB - SLAB_HEADER) / self.cell_len()
    }
}

/// A cell's class (6 bits) and offset in words (34 bits).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place(u64);

impl Place {
    pub const NOWHERE: Self = Self(0);
    const OFFSET_BITS: u32 = 34;

    pub(super) const fn new(class: SizeClass, offset: ArenaOffset) -> Self {
        Self((class.0 as u64) << Self::OFFSET_BITS | offset.words())
    }

    #[inline]
    pub const fn from_bits(bits: u64) -> Self {
        Self(bits)
    }

    #[inline]
    pub const fn bits(self) -> u64 {
        self.0
    }

    #[inline]
    pub const fn class(self) -> SizeClass {
        SizeClass((self.0 >> Self::OFFSET_BITS) as u8)
    }

    #[inline]
    pub const fn offset(self) -> ArenaOffset {
        ArenaOffset::from_words(self.0 & ((1 << Self::OFFSET_BITS) - 1))
    }
}
