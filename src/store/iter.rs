//! Walking over all keys. No lock is held between two items, so the loop may use the store.

use std::fmt;
use std::iter::FusedIterator;

use sealkv_store_core::{Cursor, Locks};

use super::{Access, KEYSPACE, Result, Store, read};

impl Store {
    /// Every key, in no particular order.
    ///
    /// A key that exists from the first item to the last appears exactly once. One that is added
    /// or removed meanwhile may or may not appear. If the host hides a key, the walk yields an
    /// error and ends.
    pub fn keys(&self) -> Keys {
        Keys { store: self.clone(), cursor: Some(Cursor::START), ready: Vec::new() }
    }

    /// Every key with its value, under the rules of [`keys`](Store::keys). It does not count as a
    /// use for eviction.
    ///
    /// ```
    /// # let store = sealkv::Store::new()?;
    /// # store.put("a", "1")?;
    /// for pair in store.iter() {
    ///     let (key, value) = pair?;
    ///     println!("{} has {} bytes", key.escape_ascii(), value.len());
    /// }
    /// # Ok::<(), sealkv::Error>(())
    /// ```
    pub fn iter(&self) -> Iter {
        Iter { keys: self.keys() }
    }
}

/// The iterator of [`Store::keys`].
#[must_use = "an iterator does nothing until it is used"]
pub struct Keys {
    store: Store,
    cursor: Option<Cursor>,
    ready: Vec<Vec<u8>>,
}

impl Keys {
    fn end(&mut self) {
        self.cursor = None;
        self.ready.clear();
    }
}

impl Iterator for Keys {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            let (cursor, visit) =
                (self.cursor?, &mut |key: &[u8], _| self.ready.push(key.to_vec()));
            match self.store.shared.locked(Locks::ALL, Access::Read(None), |transaction| {
                Ok(transaction.scan(KEYSPACE, cursor, visit)?)
            }) {
                Ok(next) => self.cursor = (next != Cursor::START).then_some(next),
                Err(error) => {
                    self.end();
                    return Some(Err(error));
                }
            }
        }
        self.ready.pop().map(Ok)
    }
}

impl FusedIterator for Keys {}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").finish_non_exhaustive()
    }
}

/// The iterator of [`Store::iter`].
#[derive(Debug)]
#[must_use = "an iterator does nothing until it is used"]
pub struct Iter {
    keys: Keys,
}

impl Iterator for Iter {
    type Item = Result<(Vec<u8>, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let pair = self.keys.next()?.and_then(|key| {
                let value = self.keys.store.reading(&key, |transaction, key| {
                    read(transaction.peek(key)?.filter(|found| !found.kind().is_collection()))
                })?;
                Ok(value.map(|value| (key, value)))
            });
            if let Some(pair) = pair.inspect_err(|_| self.keys.end()).transpose() {
                return Some(pair);
            }
        }
    }
}

impl FusedIterator for Iter {}

impl IntoIterator for &Store {
    type Item = Result<(Vec<u8>, Vec<u8>)>;
    type IntoIter = Iter;

    fn into_iter(self) -> Iter {
        self.iter()
    }
}
