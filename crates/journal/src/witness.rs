//! The witness: one small record, kept where the host cannot roll it back.

use crate::chain::Record;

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

pub(crate) fn read(witness: &mut dyn Witness) -> Result<Option<Record>, String> {
    let unreadable = "the witness holds something other than a record of this version of sealkv";
    witness.read()?.map(|bytes| Record::decode(&bytes).ok_or(unreadable.into())).transpose()
}

pub(crate) fn swap(
    witness: &mut dyn Witness,
    expected: Option<&Record>,
    new: &Record,
) -> Result<bool, String> {
    witness.swap(expected.map(Record::encode).as_deref(), &new.encode())
}
