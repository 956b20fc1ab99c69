//! Reads and writes that happen as one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use sealkv_store_core::{self as engine, Locks, MAX_VALUE_LEN, Value, Write};

use super::expiry::deadline;
use super::{Access, Error, Result, Store, read};

thread_local! {
    static IS_WITHIN: Cell<bool> = const { Cell::new(false) };
}

/// Within a transaction, a call on its store would wait for itself, and one on another store could
/// wait for a thread that does the same the other way round.
#[inline]
pub(super) fn check_not_within() -> Result<()> {
    if IS_WITHIN.get() {
        return Err(Error::invalid("within a transaction, use the transaction and no store"));
    }
    Ok(())
}

struct Within;

impl Drop for Within {
    fn drop(&mut self) {
        IS_WITHIN.set(false);
    }
}

/// A value, and its time to live.
type Pending = (Vec<u8>, Option<Duration>);

/// What [`Store::transaction`] lends. It sees its own writes.
pub struct Transaction<'t, 'e> {
    store: &'t Store,
    held: &'t mut engine::Transaction<'e>,
    /// `None` for a removal.
    writes: BTreeMap<Vec<u8>, Option<Pending>>,
}

impl fmt::Debug for Transaction<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}

impl Transaction<'_, '_> {
    /// As [`Store::get`].
    pub fn get(&mut self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        match self.writes.get(key.as_ref()) {
            Some(pending) => Ok(pending.as_ref().filter(|it| is_live(it)).map(|it| it.0.clone())),
            None => read(self.held.get(&self.store.key(key.as_ref())?)?),
        }
    }

    /// As [`Store::contains`].
    pub fn contains(&mut self, key: impl AsRef<[u8]>) -> Result<bool> {
        match self.writes.get(key.as_ref()) {
            Some(pending) => Ok(pending.as_ref().is_some_and(is_live)),
            None => Ok(self.held.peek(&self.store.key(key.as_ref())?)?.is_some()),
        }
    }

    /// As [`Store::put`].
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.write(key.as_ref(), value.as_ref(), None)
    }

    /// As [`Store::put_with_ttl`]. The time counts from the start of the transaction.
    pub fn put_with_ttl(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        self.write(key.as_ref(), value.as_ref(), Some(ttl))
    }

    /// As [`Store::remove`].
    pub fn remove(&mut self, key: impl AsRef<[u8]>) -> Result<bool> {
        let had_value = self.contains(key.as_ref())?;
        self.writes.insert(key.as_ref().to_vec(), None);
        Ok(had_value)
    }

    fn write(&mut self, key: &[u8], value: &[u8], ttl: Option<Duration>) -> Result<()> {
        self.store.key(key)?;
        if value.len() > MAX_VALUE_LEN {
            return Err(engine::Error::from(engine::BadInput::ValueTooLong).into());
        }
        self.writes.insert(key.to_vec(), Some((value.to_vec(), ttl)));
        Ok(())
    }

    fn commit(self) -> Result<()> {
        let now = self.held.now();
        let writes = self.writes.iter().map(|(key, pending)| {
            let key = self.store.key(key)?;
            Ok(pending.as_ref().map_or(Write::Remove(key), |(bytes, ttl)| {
                Write::Put(
                    key,
                    Value { expiry: ttl.map(|ttl| deadline(now, ttl)), ..Value::string(bytes) },
                )
            }))
        });
        Ok(self.held.apply(&mut writes.collect::<Result<Vec<_>>>()?).map(drop)?)
    }
}

fn is_live((_, ttl): &Pending) -> bool {
    *ttl != Some(Duration::ZERO)
}

impl Store {
    /// Runs `work` once, with the store to itself. If it returns `Ok`, all of its writes are made,
    /// also across a crash. If it returns an error or panics, none is.
    ///
    /// Every other call waits meanwhile, so keep it short. Within `work`, calls on any store fail.
    ///
    /// ```
    /// # let store = sealkv::Store::new()?;
    /// store.put("ticket:7", "unsold")?;
    /// let is_sold = store.transaction(|transaction| {
    ///     let is_free = transaction.remove("ticket:7")?;
    ///     if is_free {
    ///         transaction.put("owner:7", "Ada")?;
    ///     }
    ///     Ok::<_, sealkv::Error>(is_free)
    /// })?;
    /// assert!(is_sold && store.contains("owner:7")?);
    /// # Ok::<(), sealkv::Error>(())
    /// ```
    pub fn transaction<T, E: From<Error>>(
        &self,
        work: impl FnOnce(&mut Transaction<'_, '_>) -> Result<T, E>,
    ) -> Result<T, E> {
        self.shared.keep_time()?;
        self.shared.locked(Locks::ALL, Access::Write, |held| {
            let mut transaction = Transaction { store: self, held, writes: BTreeMap::new() };
            IS_WITHIN.set(true);
            let _within = Within;
            let outcome = work(&mut transaction);
            if outcome.is_ok() {
                transaction.commit()?;
            }
            Ok(outcome)
        })?
    }
}
