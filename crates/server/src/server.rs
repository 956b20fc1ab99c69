//! What all workers share.

use std::sync::Arc;

use sealkv_attest::Platform;
use sealkv_store_core::{Engine, Keyspace, Locks, NoEffects, UnixMillis};

use crate::budget::Budget;
use crate::clock::Clock;
use crate::counters::Counters;
use crate::ownership::{Succession, Throttle};
use crate::{Journal, Settings, SettingsError, Worker};

/// How many databases `SELECT` chooses from. Each is one keyspace of the engine.
pub(crate) const DATABASES: u16 = 16;

/// The version of Redis whose commands are served. Clients choose what to send by it.
pub(crate) const REDIS_VERSION: &str = "7.2.4";

/// A store with its limits, from which each thread takes a [`Worker`]. Clones share everything.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

pub(crate) struct Shared {
    pub engine: Engine,
    pub settings: Settings,
    pub platform: Arc<dyn Platform>,
    /// It tells clients one start from another.
    pub run_id: [u8; 20],
    pub budget: Arc<Budget>,
    pub clock: Clock,
    pub counters: Counters,
    pub succession: Succession,
    pub throttle: Throttle,
    /// The cap on the arena that the server was started with.
    pub host_memory_cap: Option<u64>,
}

impl Server {
    /// A server for `engine`, with a new identity from `platform`.
    ///
    /// # Errors
    /// A setting is out of range, the engine has fewer than 16 keyspaces, or the platform failed.
    pub fn new(
        engine: Engine,
        settings: Settings,
        platform: Arc<dyn Platform>,
    ) -> Result<Self, SettingsError> {
        settings.check()?;
        engine.key(Keyspace(DATABASES - 1), b"").map_err(|_| SettingsError::TooFewKeyspaces)?;
        let mut run_id = [0; 20];
        platform.fill_random(&mut run_id).map_err(SettingsError::Platform)?;
        let mut spread = [0; 8];
        platform.fill_random(&mut spread).map_err(SettingsError::Platform)?;
        let throttle = Throttle::new(u64::from_le_bytes(spread));
        let succession =
            Succession::new(&*platform, settings.await_init).map_err(SettingsError::Platform)?;
        let host_memory_cap =
            engine.lock(Locks::ALL, UnixMillis(0), &mut NoEffects).stats().limit.max_bytes;
        let budget = Arc::new(Budget::new(settings.buffer_budget));
        let (clock, counters) = Default::default();
        Ok(Self(Arc::new(Shared {
            engine,
            settings,
            platform,
            run_id,
            budget,
            clock,
            counters,
            succession,
            throttle,
            host_memory_cap,
        })))
    }

    /// A server for the store in a folder. Its journal is still loading.
    pub fn open(
        _keeping: crate::Keeping,
        _config: &sealkv_store_core::Config,
        _arenas: &mut dyn sealkv_store_core::arena::ArenaSource,
        _settings: Settings,
        _platform: Arc<dyn Platform>,
    ) -> Result<Self, SettingsError> {
        todo!()
    }

    /// A server that serves only attestation and `SEALKV RESTORE`.
    pub fn await_restore(
        _source: sealkv_journal::Surroundings,
        _target: crate::Keeping,
        _config: &sealkv_store_core::Config,
        _arenas: Box<dyn sealkv_store_core::arena::ArenaSource + Send>,
        _settings: Settings,
        _platform: Arc<dyn Platform>,
    ) -> Result<Self, SettingsError> {
        todo!()
    }

    /// The journal, if there is a folder.
    #[must_use]
    pub fn journal(&self) -> Option<&sealkv_journal::Journal> {
        None
    }

    /// What the start-up notice says.
    #[must_use]
    pub fn summary(&self) -> crate::Summary {
        crate::Summary { ownership: self.0.succession.current().ownership, durability: None }
    }

    /// Whether a restore has succeeded, and its reply was delivered.
    #[must_use]
    pub fn is_finished(&self) -> bool {
        false
    }

    /// A worker for one thread. It records no effects and holds no reply back.
    #[must_use]
    pub fn worker(&self) -> Worker {
        self.worker_with_journal(Box::new(NoEffects))
    }

    /// A worker that passes every effect to `journal`, and sends replies as it releases them.
    #[must_use]
    pub fn worker_with_journal(&self, journal: Box<dyn Journal>) -> Worker {
        Worker::new(Arc::clone(&self.0), journal)
    }
}
