//! A folder, a witness and a sealer in memory, for tests.

mod folder;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub use folder::{Fault, MemoryFolder};

use crate::chain::sha256;
use crate::journal::lock;
use crate::{Sealer, SealingKey, Witness};

#[derive(Default)]
struct Register {
    record: Option<Vec<u8>>,
    is_away: bool,
    calls: u64,
}

/// A witness. A clone is another route to it.
#[derive(Clone, Default)]
pub struct MemoryWitness(Arc<Mutex<Register>>);

impl MemoryWitness {
    /// Makes every call fail, or work again.
    pub fn set_away(&self, is_away: bool) {
        lock(&self.0).is_away = is_away;
    }

    /// The record.
    #[must_use]
    pub fn record(&self) -> Option<Vec<u8>> {
        lock(&self.0).record.clone()
    }

    /// Replaces the record, as only a faulty witness would.
    pub fn set_record(&self, record: Option<Vec<u8>>) {
        lock(&self.0).record = record;
    }

    /// The calls so far.
    #[must_use]
    pub fn calls(&self) -> u64 {
        lock(&self.0).calls
    }

    fn call<T>(&self, call: impl FnOnce(&mut Option<Vec<u8>>) -> T) -> Result<T, String> {
        let mut register = lock(&self.0);
        register.calls += 1;
        if register.is_away {
            Err("the witness is away".into())
        } else {
            Ok(call(&mut register.record))
        }
    }
}

impl Witness for MemoryWitness {
    fn read(&mut self) -> Result<Option<Vec<u8>>, String> {
        self.call(|record| record.clone())
    }

    fn swap(&mut self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, String> {
        self.call(|record| {
            (record.as_deref() == expected).then(|| *record = Some(new.into())).is_some()
        })
    }
}

/// A machine with a security version. Its random bytes are predictable, so it protects nothing.
#[derive(Clone, Default)]
pub struct TestSealer {
    /// Machines differ in their sealing keys.
    pub machine: u8,
    /// The security version.
    pub version: u8,
    /// Clones share it, so that they never draw the same bytes.
    drawn: Arc<AtomicU64>,
}

impl TestSealer {
    /// Another machine or version.
    #[must_use]
    pub fn at(&self, machine: u8, version: u8) -> Self {
        Self { machine, version, drawn: Arc::clone(&self.drawn) }
    }
}

impl Sealer for TestSealer {
    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), String> {
        for chunk in bytes.chunks_mut(32) {
            let count = self.drawn.fetch_add(1, Relaxed);
            chunk.copy_from_slice(&sha256(&[&[self.machine], &count.to_le_bytes()])[..chunk.len()]);
        }
        Ok(())
    }

    fn new_request(&self) -> Result<Vec<u8>, String> {
        let mut request = vec![self.version; 33];
        self.fill_random(&mut request[1..]).map(|()| request)
    }

    fn key(&self, request: &[u8]) -> Result<SealingKey, String> {
        let version = request.first().filter(|version| **version <= self.version);
        let version = *version.ok_or("it was sealed by a higher security version")?;
        let key = sha256(&[&[self.machine], request]);
        Ok(SealingKey {
            key: std::array::from_fn(|at| key[at]).into(),
            outdated: version < self.version,
        })
    }
}
