//! Expiry and flushing, on access and in the background.

use super::host::Host;
use super::store::{MIB, Store, limited, numbered};
use crate::cell::Role;
use crate::{Config, EvictionPolicy, Keyspace, UnixMillis, Value};

#[test]
fn a_key_lives_through_its_deadline_and_does_not_return_when_the_clock_does() {
    let mut store = Store::new(Config::default());
    (0..2).for_each(|number| store.put_until(number, b"v", Some(2000)).unwrap());
    store.now = UnixMillis(2000);
    assert_eq!(store.count_present(0..2), 2);
    store.now = UnixMillis(2001);
    assert_eq!(store.get(0), Ok(None));
    store.now = UnixMillis(1500);
    assert_eq!(store.get(1), Ok(None));
    assert_eq!(store.stats().expired_keys, 2);
}

#[test]
fn the_background_frees_expired_keys_that_nobody_asks_for() {
    let mut store = Store::new(Config::default());
    store.fill(0..5000);
    (5000..25_000).for_each(|number| {
        store.put_until(number, b"v", Some(2000 + u64::from(number % 2))).unwrap()
    });
    for (now, left) in [(2001, 15_000), (2002, 5000)] {
        store.now = UnixMillis(now);
        assert!(store.maintain(), "with so much garbage it asks to go on");
        (0..100).for_each(|_| _ = store.maintain());
        assert_eq!(store.stats().keys, left);
    }
    assert!(!store.maintain());
}

#[test]
fn the_background_reads_nothing_while_nothing_is_due() {
    let mut host = Host::default();
    let store = Store::on(Config::default(), &mut host);
    (0..5000).for_each(|number| store.put_until(number, b"v", Some(9000)).unwrap());
    let reads = host.state().reads;
    assert!(!store.maintain());
    assert_eq!(host.state().reads, reads);
}

#[test]
fn a_change_of_expiry_leaves_the_chunks_alone() {
    let mut host = Host::default();
    let store = Store::on(Config::default(), &mut host);
    store.put(0, &[7; 100_000]).unwrap();
    let written = host.writes_of(Role::Page);
    let found = store.with(|transaction| {
        transaction.set_expiry(&store.key(&numbered(0)), Some(UnixMillis(9000)))
    });
    assert_eq!((found, host.writes_of(Role::Page)), (Ok(true), written));
}

fn with_a_key_elsewhere(config: Config) -> Store {
    let store = Store::new(Config { shards: Some(1), ..config });
    let key = store.engine.key(Keyspace(1), b"elsewhere").unwrap();
    store.with(|transaction| transaction.put(&key, Value::string(b"v"))).unwrap();
    store
}

#[test]
fn a_flushed_keyspace_is_empty_at_once_and_its_memory_follows() {
    let store = with_a_key_elsewhere(Config::default());
    store.fill(0..10_000);
    store.with(|transaction| transaction.flush(Keyspace(0))).unwrap();
    store.fill(0..10);
    assert_eq!((store.stats().keys, store.count_present(0..100)), (11, 10));
    (0..100).for_each(|_| _ = store.maintain());
    assert!(store.stats().arena_used < 5000);
    assert_eq!((store.count_present(0..10_000), store.stats().expired_keys), (10, 0));
}

#[test]
fn a_full_store_takes_room_from_expired_and_flushed_keys() {
    let mut store = with_a_key_elsewhere(limited(MIB, EvictionPolicy::NoEviction));
    let fill = |store: &Store, first, expiry| {
        (first..).take_while(|n| store.put_until(*n, &[0; 100], expiry).is_ok()).count()
    };
    assert!(fill(&store, 0, Some(2000)) > 4000);
    store.now = UnixMillis(3000);
    assert!(fill(&store, 100_000, None) > 4000);
    store.with(|transaction| transaction.flush(Keyspace(0))).unwrap();
    assert!(fill(&store, 200_000, None) > 4000);
}
