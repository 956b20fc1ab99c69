//! Skeleton.
#![forbid(unsafe_code)]
#![allow(unused, missing_docs)]

#[cfg(feature = "etcd")]
pub mod etcd;
mod sealing;
mod status;
mod storage;
mod terms;
mod witness;

pub use sealing::{Escrow, FileSecret, MAX_WRAPPING_LEN, RecoveryKey, Sealer, SealingKey};
pub use status::{
    Failure, Job, JobId, Observer, Origin, Progress, Report, State, Status, Ticket, Unobserved,
};
pub use storage::{File, MAX_TRANSFER, Storage};
pub use terms::{Fsync, MAX_CHARTER_LEN, Surroundings, Terms, UnknownFsync};
pub use witness::{MAX_RECORD_LEN, Witness};

use sealkv_store_core::arena::ArenaSource;
use sealkv_store_core::{Config, Effect, EffectSink, Engine, Transaction, UnixMillis};
use std::sync::Arc;

/// The most trusted bytes that a journal holds, and that each [`Recorder`] adds.
pub const FOOTPRINT: usize = 12 << 20;
pub const RECORDER_FOOTPRINT: usize = 256 << 10;
/// The name under which a [`Storage`] offers a backup, as its only file.
pub const BACKUP_NAME: &str = "backup";
/// Whether a name is one that a store uses. Other files in its folder are left alone.
pub fn is_store_file(name: &str) -> bool { ["log-", "snapshot-", "warm"].iter().any(|p| name.starts_with(p)) }
/// Names one exact folder or backup. It needs no key. Equals `Stored::fingerprint`.
pub fn fingerprint(storage: &dyn Storage) -> Result<[u8; 32], Refusal> { todo!() }

/// Why a store does not start. `Display` names the cause and the way out, in one line, without the folder's path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal { pub cause: Cause, text: String }
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause { Older, Cut, Forked, Damaged, Missing, Foreign, Emptied, WrongKey, NewerFormat, WitnessBehind, WitnessAway, Occupied, Settings, Host }
impl std::fmt::Display for Refusal { fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result { f.write_str(&self.text) } }
impl std::error::Error for Refusal {}

/// A folder or backup whose headers are verified. It may still be old. Reading it writes nothing.
pub struct Stored;
impl Stored {
    pub fn read(surroundings: Surroundings) -> Result<Self, Refusal> { todo!() }
    /// The same, opened by the recovery key in place of the sealer.
    pub fn recover(surroundings: Surroundings, key: &dyn RecoveryKey) -> Result<Self, Refusal> { todo!() }
    /// Whether the folder holds no store.
    pub fn is_empty(&self) -> bool { todo!() }
    /// The latest charter; empty for a new store or one without an owner.
    pub fn charter(&self) -> &[u8] { todo!() }
    pub fn fingerprint(&self) -> [u8; 32] { todo!() }
    /// Reads every byte, and asks the witness unless it is a backup. It writes nothing.
    pub fn verify(&self, witness: Option<&mut dyn Witness>) -> Result<Report, Refusal> { todo!() }
    /// Checks the log against the witness, and makes the engine (warm if `arenas.reopen` allows). Quick. The journal is `Loading`.
    /// `terms.charter` must be `self.charter()`.
    pub fn open(self, terms: Terms, witness: Box<dyn Witness>, config: &Config, arenas: &mut dyn ArenaSource) -> Result<Journal, Refusal> { todo!() }
    /// Loads this folder or backup, fences the store that it came from, writes it to the empty folder `order.target`, and closes.
    pub fn restore(self, order: Restore, config: &Config, arenas: &mut dyn ArenaSource) -> Result<Report, Refusal> { todo!() }
}

pub struct Restore {
    pub target: Surroundings,
    /// The terms from now on.
    pub terms: Terms,
    /// The witness from now on. It holds this store's record, or none.
    pub witness: Box<dyn Witness>,
    /// The witness so far, if that is another one and is not given up. It is retired.
    pub former_witness: Option<Box<dyn Witness>>,
    /// Whether to go on when no witness says that the source is current.
    pub allow_rollback: bool,
}

