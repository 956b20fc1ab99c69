//! The way of an effect to the disk: a thread's `recorder`, the shared `queue`, and the `writer`,
//! which appends to the current `segment` and moves the witness.

pub(crate) mod queue;
pub(crate) mod recorder;
pub(crate) mod segment;
pub(crate) mod writer;
