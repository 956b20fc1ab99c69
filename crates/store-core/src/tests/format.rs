//! Decodes an arena as `docs/arena-format.md` describes it, with none of the engine's code.

use std::vec::Vec;

use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};
use cmac::{Cmac, Mac};

use super::host::Host;
use super::store::Store;
use crate::{Config, Keyspace, UnixMillis, Value};

fn number(bytes: &[u8]) -> u128 {
    bytes.iter().rev().fold(0, |sum, byte| sum << 8 | u128::from(*byte))
}

fn derive(label: &str) -> [u8; 16] {
    let input = [b"\0\0\0\x01sealkv arena 1 ", label.as_bytes(), b"\0\0\0\0\0\0\0\0\x80"].concat();
    Cmac::<aes::Aes256>::new(&[1; 32].into()).chain_update(input).finalize().into_bytes().into()
}

/// The owner and body of a cell, if it verifies under `stamp`.
fn open(label: &str, cell: &[u8], stamp: u64) -> Option<(u128, Vec<u8>)> {
    let (tag, rest) = cell.split_first_chunk::<16>()?;
    let (body, owner) = rest.split_last_chunk::<4>()?;
    let nonce: [u8; 12] = [&stamp.to_le_bytes()[..], owner].concat().try_into().ok()?;
    let mut opened = body.to_vec();
    let (associated, secret) =
        if label == "entry" { (&[][..], &mut opened[..]) } else { (body, &mut [][..]) };
    let gcm = Aes128Gcm::new(&derive(label).into());
    gcm.decrypt_inout_detached(&nonce.into(), associated, secret.into(), tag.into()).ok()?;
    Some((number(owner), opened))
}

#[test]
fn a_bucket_and_its_entry_are_laid_out_as_documented() {
    let mut host = Host::default();
    let store = Store::on(Config { shards: Some(1), ..Config::default() }, &mut host);
    let value = Value { expiry: Some(UnixMillis(0x0102_0304)), ..Value::string(b"hello") };
    store
        .with(|transaction| transaction.put(&store.engine.key(Keyspace(3), b"key").unwrap(), value))
        .unwrap();

    let input = [&3u32.to_le_bytes()[..], &3u32.to_le_bytes(), &[0; 8], b"key", &[0; 13]].concat();
    let hash = number(
        Cmac::<aes::Aes128>::new(&derive("index").into()).chain_update(input).finalize().as_bytes(),
    );

    // The bucket is written last. Its reference is in trusted memory, so its stamp is searched for.
    let state = host.state();
    let cell = state.history.last().unwrap().words.as_flattened();
    let (owner, bucket) = (1..20).find_map(|stamp| open("bucket", cell, stamp)).unwrap();
    assert_eq!((owner, number(&bucket[..2])), (2 << 29, 1));
    assert_eq!(number(&bucket[2..4]), hash >> 32 & 0x7fff | 1 << 15);

    let reference = number(&bucket[4..16]);
    let (offset, class) = (8 * (reference % (1 << 34)) as usize, (reference >> 34) as usize % 64);
    assert_eq!(offset % (16 << 10), 32);
    let cell = &state.arenas[0].as_flattened()[offset..][..24 + 8 * class];
    let (owner, entry) = open("entry", cell, (reference >> 40) as u64).unwrap();
    assert_eq!(owner, hash % (1 << 29));
    assert_eq!(number(&entry[..4]), 1 << 28 | 3 << 24 | 3 << 12 | 5);
    assert_eq!(entry[4..], *b"\x04\x03\x02\x01\0\0\0\0keyhello");
}
