//! Looking after a store. An owned one wants its owner's credential, and a development store none.
//!
//! These calls last as long as the store's work, so give the client a [timeout](crate::Builder::timeout)
//! to match, and a connection that nothing else waits on.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use zeroize::Zeroizing;

use crate::commands::{calls, integer, status, value};
use crate::owner::sealkv;
use crate::{Client, Credential, Digest, Error, RecoveryKey, Reply, Result};

/// How far a store's long work has come, in a unit of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// `load`, `snapshot`, `rotate` or `verify`.
    pub job: String,
    /// What is done.
    pub done: u64,
    /// All of it.
    pub total: u64,
}

/// An order for a server that was started with `--restore-from`.
#[derive(Clone)]
#[must_use]
pub struct Restore {
    fingerprint: Digest,
    credential: Option<Credential>,
    recovery_key: Option<RecoveryKey>,
    policy: Option<Zeroizing<String>>,
    allows_rollback: bool,
    abandons_witness: bool,
}

impl Restore {
    /// Restores the folder or backup with this `sealkv_journal::fingerprint`, and no other. Take it
    /// from a copy that the host cannot change.
    pub fn new(fingerprint: Digest) -> Self {
        let (credential, recovery_key, policy) = Default::default();
        Self {
            fingerprint,
            credential,
            recovery_key,
            policy,
            allows_rollback: false,
            abandons_witness: false,
        }
    }

    /// The authority for an owned store.
    pub fn credential(self, credential: Credential) -> Self {
        Self { credential: Some(credential), ..self }
    }

    /// Opens files that another machine sealed.
    pub fn recovery_key(self, key: RecoveryKey) -> Self {
        Self { recovery_key: Some(key), ..self }
    }

    /// Replaces the policy that the files hold. If it names another witness, the former is retired.
    pub fn policy(self, policy: &str) -> Self {
        Self { policy: Some(Zeroizing::new(policy.into())), ..self }
    }

    /// Goes on although no witness says that the source is current, as is usual for a backup.
    pub fn allow_rollback(self) -> Self {
        Self { allows_rollback: true, ..self }
    }

    /// Leaves the former witness as it is. An instance that can still reach it is not fenced.
    pub fn abandon_witness(self) -> Self {
        Self { abandons_witness: true, ..self }
    }
}

impl fmt::Debug for Restore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Restore").field("fingerprint", &self.fingerprint).finish_non_exhaustive()
    }
}

/// What a restore read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Restored {
    /// The files.
    pub files: u64,
    /// Their bytes, all verified.
    pub bytes: u64,
    /// The store's time at their last change.
    pub time: SystemTime,
    /// Whether a witness said that nothing acknowledged is missing.
    pub is_current: bool,
    /// Whether a witness knew the old store, which is therefore fenced.
    pub has_fenced: bool,
}

async fn operate(
    client: &Client,
    words: &[&[u8]],
    credential: Option<&Credential>,
) -> Result<Reply> {
    match credential {
        Some(credential) => sealkv(client, &[words, &[&credential.0[..]]].concat()).await,
        None => client.call(&[&[&b"SEALKV"[..]], words].concat()).await,
    }
}

fn count(reply: Reply) -> Result<u64> {
    integer(reply)?.try_into().map_err(|_| Error::unexpected_reply())
}

fn time(reply: Reply) -> Result<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_millis(count(reply)?)).ok_or_else(Error::unexpected_reply)
}

fn parts<const N: usize>(reply: Reply) -> Result<[Reply; N]> {
    let Reply::Array(parts) = reply else { return Err(Error::unexpected_reply()) };
    parts.try_into().map_err(|_| Error::unexpected_reply())
}

calls! {
    /// Seals all data under new random keys, while the store serves.
    fn rotate(client, credential: Option<&Credential>) -> () {
        status(operate(client, &[b"ROTATE"], credential).await?)
    }

    /// Checks the whole arena and all files. Damage is [`ErrorKind::Integrity`](crate::ErrorKind::Integrity).
    fn verify(client, credential: Option<&Credential>) -> () {
        status(operate(client, &[b"VERIFY"], credential).await?)
    }

    /// Has the store write a snapshot, and returns its size. Fetch it with `backup_piece`.
    fn start_backup(client, credential: Option<&Credential>) -> u64 {
        count(operate(client, &[b"BACKUP"], credential).await?)
    }

    /// The next sealed bytes of this connection's backup, or `None` after the last.
    fn backup_piece(client) -> Option<Vec<u8>> {
        value(operate(client, &[b"FETCH"], None).await?)
    }

    /// The long work that is running, if any. Ask on another connection than the one that waits.
    fn progress(client, credential: Option<&Credential>) -> Option<Progress> {
        let [job, done, total] = match operate(client, &[b"PROGRESS"], credential).await? {
            Reply::Null => return Ok(None),
            reply => parts(reply)?,
        };
        let job = String::from_utf8_lossy(&value(job)?.unwrap_or_default()).into_owned();
        Ok(Some(Progress { job, done: count(done)?, total: count(total)? }))
    }

    /// Sets the store's clock to its host's, even backwards, and returns that time.
    fn reset_clock(client, credential: Option<&Credential>) -> SystemTime {
        time(operate(client, &[b"CLOCK", b"RESET"], credential).await?)
    }

    /// Restores a store. Connect with [`Expectations::before_init`](crate::Expectations::before_init).
    /// After a success the server stops, and its folder is ready to serve.
    fn restore(client, order: &Restore) -> Restored {
        let mut words = vec![&b"RESTORE"[..], &order.fingerprint];
        let secrets = [
            ("CREDENTIAL", order.credential.as_ref().map(|credential| &credential.0[..])),
            ("RECOVERY-KEY", order.recovery_key.as_ref().map(|key| &key.0[..])),
            ("POLICY", order.policy.as_ref().map(|policy| policy.as_bytes())),
        ];
        for (name, secret) in secrets {
            words.extend(secret.into_iter().flat_map(|secret| [name.as_bytes(), secret]));
        }
        words.extend(order.allows_rollback.then_some(&b"ALLOW-ROLLBACK"[..]));
        words.extend(order.abandons_witness.then_some(&b"ABANDON-WITNESS"[..]));
        let reply = if secrets.iter().any(|(_, secret)| secret.is_some()) {
            sealkv(client, &words).await?
        } else {
            operate(client, &words, None).await?
        };
        let [files, bytes, last_change, is_current, has_fenced] = parts(reply)?;
        Ok(Restored {
            files: count(files)?,
            bytes: count(bytes)?,
            time: time(last_change)?,
            is_current: count(is_current)? == 1,
            has_fenced: count(has_fenced)? == 1,
        })
    }
}
