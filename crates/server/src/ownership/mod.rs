//! Who decides what the store does: the host's flags, nobody yet, or an owner's [`Policy`].
//!
//! All that follows from the answer is one immutable [`Regime`]. It is replaced only while every
//! shard is locked, and a batch runs only if it was planned under the regime that it finds once it
//! has its own locks. So no command touches data under a policy that has been replaced.

mod acl;
mod policy;
mod throttle;
mod tls_config;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use rustls::ServerConfig;
use sealkv_attest::{
    Authority, Credential, Digest, Ownership, Platform, PlatformError, can_run_tls, sha256,
};
use sealkv_store_core::{Locks, MemoryLimit, NoEffects, Seed, Transaction};
use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

pub(crate) use acl::Denial;
pub use policy::{MAX_POLICY_LEN, Policy, PolicyError};
pub(crate) use policy::{Secret, User};
pub(crate) use throttle::Throttle;

use crate::budget::Lease;
use crate::command::Failure;
use crate::server::Shared;

/// The names in the certificate of a store that has no policy.
const LOCAL_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// The trusted bytes that parsing may take for each byte of a policy. The worst case is a table
/// for every two bytes, as in `a.a.a`.
const PARSING_FACTOR: usize = 640;

/// Who a connection speaks for.
#[derive(Clone)]
pub(crate) enum Access {
    /// Anyone, on a development store.
    Open,
    /// Nobody, since this uptime.
    Anonymous {
        since: u64,
    },
    User(Arc<User>),
}

impl Access {
    pub fn user_name(&self) -> &str {
        match self {
            Self::User(user) => &user.name,
            _ => "default",
        }
    }
}

/// A store's CA, and the TLS settings with its current certificate.
struct Identity {
    authority: Arc<Authority>,
    tls: Arc<ServerConfig>,
}

pub(crate) struct Owner {
    credential: Credential,
    pub policy: Policy,
    pub text: Zeroizing<String>,
}

pub(crate) struct Regime {
    pub number: u64,
    pub ownership: Ownership,
    /// A development store has none on a CPU that cannot run TLS.
    identity: Option<Identity>,
    pub owner: Option<Owner>,
}

impl Regime {
    fn first(platform: &dyn Platform, await_init: bool) -> Result<Self, PlatformError> {
        let ownership = if await_init { Ownership::Awaited } else { Ownership::Development };
        let identity = if can_run_tls() {
            let authority = Arc::new(Authority::new(platform)?);
            let leaf =
                authority.issue(platform, &LOCAL_NAMES.map(String::from), ownership, [0; 32])?;
            Some(Identity { tls: tls_config::build(&authority, &leaf, false)?, authority })
        } else if await_init {
            return Err(PlatformError(
                "this CPU lacks the instructions for TLS, such as AVX2 and ADX".into(),
            ));
        } else {
            None
        };
        Ok(Self { number: 0, ownership, identity, owner: None })
    }

    /// The regime after this one, under `owner`. It waits for the platform's proof.
    fn next(
        &self,
        platform: &dyn Platform,
        authority: Arc<Authority>,
        owner: Owner,
    ) -> Result<Self, PlatformError> {
        let Owner { credential, policy, text } = &owner;
        let leaf = authority.issue(
            platform,
            &policy.hostnames,
            Ownership::Owned,
            credential.policy_hash(text),
        )?;
        let asks_for_certificates =
            policy.users.iter().any(|user| matches!(user.secret, Secret::Certificate(_)));
        let identity = Identity {
            tls: tls_config::build(&authority, &leaf, asks_for_certificates)?,
            authority,
        };
        Ok(Self {
            number: self.number + 1,
            ownership: Ownership::Owned,
            identity: Some(identity),
            owner: Some(owner),
        })
    }

    pub fn tls(&self) -> Option<&Arc<ServerConfig>> {
        self.identity.as_ref().map(|identity| &identity.tls)
    }

    pub fn authority(&self) -> Option<&Authority> {
        self.identity.as_ref().map(|identity| &*identity.authority)
    }

    pub fn takes_plaintext(&self) -> bool {
        self.owner
            .as_ref()
            .map_or(self.ownership == Ownership::Development, |owner| owner.policy.plaintext)
    }

    /// A lower limit of the host's stands, since it could refuse connections anyway.
    pub fn max_connections(&self, of_host: usize) -> usize {
        self.owner
            .as_ref()
            .and_then(|owner| owner.policy.max_clients)
            .map_or(of_host, |max| max.min(of_host))
    }

    fn enabled_users(&self) -> impl Iterator<Item = &Arc<User>> {
        self.owner.iter().flat_map(|owner| &owner.policy.users).filter(|user| user.rules.enabled)
    }

    /// What a connection with this client certificate may do before it logs in.
    pub fn first_access(&self, certificate: Option<Digest>, uptime: u64) -> Access {
        if self.ownership == Ownership::Development {
            return Access::Open;
        }
        let user = certificate.and_then(|shown| {
            self.enabled_users().find(|user| user.secret.equals(&Secret::Certificate(shown)))
        });
        user.map_or(Access::Anonymous { since: uptime }, |user| Access::User(Arc::clone(user)))
    }

