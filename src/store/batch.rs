//! Many keys in one call. That is atomic, and several times faster on a large store, because the
//! keys' waits for memory overlap.

use std::fmt;
use std::time::Duration;

use sealkv_store_core::{Locks, Value, Write};

use super::expiry::deadline;
use super::{Access, Result, Store, read};

/// The keys that are staged together.
const GROUP: usize = 16;

/// Writes for [`Store::apply`], which makes all of them or none.
///
/// ```
/// # let store = sealkv::Store::new()?;
/// let mut batch = sealkv::Batch::new();
/// batch.put("alice", "70").put("bob", "130").remove("pending");
/// store.apply(&batch)?;
/// assert_eq!(store.get_many(["alice", "carol"])?, [Some(b"70".to_vec()), None]);
/// # Ok::<(), sealkv::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Batch {
    /// Each step's key, then its value.
    bytes: Vec<u8>,
    steps: Vec<Step>,
}

#[derive(Clone, Copy)]
struct Step {
    key_len: usize,
    /// `None` for a removal.
    value_len: Option<usize>,
    ttl: Option<Duration>,
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}

impl Batch {
    /// An empty batch.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a [`Store::put`].
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> &mut Self {
        self.push(key.as_ref(), Some(value.as_ref()), None)
    }

    /// Adds a [`Store::put_with_ttl`]. The time counts from when the batch is applied.
    pub fn put_with_ttl(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> &mut Self {
        self.push(key.as_ref(), Some(value.as_ref()), Some(ttl))
    }

    /// Adds a [`Store::remove`].
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.push(key.as_ref(), None, None)
    }

    /// The number of writes.
    #[must_use]
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// Whether there are no writes.
    #[must_use]
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Forgets the writes, and keeps the memory for the next ones.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.steps.clear();
    }

    fn push(&mut self, key: &[u8], value: Option<&[u8]>, ttl: Option<Duration>) -> &mut Self {
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value.unwrap_or_default());
        self.steps.push(Step { key_len: key.len(), value_len: value.map(<[u8]>::len), ttl });
        self
    }
}

impl Store {
    /// The values of `keys`, in order, all as of one moment.
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let names: Vec<K> = keys.into_iter().collect();
        let (mut keys, mut locks) = (Vec::with_capacity(names.len()), Locks::NONE);
        for name in &names {
            let key = self.key(name.as_ref())?;
            locks = locks.read(&key);
            keys.push(key);
        }
        let mut values = Vec::with_capacity(keys.len());
        self.shared.locked(locks, Access::Read(None), |transaction| {
            for group in keys.chunks_mut(GROUP) {
                transaction.stage(group);
                for key in group {
                    values.push(read(transaction.get(key)?)?);
                }
            }
            Ok(values)
        })
    }

    /// Makes the writes of `batch` in order, all of them or none. No other call sees a part.
    pub fn apply(&self, batch: &Batch) -> Result<()> {
        let (mut writes, mut locks) = (Vec::with_capacity(batch.len()), Locks::NONE);
        let mut rest = &batch.bytes[..];
        for step in &batch.steps {
            let (key, value);
            (key, rest) = rest.split_at(step.key_len);
            (value, rest) = rest.split_at(step.value_len.unwrap_or(0));
            let key = self.key(key)?;
            locks = locks.write(&key);
            writes.push(
                step.value_len
                    .map_or(Write::Remove(key), |_| Write::Put(key, Value::string(value))),
            );
            if step.ttl.is_some() {
                self.shared.keep_time()?;
            }
        }
        self.shared.locked(locks, Access::Write, |transaction| {
            for (write, step) in writes.iter_mut().zip(&batch.steps) {
                if let Write::Put(_, value) = write {
                    value.expiry = step.ttl.map(|ttl| deadline(transaction.now(), ttl));
                }
            }
            transaction.apply(&mut writes)?;
            Ok(())
        })
    }
}
