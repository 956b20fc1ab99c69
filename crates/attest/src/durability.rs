//! How a store says that it is kept, and what that leaves its host free to do.

use std::fmt;

/// What a store's replies wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fsync {
    /// The log and the witness.
    Always = 1,
    /// Nothing. The log is synced and witnessed every second.
    EverySec = 2,
    /// Nothing. Only snapshots and clean stops are witnessed.
    No = 3,
}

/// Where a store's witness is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WitnessKind {
    /// In a file on the store's host.
    File = 1,
    /// In etcd, over TLS that ends on the trusted side.
    Etcd = 2,
}

/// How a store with a folder is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Durability {
    /// What replies wait for.
    pub fsync: Fsync,
    /// Where the witness is.
    pub witness: WitnessKind,
    /// Whether reads also ask the witness, so that an instance that was replaced answers none.
    pub strict_reads: bool,
}

impl Durability {
    /// A sentence for each half that is missing from the recipe against rollback, which is
    /// [`Fsync::Always`] with a remote witness.
    pub fn gaps(self) -> impl Iterator<Item = &'static str> {
        let fsync = match self.fsync {
            Fsync::Always => None,
            Fsync::EverySec => Some(
                "fsync is everysec, not always: a crash or the host can undo about a second of \
                 acknowledged writes",
            ),
            Fsync::No => Some(
                "fsync is no, not always: a crash or the host can undo all writes since the last \
                 snapshot or clean stop",
            ),
        };
        let witness = (self.witness == WitnessKind::File).then_some(
            "the witness is a file, not a remote etcd: whoever can replace that file can roll the \
             store back or clone it",
        );
        fsync.into_iter().chain(witness)
    }

    /// Three zeros stand for a store in memory only.
    pub(crate) fn encode(durability: Option<Self>) -> [u8; 3] {
        durability.map_or([0; 3], |it| [it.fsync as u8, it.witness as u8, it.strict_reads.into()])
    }

    /// The outer `None` is for bytes that [`Durability::encode`] never gives.
    pub(crate) fn decode(bytes: [u8; 3]) -> Option<Option<Self>> {
        let [fsync, witness, strict_reads @ (0 | 1)] = bytes else { return None };
        if bytes == [0; 3] {
            return Some(None);
        }
        let levels = [Fsync::Always, Fsync::EverySec, Fsync::No];
        let kinds = [WitnessKind::File, WitnessKind::Etcd];
        Some(Some(Self {
            fsync: levels.into_iter().find(|level| *level as u8 == fsync)?,
            witness: kinds.into_iter().find(|kind| *kind as u8 == witness)?,
            strict_reads: strict_reads == 1,
        }))
    }
}

impl fmt::Display for Fsync {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Always => "always",
            Self::EverySec => "everysec",
            Self::No => "no",
        })
    }
}

impl fmt::Display for WitnessKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::File => "file",
            Self::Etcd => "etcd",
        })
    }
}

impl fmt::Display for Durability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let reads = if self.strict_reads { ", strict reads" } else { "" };
        write!(f, "fsync {}, {} witness{reads}", self.fsync, self.witness)
    }
}
