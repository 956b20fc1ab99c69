//! The course of a server's life, as the trusted side tells it in every mode.

use crate::Violation;
use crate::wire::{Reader, message};

/// What has happened. No text here holds a key or a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum News {
    /// 1: the workers can be driven. They answer `LOADING` until [`News::Serving`].
    Ready,
    /// 2: the store is loaded. These lines say what it is, and where its data came from.
    Serving(String),
    /// 3: a line for the operator.
    Notice(String),
    /// 4: a load, a check or a restore has come this many thousandths of its way.
    Progress(u64),
    /// 5: a restore has ended, so the host should stop the workers.
    Restored,
    /// 6: another instance has taken the store over, so the host should stop the workers.
    Fenced,
    /// 7: the last news of a check that found nothing wrong, with its report.
    Verified(String),
    /// 8: the last news of a clean stop.
    Closed,
    /// 9: it will not start, or cannot go on, for this reason.
    Failed(String),
}

impl News {
    pub(super) fn encode(&self) -> Vec<u8> {
        match self {
            Self::Ready => message(&[1], ""),
            Self::Serving(lines) => message(&[2], lines),
            Self::Notice(line) => message(&[3], line),
            Self::Progress(permille) => message(&[4, *permille], ""),
            Self::Restored => message(&[5], ""),
            Self::Fenced => message(&[6], ""),
            Self::Verified(report) => message(&[7], report),
            Self::Closed => message(&[8], ""),
            Self::Failed(reason) => message(&[9], reason),
        }
    }

    pub(super) fn decode(reader: &mut Reader<'_>) -> Result<Self, Violation> {
        Ok(match reader.word()? {
            1 => Self::Ready,
            2 => Self::Serving(reader.text()?),
            3 => Self::Notice(reader.text()?),
            4 => Self::Progress(reader.word()?),
            5 => Self::Restored,
            6 => Self::Fenced,
            7 => Self::Verified(reader.text()?),
            8 => Self::Closed,
            9 => Self::Failed(reader.text()?),
            _ => return Err(Violation::Message),
        })
    }
}
