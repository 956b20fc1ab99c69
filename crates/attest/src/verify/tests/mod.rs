//! They stand inside the crate because the one real quote vouches for other data than any claims.

mod hardware;
mod simulated;
