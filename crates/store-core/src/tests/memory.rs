//! The allocator reuses and compacts, and large values cost what they should.

use std::vec;
use std::vec::Vec;

use super::host::{Attack, Host};
use super::store::{MIB, Store, numbered};
use crate::allocator::{MAX_SLACK, SizeClass};
use crate::cell::{MAX_BODY, Role};
use crate::dice::Dice;
use crate::{Config, EvictionPolicy, MAX_VALUE_LEN, MemoryLimit};

fn one_shard() -> Config {
    Config { shards: Some(1), ..Config::default() }
}

#[test]
fn each_body_gets_the_smallest_class_that_holds_it() {
    for len in 0..=MAX_BODY {
        let class = SizeClass::for_body(len);
        assert!(class.body_len() >= len && class.cell_len().is_multiple_of(8));
        assert!(class.index() == 1 || SizeClass::from_index(class.index() - 1).body_len() < len);
    }
}

#[test]
fn scattered_removals_give_memory_back_to_the_host() {
    let mut host = Host::default();
    let store = Store::on(one_shard(), &mut host);
    (0..40_000).for_each(|number| store.put(number, &[1; 400]).unwrap());
    let full = store.stats().arena_size;
    (0..40_000)
        .filter(|number| number % 20 != 0)
        .for_each(|number| assert_eq!(store.remove(number), Ok(true)));
    assert!(store.stats().arena_size < full / 6);
    assert!(host.state().discarded > full * 3 / 4);
    assert_eq!(store.count_present(0..40_000), 2000);

    // Another size class reuses those slabs, so the arena need not grow.
    let len = host.state().arenas[0].len();
    (40_000..50_000).for_each(|number| store.put(number, &[2; 1000]).unwrap());
    assert_eq!(host.state().arenas[0].len(), len);
}

#[test]
fn churn_of_mixed_sizes_leaves_bounded_slack_and_removing_all_leaves_nothing() {
    let (store, dice) = (Store::new(one_shard()), &mut Dice(0));
    for round in 0..100_000 {
        let len = dice.below(1 + round / 40) as usize;
        store.put(dice.below(10_000) as u32, &vec![0; len]).unwrap();
    }
    let stats = store.stats();
    assert!(stats.arena_size < stats.arena_used + MAX_SLACK + MIB);
    (0..10_000).for_each(|number| _ = store.remove(number).unwrap());
    assert_eq!((store.stats().arena_used, store.stats().integrity_failures), (0, 0));
}

#[test]
fn the_largest_value_round_trips_and_reads_in_any_range() {
    let store = Store::new(Config::default());
    let value: Vec<u8> = (0..MAX_VALUE_LEN as u32 / 4).flat_map(u32::to_le_bytes).collect();
    store.put(0, &value).unwrap();
    assert!(store.get(0).unwrap().unwrap() == value);
    for range in [0..1, 4067..4069, 4_137_000..4_138_000, MAX_VALUE_LEN - 5..MAX_VALUE_LEN] {
        let mut part = Vec::new();
        store.with(|transaction| {
            let mut found = transaction.get(&store.key(&numbered(0))).unwrap().unwrap();
            found.read(range.clone(), &mut |piece| part.extend_from_slice(piece)).unwrap();
        });
        assert_eq!(part, value[range]);
    }
    assert_eq!(store.remove(0), Ok(true));
    assert!(store.stats().arena_size < 4 * MIB);
}

#[test]
fn a_small_write_into_a_large_value_seals_only_its_chunks() {
    let mut host = Host::default();
    let store = Store::on(one_shard(), &mut host);
    let mut value = vec![1; 5_000_000];
    store.put(0, &value).unwrap();
    // In the middle, across two lists of chunks, and at the end.
    for offset in [1_000_000, 4_137_150, 5_000_000] {
        let written = host.writes_of(Role::Page);
        store
            .with(|transaction| transaction.write_at(&store.key(&numbered(0)), offset, &[2; 10]))
            .unwrap();
        assert!(host.writes_of(Role::Page) - written <= 8);
        value.resize(value.len().max(offset + 10), 0);
        value[offset..][..10].fill(2);
    }
    assert!(store.get(0).unwrap().unwrap() == value);
}

#[test]
fn removals_need_no_memory_after_the_policy_starts_to_track_usage() {
    let mut host = Host::default();
    let store = Store::on(one_shard(), &mut host);
    store.fill(0..5000);
    host.attack(Attack::Refuse(true), 0);
    let stored = (5000..).find(|number| store.put(*number, &[0; 16]).is_err()).unwrap();
    store.set_memory_limit(MemoryLimit { max_bytes: None, policy: EvictionPolicy::AllKeysLfu });
    assert!((0..stored).all(|number| store.remove(number) == Ok(true)));
}
