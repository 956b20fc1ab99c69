//! One store, many threads.

use std::thread;

use sealkv::{Batch, EvictionPolicy, Store};

fn on_four_threads<T: Send + 'static>(store: &Store, work: fn(&Store, u8) -> T) -> [T; 4] {
    let threads = [0, 1, 2, 3].map(|number| {
        let store = store.clone();
        thread::spawn(move || work(&store, number))
    });
    threads.map(|thread| thread.join().unwrap())
}

#[test]
fn no_increment_is_lost_and_no_token_is_taken_twice() {
    let store = Store::new().unwrap();
    (0..2000u32).for_each(|token| store.put(token.to_le_bytes(), "").unwrap());
    let taken = on_four_threads(&store, |store, _| {
        let take = |token: &u32| {
            store
                .increment("tries", 1)
                .and_then(|_| store.take(token.to_le_bytes()))
                .unwrap()
                .is_some()
        };
        (0..2000).filter(take).count()
    });
    assert_eq!((taken.iter().sum::<usize>(), store.increment("tries", 0).unwrap()), (2000, 8000));
}

#[test]
fn a_reader_never_sees_part_of_a_batch() {
    on_four_threads(&Store::new().unwrap(), |store, number| {
        let (keys, mut batch) = ([[0], [1], [2], [3], [4], [5], [6], [7]], Batch::new());
        keys.iter().for_each(|key| _ = batch.put(key, [number]));
        for _ in 0..1000 {
            store.apply(&batch).unwrap();
            let values = store.get_many(keys).unwrap();
            assert!(values.iter().all(|value| *value == values[0]));
        }
    });
}

#[test]
fn writers_of_large_values_always_find_room_by_eviction() {
    let store = Store::builder()
        .max_memory(48 << 20)
        .eviction_policy(EvictionPolicy::AllKeysLru)
        .build()
        .unwrap();
    on_four_threads(&store, |store, number| {
        (0..6).for_each(|round| store.put([number, round], vec![0; 12 << 20]).unwrap())
    });
    assert!(store.stats().arena_used <= 48 << 20);
}
