//! A batch is all or nothing, to other threads and under attack.

use std::vec::Vec;

use super::host::{Attack, Host};
use super::store::{MIB, Store, limited, numbered, read_all};
use crate::cell::Role;
use crate::{Config, Error, EvictionPolicy, Shortage, Value, Violation, Write};

const KEYS: u32 = 12;

fn put_all(store: &Store, bytes: &[u8]) -> Result<usize, Error> {
    let names: Vec<_> = (0..KEYS).map(numbered).collect();
    let mut writes: Vec<_> =
        names.iter().map(|name| Write::Put(store.key(name), Value::string(bytes))).collect();
    store.with(|transaction| transaction.apply(&mut writes))
}

fn count_with(store: &Store, bytes: &[u8]) -> usize {
    (0..KEYS)
        .filter(|number| store.get(*number).is_ok_and(|value| value.as_deref() == Some(bytes)))
        .count()
}

fn hosted() -> (Host, Store) {
    let mut host = Host::default();
    let store = Store::on(Config::default(), &mut host);
    put_all(&store, b"old").unwrap();
    (host, store)
}

#[test]
fn a_batch_that_does_not_fit_writes_nothing() {
    let store = Store::new(limited(MIB, EvictionPolicy::NoEviction));
    put_all(&store, b"old").unwrap();
    assert_eq!(put_all(&store, &[0; 100_000]), Err(Error::Full(Shortage::MemoryLimit)));
    assert_eq!(count_with(&store, b"old"), 12);

    let (host, store) = hosted();
    host.attack(Attack::Refuse(true), 0);
    assert_eq!(put_all(&store, &[0; 500_000]), Err(Error::Full(Shortage::HostMemory)));
    assert_eq!(count_with(&store, b"old"), 12);
}

#[test]
fn a_batch_with_one_damaged_key_writes_nothing() {
    let (host, store) = hosted();
    assert!(host.attack(Attack::Flip(Role::Entry), 3));
    assert_eq!(put_all(&store, b"new"), Err(Error::Integrity(Violation::Entry)));
    assert_eq!(count_with(&store, b"old"), 11);
}

#[test]
fn a_lie_at_any_read_of_a_batch_never_shows_half_of_it() {
    let mut torn = 0;
    for reads in 0..80 {
        let (host, store) = hosted();
        host.attack(Attack::LieOnce(reads), 0);
        let outcome = put_all(&store, b"new");
        assert_eq!(count_with(&store, if outcome.is_ok() { b"old" } else { b"new" }), 0);
        torn += usize::from(store.get(0) == Err(Error::Integrity(Violation::TornBatch)));
    }
    assert!(torn > 0, "no lie came late enough to test anything");
}

#[cfg(feature = "std")]
#[test]
fn other_threads_see_a_batch_whole() {
    use crate::{Locks, NoEffects};

    let store = Store::new(Config { shards: Some(16), ..Config::default() });
    put_all(&store, b"0").unwrap();
    let names = [numbered(0), numbered(KEYS - 1)];
    let keys = [store.key(&names[0]), store.key(&names[1])];
    assert_ne!(Locks::NONE.read(&keys[0]), Locks::NONE.read(&keys[1]));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..2000u32).for_each(|round| _ = put_all(&store, &round.to_le_bytes()).unwrap())
        });
        for _ in 0..5000 {
            let mut effects = NoEffects;
            let mut transaction = store.engine.lock(
                Locks::NONE.read(&keys[1]).read(&keys[0]),
                store.now,
                &mut effects,
            );
            let [first, last] =
                keys.map(|key| read_all(&mut transaction.get(&key).unwrap().unwrap()));
            assert_eq!(first, last);
        }
    });
}
