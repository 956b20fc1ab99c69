//! How a store with a folder is kept: what the host offers, and what it asks for.

use std::fmt;
use std::sync::Arc;

use sealkv_attest::{Mode, Ownership, WitnessKind};
use sealkv_journal::etcd::EtcdTls;
use sealkv_journal::{Fsync, Report, Surroundings, Witness};

use crate::SettingsError;

/// Where a witness is. It has no `Debug`, since it may hold a private key.
#[derive(Clone, PartialEq, Eq)]
pub enum WitnessAddress {
    /// A file on the host. `None` is the host's default, beside the folder.
    File(Option<String>),
    /// A key in etcd.
    Etcd {
        /// Where etcd is, and which key.
        url: String,
        /// What mutual TLS with it needs.
        tls: EtcdTls,
    },
}

/// The host's ways to witnesses.
pub trait Witnesses: Send + Sync {
    /// The witness at `address`. Nothing is touched until it is used.
    ///
    /// # Errors
    /// The address cannot be used, for the reason given.
    fn open(&self, address: &WitnessAddress) -> Result<Box<dyn Witness>, String>;
}

/// A folder, and the host's flags about it.
#[derive(Clone)]
pub struct Keeping {
    /// The folder, the sealing keys and the observer.
    pub surroundings: Surroundings,
    /// The ways to witnesses.
    pub witnesses: Arc<dyn Witnesses>,
    /// `--fsync`, if it was given.
    pub fsync: Option<Fsync>,
    /// `--witness`, if it was given.
    pub witness: Option<WitnessAddress>,
}

/// What a start-up notice says of a store. `Display` gives a line for each half that is missing
/// from the recipe against rollback.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Summary {
    /// Who decides what it does.
    pub ownership: Ownership,
    /// The fsync level, the kind of witness and whether reads are strict, if it has a folder.
    pub durability: Option<(Fsync, WitnessKind, bool)>,
}

impl fmt::Display for Summary {
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

/// Reads every byte of a folder or backup, and asks a folder's witness. It writes nothing.
///
/// # Errors
/// A start would be refused.
pub fn verify(_keeping: Keeping, _is_backup: bool, _mode: Mode) -> Result<Report, SettingsError> {
    todo!()
}
