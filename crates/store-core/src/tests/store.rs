//! An engine with a clock, and short ways to call it.

use std::format;
use std::vec::Vec;

use crate::arena::{ArenaSource, HeapSource};
use crate::{
    Config, Cursor, Engine, Error, EvictionPolicy, Found, Key, Keyspace, Locks, MIN_MEMORY,
    MemoryLimit, NoEffects, Seed, Stats, Transaction, UnixMillis, Value,
};

pub const MIB: u64 = 1 << 20;

/// A 16-byte key.
pub fn numbered(number: u32) -> Vec<u8> {
    format!("key:{number:012}").into_bytes()
}

pub fn limited(max_bytes: u64, policy: EvictionPolicy) -> Config {
    Config { limit: MemoryLimit { max_bytes: Some(max_bytes), policy }, ..Config::default() }
}

/// `config` with the smallest secure cache that an engine accepts, which a few thousand keys
/// outgrow. Unused keyspaces eat the rest of the budget.
pub fn starved(config: Config) -> Config {
    let with = |keyspaces| Config { trusted_memory: MIN_MEMORY, keyspaces, ..config };
    let counts: Vec<u16> = (20..u16::MAX).step_by(16).collect();
    let accepted = counts.partition_point(|count| {
        Engine::new(&with(*count), &Seed::new([0; 32]), &mut HeapSource).is_ok()
    });
    with(counts[accepted - 1])
}

pub fn read_all(found: &mut Found<'_>) -> Result<Vec<u8>, Error> {
    let mut value = Vec::new();
    found.read(0..usize::MAX, &mut |piece| value.extend_from_slice(piece))?;
    assert_eq!(value.len(), found.len());
    Ok(value)
}

pub struct Store {
    pub engine: Engine,
    pub now: UnixMillis,
}

impl Store {
    pub fn new(config: Config) -> Self {
        Self::on(config, &mut HeapSource)
    }

    pub fn on(config: Config, arenas: &mut dyn ArenaSource) -> Self {
        Self {
            engine: Engine::new(&config, &Seed::new([1; 32]), arenas).unwrap(),
            now: UnixMillis(1_000),
        }
    }

    pub fn key<'k>(&self, bytes: &'k [u8]) -> Key<'k> {
        self.engine.key(Keyspace(0), bytes).unwrap()
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Transaction<'_>) -> T) -> T {
        work(&mut self.engine.lock(Locks::ALL, self.now, &mut NoEffects))
    }

    pub fn put(&self, number: u32, bytes: &[u8]) -> Result<(), Error> {
        self.put_until(number, bytes, None)
    }

    pub fn put_until(&self, number: u32, bytes: &[u8], expiry: Option<u64>) -> Result<(), Error> {
        let value = Value { expiry: expiry.map(UnixMillis), ..Value::string(bytes) };
        self.with(|transaction| transaction.put(&self.key(&numbered(number)), value))
    }

    /// Gives each key itself as its value.
    pub fn fill(&self, numbers: impl Iterator<Item = u32>) {
        numbers.for_each(|number| self.put(number, &numbered(number)).unwrap());
    }

    pub fn get(&self, number: u32) -> Result<Option<Vec<u8>>, Error> {
        self.with(|transaction| {
            transaction.get(&self.key(&numbered(number)))?.as_mut().map(read_all).transpose()
        })
    }

    /// How many of these keys exist. It does not count as a use.
    pub fn count_present(&self, numbers: impl Iterator<Item = u32>) -> usize {
        self.with(|transaction| {
            numbers
                .filter(|n| transaction.peek(&self.key(&numbered(*n))).unwrap().is_some())
                .count()
        })
    }

    pub fn remove(&self, number: u32) -> Result<bool, Error> {
        self.with(|transaction| transaction.remove(&self.key(&numbered(number))))
    }

    pub fn scan_step(&self, cursor: Cursor, keys: &mut Vec<Vec<u8>>) -> Result<Cursor, Error> {
        self.with(|transaction| {
            transaction.scan(Keyspace(0), cursor, &mut |key, _| keys.push(key.to_vec()))
        })
    }

    pub fn set_memory_limit(&self, limit: MemoryLimit) {
        self.with(|transaction| transaction.set_memory_limit(limit)).unwrap();
    }

    pub fn maintain(&self) -> bool {
        self.engine.maintain(self.now, &mut NoEffects)
    }

    pub fn stats(&self) -> Stats {
        self.with(|transaction| transaction.stats())
    }
}
