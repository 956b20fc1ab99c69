//! The library, as its users call it.

mod batches;
mod errors;
mod expiry;
mod threads;
mod values;

fn some(text: &str) -> Option<Vec<u8>> {
    Some(text.into())
}
