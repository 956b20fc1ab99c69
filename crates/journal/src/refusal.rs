//! Why a store does not start. Each message names the cause and the way out.

use std::{fmt, io};

use sealkv_store_core::ConfigError;

use crate::Failure;
use crate::names::Name;

const PUT_BACK: &str =
    "put the store's latest files back, or roll it back on purpose with `sealkv restore`";

/// Why a store does not start. A refusal changes neither the store's data nor its witness.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The kind of cause.
    pub cause: Cause,
    text: String,
}

/// The kinds of [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The witness knows later files.
    Older,
    /// The log ends before the witness's head.
    Cut,
    /// The log takes another way than the witness's.
    Forked,
    /// A file was changed.
    Damaged,
    /// A file is gone.
    Missing,
    /// A file or the witness belongs to another store.
    Foreign,
    /// The folder has no store, and the witness has.
    Emptied,
    /// This machine's or this recovery key does not open the files.
    WrongKey,
    /// A later version of sealkv wrote a file.
    NewerFormat,
    /// The witness has lost its record, or holds an older one than the folder allows.
    WitnessBehind,
    /// The witness does not answer.
    WitnessAway,
    /// The folder to restore into has a store.
    Occupied,
    /// A setting is out of range.
    Settings,
    /// The disk, memory or the platform failed.
    Host,
}

impl Cause {
    /// Whether the files are other than the store left them.
    #[must_use]
    pub fn is_tampering(self) -> bool {
        use Cause::{Cut, Damaged, Emptied, Foreign, Forked, Missing, Older, WitnessBehind};
        matches!(self, Older | Cut | Forked | Damaged | Missing | Foreign | Emptied | WitnessBehind)
    }
}

impl Refusal {
    pub(crate) fn new(cause: Cause, text: impl Into<String>) -> Self {
        Self { cause, text: text.into() }
    }

    /// A refusal whose way out is to bring the right files back.
    pub(crate) fn of_files(cause: Cause, what: impl fmt::Display) -> Self {
        Self::new(cause, format!("{what}; {PUT_BACK}"))
    }

    /// The cause, without the way out.
    pub(crate) fn what(&self) -> &str {
        self.text.split("; ").next().unwrap_or_default()
    }

    pub(crate) fn damaged(name: Name, offset: u64) -> Self {
        let what = format_args!("{name} is damaged or was changed, at or after byte {offset}");
        Self::of_files(Cause::Damaged, what)
    }

    pub(crate) fn missing(what: impl fmt::Display) -> Self {
        Self::of_files(Cause::Missing, format_args!("{what} is missing"))
    }

    pub(crate) fn foreign(one: Name, other: Name) -> Self {
        let text = format!(
            "{one} and {other} belong to different stores, so one is a foreign file; keep one store's files in the folder"
        );
        Self::new(Cause::Foreign, text)
    }

    pub(crate) fn witness_away(cause: String) -> Self {
        let text = format!("{cause}; a store starts only with its witness, so bring that back");
        Self::new(Cause::WitnessAway, text)
    }

    pub(crate) fn host(cause: impl fmt::Display) -> Self {
        Self::new(Cause::Host, cause.to_string())
    }

    pub(crate) fn unreadable(name: impl fmt::Display, error: &io::Error) -> Self {
        Self::host(format_args!("cannot read {name}: {error}"))
    }
}

impl From<ConfigError> for Refusal {
    fn from(error: ConfigError) -> Self {
        let cause = if error == ConfigError::Arena { Cause::Host } else { Cause::Settings };
        Self::new(cause, error.to_string())
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::host(failure)
    }
}

impl From<sealkv_store_core::Error> for Refusal {
    fn from(error: sealkv_store_core::Error) -> Self {
        Self::host(format_args!("cannot load the data: {error}"))
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let is_tampering = refusal.cause.is_tampering() || refusal.cause == Cause::WrongKey;
        let kind = if is_tampering { Self::Integrity } else { Self::Unavailable };
        // A running store has another way out than one that cannot start.
        kind(refusal.what().into())
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Refusal {}
