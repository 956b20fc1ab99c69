//! The keyed index: a secret hash picks a key's shard, bucket and hint.
//!
//! The host learns nothing of a key from its place, and cannot choose keys that collide.

use core::sync::atomic::{AtomicU32, Ordering};

use crate::Keyspace;
use crate::cipher::{Backend, Cmac};
use crate::keyring::Seed;

/// The bits of an [`Address`].
pub(crate) const ADDRESS_BITS: u32 = 29;

/// The part of a key's hash whose low bits pick its bucket, however large the table is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Address(pub u32);

/// 15 more bits of a key's hash, kept in its slot, so that a lookup opens about one entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Hint(pub u16);

impl Hint {
    pub const MASK: u16 = 0x7fff;
}

#[derive(Clone, Copy)]
pub(crate) struct KeyHash {
    pub address: Address,
    pub hint: Hint,
    pub shard: u8,
}

pub(crate) struct IndexKey {
    cmac: Cmac,
    shard_mask: u8,
    /// Part of every input, so that a new era places every key as a new index key would.
    era: AtomicU32,
}

impl IndexKey {
    /// `shards` is a power of two.
    pub fn new(backend: Backend, seed: &Seed, shards: usize) -> Self {
        Self {
            cmac: Cmac::new(backend, &seed.derive("index", 0)),
            shard_mask: (shards - 1) as u8,
            era: AtomicU32::new(0),
        }
    }

    pub fn start_era(&self) {
        self.era.fetch_add(1, Ordering::Relaxed);
    }

    #[inline]
    pub fn hash(&self, keyspace: Keyspace, key: &[u8]) -> KeyHash {
        let era = u128::from(self.era.load(Ordering::Relaxed));
        let hash = self.cmac.hash(era << 96 | u128::from(keyspace.0) << 64 | key.len() as u128, key)
            as u64;
        KeyHash {
            address: Address(hash as u32 & ((1 << ADDRESS_BITS) - 1)),
            hint: Hint((hash >> 32) as u16 & Hint::MASK),
            shard: (hash >> 48) as u8 & self.shard_mask,
        }
    }
}
