//! Redis's SCAN guarantee, while the table is resized.

use std::collections::BTreeSet;
use std::vec::Vec;

use proptest::prelude::*;

use super::seeded;
use super::store::{Store, numbered};
use crate::{Config, Cursor, Keyspace};

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn a_scan_sees_each_lasting_key_once_while_the_table_grows_and_shrinks(
        lasting in 1..400u32,
        sizes in proptest::collection::vec(prop_oneof![Just(0u32), 0..4000u32], 1..12),
    ) {
        let store = Store::new(Config::default());
        store.fill(0..lasting);
        let (mut cursor, mut keys, mut passing) = (Cursor::START, Vec::new(), 0);
        for step in 0.. {
            if let Some(&size) = sizes.get(step / 5).filter(|_| step % 5 == 0) {
                store.fill(1000 + passing..1000 + size);
                (1000 + size..1000 + passing).for_each(|number| assert_eq!(store.remove(number), Ok(true)));
                passing = size;
            }
            cursor = store.scan_step(cursor, &mut keys).unwrap();
            if cursor == Cursor::START {
                break;
            }
        }
        let distinct: BTreeSet<_> = keys.iter().collect();
        prop_assert_eq!(distinct.len(), keys.len());
        prop_assert!((0..lasting).all(|number| distinct.contains(&numbered(number))));
    }

    #[test]
    fn any_cursor_is_safe_and_leads_to_the_end(cursor in prop_oneof![any::<u64>(), 0..1u64 << 32]) {
        let store = Store::new(Config::default());
        store.fill(0..200);
        let step = |cursor: &Cursor| Some(store.scan_step(*cursor, &mut Vec::new()).unwrap());
        prop_assert!(std::iter::successors(Some(Cursor(cursor)), step).take(200).any(|at| at == Cursor::START));
    }
}

#[test]
fn random_keys_reach_every_key() {
    let store = Store::new(Config::default());
    store.fill(0..100);
    let draw = |_| store.with(|transaction| transaction.random_key(Keyspace(0))).unwrap().unwrap();
    assert_eq!((0..5000).map(draw).collect::<BTreeSet<_>>(), (0..100).map(numbered).collect());
}
