//! Keys that expire.

use std::time::Duration;

use sealkv_store_core::{UnixMillis, Value};

use super::{Result, Store};

/// How long a key has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ttl {
    /// The key has no value.
    Missing,
    /// The key does not expire.
    Forever,
    /// The key expires after this long.
    Left(Duration),
}

/// The last millisecond of a key that has `ttl` left. With none left, that is already past.
pub(super) fn deadline(now: UnixMillis, ttl: Duration) -> UnixMillis {
    if ttl.is_zero() {
        return UnixMillis(now.0.saturating_sub(1));
    }
    UnixMillis(
        now.0.saturating_add(u64::try_from(ttl.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX)),
    )
}

/// Times to live count whole milliseconds, and one of zero ends the key at once. The first use of
/// one starts a thread that reclaims expired keys, which ends with the store.
impl Store {
    /// Gives `key` a value that expires after `ttl`.
    pub fn put_with_ttl(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        ttl: Duration,
    ) -> Result<()> {
        let value = Value::string(value.as_ref());
        self.shared.keep_time()?;
        self.writing(key.as_ref(), |transaction, key| {
            Ok(transaction
                .put(key, Value { expiry: Some(deadline(transaction.now(), ttl)), ..value })?)
        })
    }

    /// Makes `key` expire after `ttl`, and returns whether it had a value.
    pub fn expire(&self, key: impl AsRef<[u8]>, ttl: Duration) -> Result<bool> {
        self.shared.keep_time()?;
        self.changing(key.as_ref(), |transaction, key| {
            Ok(transaction.set_expiry(key, Some(deadline(transaction.now(), ttl)))?)
        })
    }

    /// Makes `key` never expire, and returns whether it had a value.
    pub fn persist(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.changing(key.as_ref(), |transaction, key| Ok(transaction.set_expiry(key, None)?))
    }

    /// How long `key` has left.
    pub fn ttl(&self, key: impl AsRef<[u8]>) -> Result<Ttl> {
        self.reading(key.as_ref(), |transaction, key| {
            let now = transaction.now();
            Ok(match transaction.peek(key)?.map(|found| found.expiry()) {
                None => Ttl::Missing,
                Some(None) => Ttl::Forever,
                Some(Some(expiry)) => Ttl::Left(Duration::from_millis(expiry.0 - now.0)),
            })
        })
    }
}
