//! Random choices for sampling. Nothing secret depends on them.

/// The SplitMix64 generator.
pub(crate) struct Dice(pub u64);

impl Dice {
    /// A number below `bound`, or 0 if `bound` is 0.
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((u128::from(mixed ^ mixed >> 31) * u128::from(bound)) >> 64) as u64
    }
}

/// The index at which the running sum of `weights` passes `target`.
pub(crate) fn weighted_index(
    mut weights: impl Iterator<Item = u64>,
    mut target: u64,
) -> Option<usize> {
    weights.position(|weight| {
        let here = target < weight;
        target = target.saturating_sub(weight);
        here
    })
}
