//! The journal's tests.

use std::cell::Cell;

use crate::journal::Limits;

thread_local! {
    /// Replaces the sizes of the journals that this thread opens.
    pub(crate) static LIMITS: Cell<Option<Limits>> = const { Cell::new(None) };
}
