//! Keys and nonces.
//!
//! Each shard has one counter that only goes up. Every seal and every GMAC takes the next value, its
//! [`Stamp`], as its nonce. The stamp also names the key: each generation of keys starts at a stamp,
//! and seals until the next generation starts. After that it only opens.

use alloc::vec::Vec;

use aes::Aes256Enc;
use cmac::{Cmac, KeyInit, Mac};
use zeroize::Zeroizing;

use crate::cell::Role;
use crate::cipher::{Backend, Gcm, Nonce};
use crate::fields::Reader;

/// The most sets of older keys that an engine holds.
pub const MAX_RETIRED_KEYS: usize = 4;

/// 256 fresh random bits, from which an engine derives its keys. It is zeroed on drop.
///
/// Draw a new one on the trusted side for each use. Two engines with one seed repeat nonces.
pub struct Seed(Zeroizing<[u8; 32]>);

impl Seed {
    /// Wraps bytes from a cryptographic random source.
    #[must_use]
    pub fn new(random: [u8; 32]) -> Self {
        Self(Zeroizing::new(random))
    }

    /// Lets a cryptographic random source write the seed, so that no other copy needs zeroing.
    ///
    /// # Errors
    /// Those of `fill`.
    pub fn draw<E>(fill: impl FnOnce(&mut [u8]) -> Result<(), E>) -> Result<Self, E> {
        let mut seed = Self::new([0; 32]);
        fill(&mut *seed.0)?;
        Ok(seed)
    }

    pub(crate) fn derive(&self, label: &str, context: u32) -> Zeroizing<[u8; 16]> {
        self.derive_in("sealkv arena 1", label, context)
    }

    /// A key for one purpose: SP 800-108 in counter mode with AES-256-CMAC, one block long.
    #[must_use]
    pub fn derive_in(&self, domain: &str, label: &str, context: u32) -> Zeroizing<[u8; 16]> {
        let mut prf = Cmac::<Aes256Enc>::new((&*self.0).into());
        prf.update(&1u32.to_be_bytes());
        prf.update(domain.as_bytes());
        prf.update(b" ");
        prf.update(label.as_bytes());
        prf.update(&[0]);
        prf.update(&context.to_be_bytes());
        prf.update(&128u32.to_be_bytes());
        Zeroizing::new(prf.finalize().into_bytes().into())
    }
}

/// The 56-bit number of one seal within its shard. Whoever holds it can accept that seal alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp(pub u64);

impl Stamp {
    const LIMIT: u64 = 1 << 56;
    /// More stamps than any one call can take.
    const MARGIN: u64 = 1 << 40;
}

/// One key for each [`Role`].
struct Generation {
    first: Stamp,
    seed: Seed,
    keys: [Gcm; Role::ALL.len()],
}

pub(crate) struct Keyring {
    backend: Backend,
    shard: u32,
    next: Stamp,
    current: Generation,
    /// Oldest first.
    retired: Vec<Generation>,
}

impl Generation {
    fn derive(backend: Backend, seed: &Seed, shard: u32, first: Stamp) -> Self {
        Self {
            first,
            seed: Seed::new(*seed.0),
            keys: Role::ALL.map(|role| Gcm::new(backend, &seed.derive(role.label(), shard))),
        }
    }
}

impl Keyring {
    pub fn new(backend: Backend, seed: &Seed, shard: u32) -> Self {
        let next = Stamp(1);
        let current = Generation::derive(backend, seed, shard, next);
        Self { backend, shard, next, current, retired: Vec::new() }
    }

    /// Seals under keys from `seed` from now on.
    pub fn rekey(&mut self, seed: &Seed) {
        let fresh = Generation::derive(self.backend, seed, self.shard, self.next);
        self.retired.push(core::mem::replace(&mut self.current, fresh));
    }

    /// Forgets the older keys, once nothing sealed under them is left.
    pub fn forget_retired(&mut self) {
        self.retired = Vec::new();
    }

    pub fn retired(&self) -> usize {
        self.retired.len()
    }

    /// Whether the key that sealed `stamp` seals no more.
    #[inline]
    pub fn is_retired(&self, stamp: Stamp) -> bool {
        stamp < self.current.first
    }

    /// Lets no further call start.
    pub fn use_up(&mut self) {
        self.next = self.next.max(Stamp(Stamp::LIMIT - Stamp::MARGIN));
    }

    /// The counter, the number of generations, and the first stamp and the seed of each.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.next.0.to_le_bytes());
        out.push(self.retired.len() as u8 + 1);
        for generation in self.retired.iter().chain([&self.current]) {
            out.extend(generation.first.0.to_le_bytes());
            out.extend_from_slice(&*generation.seed.0);
        }
    }

    /// The keys that this shard once wrote. They have sealed before, so rekey them before they seal.
    pub fn read_another(&self, reader: &mut Reader<'_>) -> Option<Self> {
        let (backend, shard, next) = (self.backend, self.shard, Stamp(reader.u64()?));
        let mut retired = Vec::new();
        for _ in 0..reader.u8()? {
            let first = Stamp(reader.u64()?);
            retired.push(Generation::derive(backend, &Seed::new(reader.array()?), shard, first));
        }
        Some(Self { backend, shard, next, current: retired.pop()?, retired })
    }

    /// A stamp above all that were issued.
    pub fn horizon(&self) -> Stamp {
        self.next
    }

    /// Whether another call may start. This is why [`Keyring::sealer`] cannot run out.
    #[inline]
    pub fn has_stamps(&self) -> bool {
        self.next.0 < Stamp::LIMIT - Stamp::MARGIN
    }

    /// The key and a new nonce for one seal. This is the only source of nonces for sealing.
    #[inline]
    pub fn sealer(&mut self, role: Role, context: u32) -> (&Gcm, Nonce, Stamp) {
        let stamp = self.next;
        self.next.0 += 1;
        (&self.current.keys[role as usize], Nonce::new(stamp.0, context), stamp)
    }

    /// The key that sealed `stamp`.
    #[inline]
    pub fn opener(&self, role: Role, stamp: Stamp) -> &Gcm {
        let generation = if stamp >= self.current.first {
            &self.current
        } else {
            self.retired.iter().rfind(|old| stamp >= old.first).unwrap_or(&self.current)
        };
        &generation.keys[role as usize]
    }

    /// The heap bytes held.
    pub fn heap_size(&self) -> usize {
        // The portable backend boxes each key.
        let boxed = if self.backend == Backend::Portable { 1024 * Role::ALL.len() } else { 0 };
        self.retired.capacity() * size_of::<Generation>() + (1 + self.retired.len()) * boxed
    }

    #[cfg(test)]
    pub fn skip_to_last_stamps(&mut self) {
        self.next = Stamp(Stamp::LIMIT - Stamp::MARGIN - 100);
    }
}