/// Cheap to clone.
#[derive(Clone)]
pub struct Journal;
impl Journal {
    pub fn engine(&self) -> &Arc<Engine> { todo!() }
    /// Loads the data (long; reports progress), takes the next term, and becomes `Serving`. `now` is the host's wall clock.
    pub fn load(&self, now: UnixMillis) -> Result<(), Refusal> { todo!() }
    /// Each needs a thread of its own after `load`, and returns once the journal is closed or fenced.
    pub fn run_writer(&self) { todo!() }
    pub fn run_keeper(&self) { todo!() }
    /// A clean stop, after all workers have stopped: syncs, witnesses, and seals the warm state. The engine is unusable afterwards.
    pub fn close(&self) -> Result<(), Failure> { todo!() }

    /// The latest time that the store has seen, earlier starts included. Known from `open` on.
    pub fn time(&self) -> UnixMillis { todo!() }
    /// The journal's only clock. Call it at least ten times a second, and before using a later `now`. Cheap.
    pub fn tick(&self, now: UnixMillis, uptime_millis: u64) { todo!() }
    /// Sets the store's and the engine's time, even backwards. The caller holds no shard.
    pub fn reset_time(&self, now: UnixMillis) { todo!() }

    /// One thread's sink for effects. It may block, which is the back-pressure.
    pub fn recorder(&self) -> Recorder { todo!() }
    /// The ticket for replies that reveal all that has been committed. With strict reads, each call is a new question to the witness.
    pub fn ticket(&self) -> Ticket { todo!() }
    /// It never falls. One atomic load.
    pub fn released(&self) -> Ticket { todo!() }
    /// Tells the writer that replies are waiting. Call it once at the end of a run that leaves some held.
    pub fn hurry(&self) { todo!() }
    /// Blocks until `ticket` is released, doing the writer's work if need be.
    pub fn wait(&self, ticket: Ticket) -> Result<(), Failure> { todo!() }
    /// Syncs and witnesses all that is committed. Blocks.
    pub fn sync(&self) -> Result<(), Failure> { todo!() }
    /// `state() == State::Serving`, as one atomic load.
    pub fn is_serving(&self) -> bool { todo!() }
    pub fn state(&self) -> State { todo!() }
    /// During an outage: whether a read of this key (`None`: of any or all keys) reveals only what is released, and so may be answered
    /// without a ticket. Ask with the key's shard held. Never true with strict reads.
    pub fn is_settled(&self, key: Option<&[u8]>) -> bool { todo!() }
    pub fn status(&self) -> Status { todo!() }

    /// Asks for a job that starts after this call. Requests that wait together are served by one run.
    pub fn request(&self, job: Job) -> JobId { todo!() }
    /// `None` until it has ended.
    pub fn outcome(&self, id: JobId) -> Option<Result<(), Failure>> { todo!() }
    /// Blocks until it has ended.
    pub fn await_job(&self, id: JobId) -> Result<(), Failure> { todo!() }
    /// The current snapshot, which is a whole backup. Run `Job::Snapshot` first.
    pub fn export(&self) -> Result<Export, Failure> { todo!() }

    /// Changes the terms, witnessed. `route` is a new way to the SAME witness (checked). Blocks. The caller holds no shard.
    /// On `Failure::Unconfirmed` the new terms are in force.
    pub fn amend(&self, terms: Terms, route: Option<Box<dyn Witness>>) -> Result<(), Failure> { todo!() }
    /// Ends any running job and keeps others from starting. Take it BEFORE locking shards.
    pub fn pause(&self) -> Paused<'_> { todo!() }
}

pub struct Paused<'j>(&'j Journal);
impl Paused<'_> {
    /// Checks that `witness` answers, and holds no record or this instance's.
    pub fn check(&self, witness: &mut dyn Witness) -> Result<(), Failure> { todo!() }
    /// Makes the folder that of a new store under `terms` and `witness`. `store` holds every shard, and `start_afresh` has just emptied it.
    /// On `Failure::Unconfirmed` the new terms are in force.
    pub fn adopt(self, store: &mut Transaction<'_>, terms: Terms, witness: Box<dyn Witness>) -> Result<(), Failure> { todo!() }
}

pub struct Recorder;
impl EffectSink for Recorder {
    fn record(&mut self, effect: &Effect<'_>) { todo!() }
    fn commit(&mut self) { todo!() }
}

/// A snapshot's bytes, verified as they are read. It holds up to 1 MiB. `Send`.
pub struct Export;
impl Export {
    pub fn size(&self) -> u64 { todo!() }
    /// The next piece, of at most 512 KiB. Blocks on the disk.
    pub fn next_piece(&mut self) -> Result<Option<&[u8]>, Failure> { todo!() }
}
