//! No nonce is used twice under one key.

use std::collections::BTreeSet;

use proptest::collection::vec;
use proptest::prelude::*;

use super::model::Model;
use super::operation::{Content, Operation, config, operation};
use super::store::Store;
use super::{seeded, spy};
use crate::lock::acquire;
use crate::{Config, Error, Seed, Shortage};

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn no_nonce_repeats_across_growth_shrinking_and_flush(config in config(), operations in vec(operation(), 40..80)) {
        let fill = Operation::Run(0, 5000, Some(Content { len: 16, salt: 0, ttl: None }));
        let always = [fill.clone(), Operation::Run(0, 5000, None), fill.clone(), Operation::FlushAll, fill];
        let uses = spy::nonces_of(|| {
            let mut model = Model::new(config);
            always.iter().chain(&operations).for_each(|operation| { model.run(operation); });
        });
        prop_assert!(uses.len() > 30_000);
        // The counter alone must differ, without the help of the owner's four bytes.
        let distinct: BTreeSet<_> = uses.iter().map(|(key, nonce)| (key, &nonce[..8])).collect();
        prop_assert_eq!(distinct.len(), uses.len());
    }
}

#[test]
fn after_a_rekey_the_older_keys_only_open() {
    let store = Store::new(Config::default());
    let keys_of = |first| -> BTreeSet<_> {
        spy::nonces_of(|| store.fill(first..first + 2000)).into_iter().map(|(key, _)| key).collect()
    };
    let before = keys_of(0);
    store.engine.rekey(&Seed::new([2; 32]));
    let after = keys_of(2000);
    assert!(!after.is_empty() && before.is_disjoint(&after));
    assert_eq!(store.count_present(0..5000), 4000);
}

#[test]
fn a_shard_stops_before_its_counter_ends() {
    let store = Store::new(Config { shards: Some(1), ..Config::default() });
    acquire(&store.engine.shards[0].0).tree.cells.keyring.skip_to_last_stamps();
    store.put(0, b"a stamp of 56 bits").unwrap();
    assert_eq!(store.get(0).unwrap().unwrap(), b"a stamp of 56 bits");
    assert_eq!(
        (0..100).find_map(|number| store.put(number, b"").err()),
        Some(Error::Full(Shortage::Nonces))
    );
}

#[test]
fn a_fresh_start_has_new_keys_and_new_places() {
    let store = Store::new(Config::default());
    let (before, place) = (spy::nonces_of(|| store.fill(0..100)), store.key(b"k").hash.address);
    store.with(|transaction| transaction.start_afresh(&Seed::new([2; 32]))).unwrap();
    assert_eq!(store.stats().keys, 0);
    assert_ne!(store.key(b"k").hash.address, place);
    let after = spy::nonces_of(|| store.fill(0..100));
    assert!(after.iter().all(|(key, _)| before.iter().all(|(old, _)| old != key)));
}
