//! The witness: one small record, kept where the host cannot roll it back.

/// The most bytes in a witness's record.
pub const MAX_RECORD_LEN: usize = 256;

/// A linearizable register. Every call must end within a few seconds.
///
/// An error says, in words for the operator, which witness failed and how.
pub trait Witness: Send {
    /// The record, or `None` if there has never been one. It writes nothing.
    fn read(&mut self) -> Result<Option<Vec<u8>>, String>;

    /// Durably replaces the record with `new` if it is `expected`, and returns whether it was.
    ///
    /// After an error the swap may have happened, or may still happen at any later time.
    fn swap(&mut self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, String>;
}
