//! The memory limit, and which keys each policy gives up.

use std::vec;

use super::host::Host;
use super::store::{MIB, Store, limited, numbered};
use crate::{Config, Error, EvictionPolicy, Keyspace, MemoryLimit, Shortage, Value, Write};

const VALUE: [u8; 200] = [7; 200];
const FULL: Result<(), Error> = Err(Error::Full(Shortage::MemoryLimit));

fn sharded(max_bytes: u64, policy: EvictionPolicy) -> Store {
    Store::new(Config { shards: Some(2), ..limited(max_bytes, policy) })
}

#[test]
fn without_eviction_a_full_store_refuses_writes_and_keeps_its_data() {
    let store = Store::new(limited(2 * MIB, EvictionPolicy::NoEviction));
    let stored = (0..).find(|number| store.put(*number, &VALUE).is_err()).unwrap();
    assert_eq!(store.put(stored, &VALUE), FULL);
    assert_eq!(store.count_present(0..stored + 1), stored as usize);
    assert!((MIB..=2 * MIB).contains(&store.stats().arena_size));
    (0..3).for_each(|number| assert_eq!(store.remove(number), Ok(true)));
    assert_eq!(store.put(stored, &VALUE), Ok(()));
}

#[test]
fn every_policy_keeps_the_arena_under_the_limit_with_mixed_sizes() {
    for policy in &EvictionPolicy::ALL[1..] {
        let store = Store::new(limited(6 * MIB, *policy));
        for number in 0..12_000 {
            store.put_until(number, &vec![1; number as usize * 7919 % 5000], Some(9000)).unwrap();
            assert!(store.stats().arena_size <= 6 * MIB, "{policy}");
        }
        let stats = store.stats();
        assert!(stats.arena_used > 4 * MIB);
        assert_eq!(stats.keys + stats.evicted_keys, 12_000);
    }
}

#[test]
fn lru_and_lfu_keep_the_keys_in_use_and_random_does_not() {
    use EvictionPolicy::*;
    for policy in [AllKeysLru, AllKeysLfu, VolatileLru, VolatileLfu, AllKeysRandom, VolatileRandom]
    {
        let store = sharded(2 * MIB, policy);
        for number in 0..30_000 {
            store.put_until(number, &VALUE, Some(9000)).unwrap();
            store.get(number % 500).unwrap();
        }
        let kept = store.count_present(0..500);
        assert!(
            if matches!(policy, AllKeysRandom | VolatileRandom) { kept < 50 } else { kept > 480 },
            "{policy}: {kept}"
        );
    }
}

#[test]
fn lfu_keeps_what_was_used_often_long_ago() {
    let store = sharded(2 * MIB, EvictionPolicy::AllKeysLfu);
    (0..500).for_each(|number| store.put(number, &VALUE).unwrap());
    (0..10_000).for_each(|read| _ = store.get(read % 500));
    (500..30_000).for_each(|number| store.put(number, &VALUE).unwrap());
    assert!(store.count_present(0..500) > 480);
}

#[test]
fn volatile_ttl_gives_up_what_expires_first() {
    let store = sharded(2 * MIB, EvictionPolicy::VolatileTtl);
    (0..30_000).for_each(|number| {
        store.put_until(number, &VALUE, Some(100_000 - u64::from(number))).unwrap()
    });
    assert!(store.count_present(0..2000) > 1950);
}

#[test]
fn volatile_policies_find_rare_keys_and_spare_all_others() {
    for policy in EvictionPolicy::ALL.iter().filter(|policy| policy.needs_expiry()) {
        let store = sharded(2 * MIB, *policy);
        (0..3).for_each(|number| store.put_until(number, &VALUE, Some(9000)).unwrap());
        let stored = (3..).find(|number| store.put(*number, &VALUE).is_err()).unwrap();
        assert_eq!(
            (store.count_present(0..3), store.count_present(3..stored)),
            (0, stored as usize - 3)
        );
    }
}

#[test]
fn a_large_value_takes_room_from_every_shard_and_one_too_large_takes_none() {
    let store = sharded(8 * MIB, EvictionPolicy::AllKeysLru);
    (0..30_000).for_each(|number| store.put(number, &VALUE).unwrap());
    let keys = store.stats().keys;
    assert_eq!((store.put(0, &vec![0; 8 << 20]), store.stats().keys), (FULL, keys));
    store.put(0, &vec![0; 5 << 20]).unwrap();
    assert!(store.stats().arena_used < 6 * MIB);
}

#[test]
fn an_append_never_evicts_its_own_key() {
    let store = sharded(MIB, EvictionPolicy::AllKeysRandom);
    store.fill(1..1000);
    let name = numbered(0);
    let append = |at: &usize| {
        store.with(|transaction| transaction.write_at(&store.key(&name), *at, &[9; 1000])).is_ok()
    };
    let len = (0..).step_by(1000).take_while(append).count() * 1000;
    assert!(len > 700_000);
    assert_eq!(store.get(0), Ok(Some(vec![9; len])));
}

#[test]
fn a_limit_can_be_set_on_a_store_that_has_data() {
    let store = Store::new(Config::default());
    (0..20_000).for_each(|number| store.put(number, &VALUE).unwrap());
    store.set_memory_limit(MemoryLimit {
        max_bytes: Some(2 * MIB),
        policy: EvictionPolicy::AllKeysLru,
    });
    store.put(0, &VALUE).unwrap();
    assert!(store.stats().arena_used < 2 * MIB);
}

#[test]
fn a_write_that_cannot_fit_beside_its_own_key_evicts_nothing() {
    let store = Store::new(limited(8 * MIB, EvictionPolicy::AllKeysLru));
    store.put(0, &vec![0; 4 << 20]).unwrap();
    store.fill(1..10_000);
    let written = store
        .with(|transaction| transaction.write_at(&store.key(&numbered(0)), 0, &vec![1; 3 << 20]));
    assert_eq!((written.map(drop), store.stats().keys), (FULL, 10_000));
}

#[test]
fn a_full_store_can_move_a_value_to_another_key_but_not_copy_it() {
    let (store, value) =
        (Store::new(limited(8 * MIB, EvictionPolicy::NoEviction)), vec![0; 4 << 20]);
    store.put(0, &value).unwrap();
    let names = [0, 1, 2].map(numbered);
    let [from, to, absent] = names.each_ref().map(|name| store.key(name));
    let put_and_remove = |removed| {
        let mut writes = [Write::Put(to, Value::string(&value)), Write::Remove(removed)];
        store.with(|transaction| transaction.apply(&mut writes)).map(drop)
    };
    assert_eq!([put_and_remove(absent), put_and_remove(from)], [FULL, Ok(())]);
    assert_eq!((store.count_present(0..1), store.count_present(1..2)), (0, 1));
}

#[test]
fn room_is_found_without_walking_the_table() {
    for policy in [EvictionPolicy::AllKeysLru, EvictionPolicy::VolatileLru] {
        let mut host = Host::default();
        let store = Store::on(limited(8 * MIB, policy), &mut host);
        let lone = store.engine.key(Keyspace(1), b"lone").unwrap();
        store.with(|transaction| transaction.put(&lone, Value::string(b""))).unwrap();
        (0..5).for_each(|number| store.put_until(number, &[0; 1000], Some(9000)).unwrap());
        store.fill((5..).take_while(|_| store.stats().evicted_keys == 0));
        store.with(|transaction| transaction.flush(Keyspace(1))).unwrap();
        let reads = host.state().reads;
        store.put(u32::MAX, &[0; 2000]).unwrap();
        assert!(host.state().reads - reads < 4000, "{policy}, among 85,000 keys");
    }
}
