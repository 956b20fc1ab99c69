//! Keys in order.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::time::Duration;

use sealkv::{ErrorKind, Store};

fn ordered() -> Store {
    Store::builder().ordered(true).build().unwrap()
}

#[test]
fn a_range_equals_that_of_a_btree_map_from_either_end() {
    let (store, mut model, mut dice) = (ordered(), BTreeMap::new(), fastrand::Rng::with_seed(1));
    let key = |dice: &mut fastrand::Rng| dice.u16(..4000).to_string().into_bytes();
    for round in 0..6000 {
        let (key, len) = (
            key(&mut dice),
            [0, 20, 500, 600_000][if round % 500 == 0 { 3 } else { dice.usize(..3) }],
        );
        store.put(&key, vec![round as u8; len]).unwrap();
        model.insert(key, vec![round as u8; len]);
    }
    for _ in 0..40 {
        let mut keys = [key(&mut dice), key(&mut dice)];
        keys.sort();
        let bounds: [_; 2] = keys.map(|key| match dice.u8(..3) {
            0 => Bound::Unbounded,
            1 => Bound::Included(key),
            _ => Bound::Excluded(key),
        });
        let bounds = <(_, _)>::from(bounds);
        let (mut ours, mut theirs, odds) =
            (store.range(bounds.clone()), model.range(bounds), dice.u8(..=4));
        loop {
            let (got, expected) = if dice.u8(..4) < odds {
                (ours.next(), theirs.next())
            } else {
                (ours.next_back(), theirs.next_back())
            };
            assert!(got.map(Result::unwrap).as_ref().map(|(key, value)| (key, value)) == expected);
            if expected.is_none() {
                break;
            }
        }
    }
}

#[test]
fn a_prefix_ends_where_its_keys_do() {
    let store = ordered();
    let keys: [&[u8]; 6] = [b"", b"a", b"a\xff", b"a\xff\xff", b"b", b"\xff"];
    keys.iter().for_each(|key| store.put(key, "").unwrap());
    store.put_with_ttl("a:expired", "", Duration::ZERO).unwrap();
    assert_eq!(keys.map(|prefix| store.prefix(prefix).count()), [6, 3, 2, 1, 1, 1]);
    assert_eq!(store.range("b".."a").count(), 0);
}

#[test]
fn without_the_index_a_range_is_one_error() {
    let kinds: Vec<_> = Store::new().unwrap().prefix("").map(|it| it.unwrap_err().kind()).collect();
    assert_eq!(kinds, [ErrorKind::InvalidInput]);
}

#[test]
fn a_folder_opens_with_or_without_the_index() {
    let home = tempfile::tempdir().unwrap();
    for (round, is_ordered) in [false, true, true, false, true].into_iter().enumerate() {
        let builder = Store::builder().ordered(is_ordered).arena_file(home.path().join("arena"));
        let store = builder.open(home.path().join("data")).unwrap();
        store.put(format!("{round}:before"), "").unwrap();
        store.snapshot().unwrap();
        store.put(format!("{round}:after"), "").unwrap();
        assert_eq!(store.prefix("").flatten().count(), if is_ordered { 2 * round + 2 } else { 0 });
    }
}
