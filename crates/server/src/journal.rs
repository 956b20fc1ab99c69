//! Where effects go, and what decides when a reply may leave.

use sealkv_store_core::{EffectSink, NoEffects};

/// A place in the one order of all effects on a store.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position(pub u64);

/// One worker's way into the record of effects.
///
/// After each batch the worker stamps its replies with [`Journal::recorded`]. It sends a reply, and
/// those behind it on the same connection, only once [`Journal::released`] has reached that stamp.
/// Reads are stamped too, since they reveal writes. Neither position ever falls.
pub trait Journal: EffectSink + Send {
    /// The position after the last effect that any worker has committed.
    fn recorded(&self) -> Position;

    /// The position up to which effects may be revealed. The worker asks in every run.
    fn released(&self) -> Position;
}

impl Journal for NoEffects {
    fn recorded(&self) -> Position {
        Position(0)
    }

    fn released(&self) -> Position {
        Position(0)
    }
}
