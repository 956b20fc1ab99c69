//! Large collections and the ordered index. The model tests mix small ones with all other calls.

use core::ops::{Bound, ControlFlow};
use std::vec::Vec;
use std::{format, vec};

use super::host::{Attack, Host};
use super::snapshots::Snapshot;
use super::store::{Store, numbered};
use crate::cell::Role;
use crate::dice::Dice;
use crate::{
    BadInput, Collection, Config, Direction, Editor, Error, Growth, Keyspace, Kind, Value,
    Violation,
};

pub const ROW: Kind = Kind(1);
pub const MAP: Kind = Kind(2);

pub type Pair = (Vec<u8>, Vec<u8>);

pub fn items(
    collection: &mut Collection<'_>,
    ranks: core::ops::Range<u64>,
    direction: Direction,
) -> Result<Vec<Pair>, Error> {
    let (mut pairs, mut outcome) = (Vec::new(), Ok(()));
    collection.scan(ranks, direction, &mut |item| {
        let (mut key, mut value) = (Vec::new(), Vec::new());
        outcome = (item.read_key(&mut |piece| key.extend(piece)))
            .and_then(|()| item.read_value(&mut |piece| value.extend(piece)));
        assert!(outcome.is_err() || (key.len(), value.len()) == (item.key_len(), item.value_len()));
        pairs.push((key, value));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    outcome.map(|()| pairs)
}

pub fn upsert(editor: &mut Editor<'_, '_>, key: &[u8], value: &[u8]) -> Result<(), Error> {
    let ranks = editor.seek(key)?.map_or_else(|at| at..at, |at| at..at + 1);
    editor.splice(ranks, Some((key, value)))
}

impl Store {
    fn edit<T>(
        &self,
        name: &str,
        work: impl FnOnce(&mut Editor<'_, '_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.with(|all| {
            all.edit(&self.key(name.as_bytes()), MAP, Growth { items: 1, bytes: 100 }, work)
        })
    }

    fn all_items(&self, name: &str) -> Result<Option<Vec<Pair>>, Error> {
        let key = self.key(name.as_bytes());
        self.with(|all| all.read(&key, MAP, true, |it| items(it, 0..u64::MAX, Direction::Forward)))
    }

    fn fill_map(&self, name: &str, count: u32) {
        self.edit(name, |map| (0..count).try_for_each(|n| upsert(map, &numbered(n), b"value")))
            .unwrap();
    }

    fn range(&self) -> Result<Vec<Vec<u8>>, Error> {
        let (mut keys, all) = (Vec::new(), (Bound::Unbounded, Bound::Unbounded));
        self.with(|store| {
            store.range(Keyspace(0), all, Direction::Forward, &mut |key, _| {
                keys.push(key.to_vec());
                ControlFlow::Continue(())
            })
        })?;
        Ok(keys)
    }
}

fn ordered() -> Config {
    Config { ordered: true, ..Config::default() }
}

#[test]
fn a_deep_tree_equals_a_vector_under_random_splices() {
    let (store, mut dice, mut model) = (Store::new(Config::default()), Dice(1), Vec::<Pair>::new());
    for round in 0..400u64 {
        store
            .edit("row", |row| {
                for _ in 0..100 {
                    let len = model.len() as u64;
                    let at = [0, len, dice.below(len + 1)][(round % 3) as usize];
                    let most = if dice.below(2000) == 0 || round > 380 {
                        3000
                    } else {
                        1 + round / 300 * 4
                    };
                    let end = len.min(at + dice.below(most));
                    let lens = [
                        [8, 250, 300][dice.below(3) as usize],
                        [0, 30, 30, 700][dice.below(4) as usize],
                    ];
                    let [key, value] = lens.map(|len| vec![dice.below(256) as u8; len]);
                    let item = (dice.below(10) != 0).then_some((key, value));
                    row.splice(at..end, item.as_ref().map(|(key, value)| (&key[..], &value[..])))?;
                    model.splice(at as usize..end as usize, item);
                }
                let from = dice.below(model.len() as u64 + 1);
                let expected =
                    model.iter().skip(from as usize).take(70).rev().cloned().collect::<Vec<_>>();
                assert!(
                    items(row, from..from + 70, Direction::Backward)? == expected
                        && row.len() == model.len() as u64
                );
                Ok(())
            })
            .unwrap();
        if round % 100 == 99 {
            assert!(store.all_items("row").unwrap().unwrap_or_default() == model);
        }
    }
}

#[test]
fn long_keys_that_start_alike_are_found() {
    let store = Store::new(Config::default());
    let key = |n: u32| {
        [&[b'k'; 255][..], &b"k".repeat(n as usize % 3), format!("{}", n * 7919 % 500).as_bytes()]
            .concat()
    };
    let mut keys: Vec<_> =
        (0..500).map(key).chain([255, 256, 257, 9000].map(|len| vec![b'k'; len])).collect();
    store
        .edit("map", |map| keys.iter().chain(&keys).try_for_each(|key| upsert(map, key, b"")))
        .unwrap();
    keys.sort();
    assert!(store.all_items("map").unwrap().unwrap().into_iter().map(|pair| pair.0).eq(keys));
}

#[test]
fn a_change_and_a_rename_touch_a_few_pages_at_any_size() {
    let touched = [1000, 100_000].map(|count| {
        let mut host = Host::default();
        let store = Store::on(Config::default(), &mut host);
        store.fill_map("map", count);
        let writes = host.writes_of(Role::Page);
        let before = (host.state().reads, writes);
        store.edit("map", |map| upsert(map, b"key:000000000500!", b"new")).unwrap();
        for to in 0..8 {
            let from = if to == 0 { "map".into() } else { format!("{}", to - 1) };
            let to = format!("{to}");
            assert!(
                store
                    .with(|all| all
                        .rename_collection(&store.key(from.as_bytes()), &store.key(to.as_bytes())))
                    .unwrap()
            );
        }
        let reads = host.state().reads - before.0;
        assert_eq!(store.all_items("7").unwrap().unwrap().len(), count as usize + 1);
        (reads, host.writes_of(Role::Page) - before.1)
    });
    assert!(touched.iter().all(|&(reads, writes)| reads < 60 && writes <= 6), "{touched:?}");
}

#[test]
fn every_way_for_a_collection_to_go_frees_its_pages() {
    let ends: [fn(&mut Store); 5] = [
        |store| assert!(store.with(|all| all.remove(&store.key(b"map"))).unwrap()),
        |store| store.with(|all| all.put(&store.key(b"map"), Value::string(b"bytes"))).unwrap(),
        |store| store.edit("map", |map| map.splice(0..u64::MAX, None)).unwrap(),
        |store| store.with(|all| all.flush(Keyspace(0))).unwrap(),
        |store| {
            store.with(|all| all.set_expiry(&store.key(b"map"), Some(store.now))).unwrap();
            store.now.0 += 1;
        },
    ];
    for end in ends {
        let mut store = Store::new(Config::default());
        let other = store.engine.key(Keyspace(1), b"other").unwrap();
        store.with(|all| all.put(&other, Value::string(b""))).unwrap();
        store.fill_map("map", 30_000);
        store.edit("map", |map| upsert(map, &[b'k'; 100_000], &[0; 500_000])).unwrap();
        end(&mut store);
        (0..10).for_each(|_| _ = store.maintain());
        assert!(store.stats().arena_used < 32 << 10, "{}", store.stats().arena_used);
    }
}

#[test]
fn bytes_and_collections_never_pass_for_each_other() {
    let store = Store::new(Config::default());
    store.fill_map("map", 1);
    store.with(|all| all.put(&store.key(b"bytes"), Value::string(b"\x01\x10\0"))).unwrap();
    let forged = Value { kind: MAP, ..Value::string(b"\x01\x10\0") };
    let refusals = [
        store.all_items("bytes").map(drop),
        store.with(|all| all.write_at(&store.key(b"map"), 0, b"\x01")).map(drop),
        store.with(|all| all.put(&store.key(b"new"), forged)),
        store.with(|all| all.rename_collection(&store.key(b"bytes"), &store.key(b"new"))).map(drop),
    ];
    assert_eq!(refusals, [Err(BadInput::WrongKind.into()); 4]);
}

#[test]
fn an_edit_that_meets_damage_is_undone_or_withheld() {
    let outcomes = [false, true].map(|has_written| {
        let mut host = Host::default();
        let store = Store::on(Config::default(), &mut host);
        store.fill_map("map", 5000);
        let before = store.all_items("map");
        let edited = store.edit("map", |map| {
            upsert(map, b"a", &vec![0; if has_written { 1000 } else { 0 }])?;
            host.attack(Attack::LieOnce(0), 0);
            upsert(map, b"z", b"")
        });
        assert_eq!(edited, Err(Violation::Page.into()));
        let is_saved = Snapshot::begin(&store).is_ok() && super::snapshots::finish(&store).is_ok();
        (store.all_items("map").map(|now| Ok(now) == before), is_saved)
    });
    assert_eq!(outcomes[1], (Err(Violation::TornCollection.into()), false));
    assert!(outcomes[0] == (Ok(true), true) || outcomes[0] == outcomes[1]);
}

#[test]
fn the_host_cannot_drop_a_key_from_a_range() {
    let mut host = Host::default();
    let store = Store::on(ordered(), &mut host);
    store.fill((0..3000).step_by(2));
    host.attack(Attack::Remember, 0);
    store.fill(1501..1502);
    assert_eq!(store.range().unwrap().len(), 1501);
    host.attack(Attack::RollBack, 0);
    assert_eq!(store.range(), Err(Violation::Page.into()));
}

#[test]
fn a_snapshot_loads_with_or_without_the_index_whatever_it_had() {
    let mut store = Store::new(Config::default());
    store.fill(0..3000);
    store.fill_map("map", 1000);
    let (plain, mut keys) = (store.stats().arena_used, (0..3000).map(numbered).collect::<Vec<_>>());
    keys.push(b"map".into());
    for (seed, config) in (2..).zip([ordered(), ordered(), Config::default()]) {
        let snapshot = Snapshot::begin(&store).unwrap();
        super::snapshots::finish(&store).unwrap();
        store = snapshot.load(&config, seed);
        assert!(
            store.range()
                == if config.ordered { Ok(keys.clone()) } else { Err(BadInput::NotOrdered.into()) }
        );
    }
    assert!(store.stats().arena_used < plain + plain / 10);
}

#[test]
fn a_search_reads_no_more_of_a_long_key_than_it_was_given() {
    let host = Host::default();
    let store = Store::on(Config::default(), &mut host.clone());
    let long = vec![7; 1 << 20];
    store.edit("map", |map| upsert(map, &long, b"")).unwrap();
    let reads_for = |len: usize, expected| {
        let before = host.state().reads;
        assert_eq!(store.edit("map", |map| map.seek(&long[..len])), Ok(expected));
        host.state().reads - before
    };
    assert!(20 * reads_for(300, Err(0)) < reads_for(long.len(), Ok(0)));
}
