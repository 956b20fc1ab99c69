//! Figures about a store.

use sealkv_store_core::{Locks, NoEffects, UnixMillis};

use super::Store;
use super::transaction::check_not_within;

/// Figures about a store. None reveals a key or a value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stats {
    /// The keys, as by [`Store::len`].
    pub keys: u64,
    /// The arena bytes in keys, values and their index.
    pub arena_used: u64,
    /// The arena bytes that are held: those, and the free space among them.
    pub arena_size: u64,
    /// The bytes in use of the [trusted memory](crate::Builder::trusted_memory).
    pub trusted_memory_used: u64,
    /// The checks that have failed. Anything but 0 means that the arena was changed from outside.
    pub integrity_failures: u64,
    /// The share of lookups, from 0 to 1, whose part of the Merkle tree was in trusted memory.
    pub secure_cache_hit_rate: f64,
    /// The keys that were removed because their time passed.
    pub expired_keys: u64,
    /// The keys that were removed to make room.
    pub evicted_keys: u64,
    /// The cipher code in use: `vaes`, `aes-ni` or `portable`.
    pub crypto_backend: &'static str,
}

impl Store {
    /// Figures about the store, as of one moment.
    ///
    /// # Panics
    /// If it is called within a [transaction](Store::transaction).
    #[must_use]
    pub fn stats(&self) -> Stats {
        assert!(check_not_within().is_ok(), "`stats` cannot be called within a transaction");
        let stats = self.shared.engine.lock(Locks::ALL, UnixMillis(0), &mut NoEffects).stats();
        Stats {
            keys: stats.keys,
            arena_used: stats.arena_used,
            arena_size: stats.arena_size,
            trusted_memory_used: stats.trusted_memory_used,
            integrity_failures: stats.integrity_failures,
            secure_cache_hit_rate: stats.cache_hit_rate(),
            expired_keys: stats.expired_keys,
            evicted_keys: stats.evicted_keys,
            crypto_backend: stats.backend.name(),
        }
    }
}
