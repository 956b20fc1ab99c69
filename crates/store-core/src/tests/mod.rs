//! The engine's tests. They are inside the crate so that they can record nonces and take checks out.

mod cipher;
pub mod spy;

use std::vec::Vec;

use crate::dice::Dice;

fn random_bytes(dice: &mut Dice, len: usize) -> Vec<u8> {
    (0..len).map(|_| dice.below(256) as u8).collect()
}
