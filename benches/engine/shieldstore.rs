//! A store laid out as sections 4 and 5 of ShieldStore's paper describe, written from that text.
//!
//! Each bucket is a chain of entries under AES-CTR and CMAC, with a one-byte hint of the key, and has
//! a MAC bucket with copies of their MACs. One trusted hash covers the MACs of two buckets. At ten
//! million keys that gives the paper's own choice: 8 million buckets, and 4 million hashes in 64 MB.

use std::hash::{BuildHasher, RandomState};

use aes::Aes128;
use aes::cipher::{InnerIvInit, KeyInit, StreamCipher, StreamCipherCoreWrapper};
use cmac::{Cmac, Mac};

use crate::subject::{Batch, Name, Request, Subject};

type Tag = [u8; 16];

const BUCKETS_FOR_EACH_HASH: usize = 2;

struct Entry<const N: usize> {
    next: Option<Box<Self>>,
    hint: u8,
    counter: u128,
    /// Encrypted, as one text.
    key: Name,
    value: [u8; N],
    mac: Tag,
}

struct Bucket<const N: usize> {
    chain: Option<Box<Entry<N>>>,
    /// The MAC bucket. It has the chain's last MAC first.
    macs: Vec<Tag>,
}

impl<const N: usize> Bucket<N> {
    fn entries(&self) -> impl Iterator<Item = &Entry<N>> {
        std::iter::successors(self.chain.as_deref(), |entry| entry.next.as_deref())
    }
}

pub struct ShieldStore<const N: usize> {
    index: RandomState,
    cipher: Aes128,
    cmac: Cmac<Aes128>,
    buckets: Vec<Bucket<N>>,
    hashes: Vec<Tag>,
    counter: u128,
}

impl<const N: usize> ShieldStore<N> {
    pub fn with_keys(keys: u64) -> Self {
        let (hashes, cmac) = ((keys * 2 / 5).max(1) as usize, Cmac::new(&[2; 16].into()));
        let mut this = Self {
            index: RandomState::new(),
            cipher: Aes128::new(&[1; 16].into()),
            buckets: (0..hashes * BUCKETS_FOR_EACH_HASH)
                .map(|_| Bucket { chain: None, macs: Vec::new() })
                .collect(),
            hashes: vec![Cmac::<Aes128>::clone(&cmac).finalize().into_bytes().into(); hashes],
            cmac,
            counter: 0,
        };
        this.fill(0..keys);
        this
    }

    fn crypt(&self, counter: u128, key: &mut Name, value: &mut [u8]) {
        let core = ctr::CtrCore::<_, ctr::flavors::Ctr128BE>::inner_iv_init(
            &self.cipher,
            &counter.to_be_bytes().into(),
        );
        let mut stream = StreamCipherCoreWrapper::from_core(core);
        stream.apply_keystream(key);
        stream.apply_keystream(value);
    }

    fn mac<'p>(&self, parts: impl IntoIterator<Item = &'p [u8]>) -> Tag {
        parts.into_iter().fold(self.cmac.clone(), Mac::chain_update).finalize().into_bytes().into()
    }

    fn mac_of(&self, entry: &Entry<N>) -> Tag {
        self.mac([&entry.key[..], &entry.value, &entry.counter.to_le_bytes(), &[entry.hint]])
    }

    fn hash_of(&self, set: usize) -> Tag {
        let buckets = &self.buckets[set * BUCKETS_FOR_EACH_HASH..][..BUCKETS_FOR_EACH_HASH];
        self.mac(buckets.iter().map(|bucket| bucket.macs.as_flattened()))
    }

    /// A key's place in its chain, and its value.
    fn find(&self, bucket: usize, hint: u8, name: &Name) -> Option<(usize, [u8; N])> {
        let (set, bucket) = (bucket / BUCKETS_FOR_EACH_HASH, &self.buckets[bucket]);
        assert_eq!(self.hash_of(set), self.hashes[set]);
        bucket.entries().enumerate().filter(|(_, entry)| entry.hint == hint).find_map(
            |(depth, entry)| {
                let (mut key, mut value) = (entry.key, entry.value);
                self.crypt(entry.counter, &mut key, &mut value);
                (key == *name).then(|| {
                    assert!(
                        [entry.mac, bucket.macs[bucket.macs.len() - 1 - depth]]
                            == [self.mac_of(entry); 2]
                    );
                    (depth, value)
                })
            },
        )
    }

    fn write(&mut self, number: usize, hint: u8, depth: Option<usize>, request: &Request) {
        self.counter += 1 << 32;
        let mut new = Entry {
            next: None,
            hint,
            counter: self.counter,
            key: request.name,
            value: request.value(),
            mac: [0; 16],
        };
        self.crypt(new.counter, &mut new.key, &mut new.value);
        new.mac = self.mac_of(&new);
        let Bucket { chain, macs } = &mut self.buckets[number];
        if let Some(depth) = depth {
            let old =
                (0..depth).fold(chain.as_mut().unwrap(), |entry, _| entry.next.as_mut().unwrap());
            *macs.iter_mut().nth_back(depth).unwrap() = new.mac;
            **old = Entry { next: old.next.take(), ..new };
        } else {
            macs.push(new.mac);
            *chain = Some(Box::new(Entry { next: chain.take(), ..new }));
        }
        self.hashes[number / BUCKETS_FOR_EACH_HASH] = self.hash_of(number / BUCKETS_FOR_EACH_HASH);
    }
}

impl<const N: usize> Subject for ShieldStore<N> {
    fn serve(&mut self, batch: &Batch) {
        for request in batch {
            let hash = self.index.hash_one(request.name);
            let (bucket, hint) =
                ((((hash >> 32) * self.buckets.len() as u64) >> 32) as usize, hash as u8);
            let (depth, value) = self.find(bucket, hint, &request.name).unzip();
            if request.is_write {
                self.write(bucket, hint, depth, request);
            } else {
                assert_eq!(value, Some(request.value()));
            }
        }
    }
}
