//! The one error of a start and of a stop.

use std::{fmt, io};

use sealkv_actors::Violation;
use sealkv_server::SettingsError;

/// Why the server did not start or cannot go on, in words for the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(String);

impl Failure {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::new(format!("the host broke a mailbox: {violation}"))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(error.to_string())
    }
}

impl From<SettingsError> for Failure {
    fn from(error: SettingsError) -> Self {
        match error {
            SettingsError::BudgetTooSmall { .. } => Self::new(format!("--buffer-memory: {error}")),
            _ => Self::new(error.to_string()),
        }
    }
}