    /// It does the same work whether the name, the password or neither is wrong.
    pub fn log_in(&self, name: &[u8], password: &[u8]) -> Option<Arc<User>> {
        self.owner.as_ref()?;
        let (name, secret) = (sha256(name), Secret::password(password));
        let matches = |user: &&Arc<User>| {
            bool::from(user.name_hash.ct_eq(&name)) & user.secret.equals(&secret)
        };
        self.enabled_users().filter(matches).fold(None, |_, user| Some(user)).cloned()
    }

    /// The same user under this regime, unless it was removed, turned off or given another secret.
    pub fn successor(&self, old: &User) -> Option<Arc<User>> {
        self.enabled_users()
            .find(|user| user.name == old.name && user.secret.equals(&old.secret))
            .cloned()
    }

    /// The owner, if this is its credential.
    pub fn owner_with(&self, credential: &[u8]) -> Option<&Owner> {
        self.owner.as_ref().filter(|owner| owner.credential.0[..].ct_eq(credential).into())
    }
}

/// The current [`Regime`], and the only ways to replace it.
pub(crate) struct Succession {
    current: RwLock<Arc<Regime>>,
    number: AtomicU64,
    /// One change is prepared at a time.
    changing: Mutex<()>,
}

impl Succession {
    pub fn new(platform: &dyn Platform, await_init: bool) -> Result<Self, PlatformError> {
        let current = RwLock::new(Arc::new(Regime::first(platform, await_init)?));
        Ok(Self { current, number: AtomicU64::new(0), changing: Mutex::new(()) })
    }

    pub fn current(&self) -> Arc<Regime> {
        Arc::clone(&self.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    #[inline]
    pub fn is_current(&self, regime: &Regime) -> bool {
        self.number.load(Ordering::Acquire) == regime.number
    }

    /// Gives an empty store to whoever sent `text`, with a new id, CA and data keys. The caller
    /// holds no shard.
    pub fn init(&self, shared: &Shared, text: &[u8]) -> Result<(Arc<Regime>, Credential), Failure> {
        let _only = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        let (old, platform) = (self.current(), &*shared.platform);
        if old.owner.is_some() {
            return Err(Failure::new(
                "ERR this store has an owner already; only that owner can change its policy",
            ));
        }
        let mut credential = Credential(Zeroizing::new([0; 32]));
        platform.fill_random(&mut *credential.0)?;
        let owner = Owner::new(shared, credential.clone(), text)?;
        if owner.policy.users.is_empty() {
            return Err(Failure::new(
                "ERR the policy names no user; add a table such as [users.app]",
            ));
        }
        let seed = Seed::draw(|bytes| platform.fill_random(bytes))?;
        let new = old.next(platform, Arc::new(Authority::new(platform)?), owner)?;
        let installed = self.install(shared, new, |store| {
            if store.stats().keys != 0 {
                return Err(Failure::new(
                    "ERR only an empty store can be given an owner; empty it with FLUSHALL",
                ));
            }
            Ok(store.start_afresh(&seed)?)
        })?;
        Ok((installed, credential))
    }

    /// Replaces the policy for an `owner` who has shown its credential. If
    /// `expected` is given, it must be the hash of the policy that is replaced.
    pub fn amend(
        &self,
        shared: &Shared,
        owner: &Owner,
        text: &[u8],
        expected: Option<&[u8]>,
    ) -> Result<(), Failure> {
        let _only = self.changing.lock().unwrap_or_else(PoisonError::into_inner);
        let old = self.current();
        let (Some(identity), Some(current)) = (&old.identity, &old.owner) else {
            return Err(Failure::NO_OWNER);
        };
        if expected.is_some_and(|hash| hash != owner.credential.policy_hash(&current.text)) {
            return Err(Failure::new(
                "ERR the policy has changed since it was read; read it again",
            ));
        }
        let owner = Owner::new(shared, owner.credential.clone(), text)?;
        let new = old.next(&*shared.platform, Arc::clone(&identity.authority), owner)?;
        self.install(shared, new, |_| Ok(())).map(drop)
    }

    fn install(
        &self,
        shared: &Shared,
        new: Regime,
        prepare: impl FnOnce(&mut Transaction<'_>) -> Result<(), Failure>,
    ) -> Result<Arc<Regime>, Failure> {
        let mut effects = NoEffects;
        let mut store =
            shared.engine.lock(Locks::ALL, shared.clock.now().unix_millis(), &mut effects);
        prepare(&mut store)?;
        if let Some(Owner { policy, .. }) = &new.owner {
            // Without a cap of the owner's the policy evicts nothing, so the host's cap only refuses.
            let max_bytes = policy.limit.max_bytes.or(shared.host_memory_cap);
            store.set_memory_limit(MemoryLimit { max_bytes, ..policy.limit })?;
        }
        let new = Arc::new(new);
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = Arc::clone(&new);
        self.number.store(new.number, Ordering::Release);
        Ok(new)
    }
}

impl Owner {
    fn new(shared: &Shared, credential: Credential, text: &[u8]) -> Result<Self, Failure> {
        let text =
            str::from_utf8(text).map_err(|_| Failure::new("ERR the policy is not UTF-8 text"))?;
        let _parsing =
            Lease::fixed(&shared.budget, text.len().min(MAX_POLICY_LEN) * PARSING_FACTOR)?;
        let policy = Policy::parse(text).map_err(|error| format!("ERR bad policy: {error}"))?;
        Ok(Self { credential, policy, text: Zeroizing::new(text.into()) })
    }
}
