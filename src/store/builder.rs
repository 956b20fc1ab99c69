//! A store's settings.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use sealkv_enclave_runner::arena::{FileSource, MappedSource};
use sealkv_store_core::{Config, Engine, EvictionPolicy, Seed};

use super::{Error, Result, Shared, Store};

/// The settings of a new [`Store`].
///
/// ```
/// use sealkv::{EvictionPolicy, Store};
///
/// let cache = Store::builder()
///     .max_memory(256 << 20)
///     .eviction_policy(EvictionPolicy::AllKeysLru)
///     .build()?;
/// # Ok::<(), sealkv::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use = "a builder does nothing until `build`"]
pub struct Builder {
    config: Config,
    arena_file: Option<PathBuf>,
}

impl Builder {
    /// Caps the arena at this many bytes, at least 1 MiB. The default is no cap.
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.config.limit.max_bytes = Some(bytes);
        self
    }

    /// Says how a write gets room at [`max_memory`](Builder::max_memory). By default it gets none,
    /// and fails with [`ErrorKind::Full`](crate::ErrorKind::Full).
    pub fn eviction_policy(mut self, policy: EvictionPolicy) -> Self {
        self.config.limit.policy = policy;
        self
    }

    /// Sets the bytes that the store may use outside the arena, at least 1 MiB. The default is
    /// 64 MiB. Any budget serves any number of keys; two bytes for each key give full speed.
    pub fn trusted_memory(mut self, bytes: usize) -> Self {
        self.config.trusted_memory = bytes;
        self
    }

    /// Maps the arena from this file instead of anonymous memory.
    ///
    /// The file holds only ciphertext, and is no way to keep data: each store starts empty, under
    /// new keys. An earlier arena file is reused, and any other file that is not empty is refused.
    /// As with any mapped file, cutting it short while it is in use ends the process.
    pub fn arena_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.arena_file = Some(path.into());
        self
    }

    /// Makes an empty store under new random keys.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidInput`](crate::ErrorKind::InvalidInput) for a setting out of range, and
    /// [`ErrorKind::Io`](crate::ErrorKind::Io) if the arena file cannot be used.
    pub fn build(self) -> Result<Store> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let config = Config { threads, ..self.config };
        // Before the arena file is touched.
        config.check().map_err(Error::settings)?;
        let seed = Seed::draw(getrandom::fill).map_err(|error| {
            Error::io("cannot draw random keys", io::Error::other(error.to_string()))
        })?;
        let engine = match &self.arena_file {
            None => Engine::new(&config, &seed, &mut MappedSource),
            Some(path) => {
                let refused = |error| {
                    Error::io(format!("cannot use {} as the arena file", path.display()), error)
                };
                Engine::new(&config, &seed, &mut FileSource::open(path).map_err(refused)?)
            }
        };
        let shared = Shared::new(engine.map_err(Error::settings)?);
        // Counts of use decay with time.
        if matches!(config.limit.policy, EvictionPolicy::AllKeysLfu | EvictionPolicy::VolatileLfu) {
            shared.keep_time()?;
        }
        Ok(Store { shared: Arc::new(shared) })
    }
}
