//! Ranges beside an unprotected `BTreeMap`, and the cost of a collection's calls at two sizes, on one
//! thread: `cargo bench --bench ordered`. Keys and values have 16 bytes, and all that is read is checked.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::ops::ControlFlow;
use std::time::Instant;

use sealkv::Store;
use sealkv_enclave_runner::arena::MappedSource;
use sealkv_store_core::{
    Config, Direction, Editor, Engine, Error, Growth, Keyspace, Kind, Locks, NoEffects, Seed,
    UnixMillis,
};

const KEYS: u64 = 1_000_000;
const TURNS: usize = 9;

fn name(number: u64) -> Vec<u8> {
    format!("key:{number:012}").into_bytes()
}

fn median(turn: impl FnMut(usize) -> f64) -> [f64; 3] {
    let mut turns: Vec<f64> = (0..TURNS).map(turn).collect();
    turns.sort_by(f64::total_cmp);
    [turns[TURNS / 2], turns[0], turns[TURNS - 1]]
}

/// The nanoseconds for each of `count` calls.
fn time(count: u64, call: impl FnMut(u64)) -> f64 {
    let start = Instant::now();
    (0..count).for_each(call);
    start.elapsed().as_nanos() as f64 / count as f64
}

/// The map holds byte strings, as the store does, and lends them, where the store gives copies.
fn ranges(dice: &mut fastrand::Rng) {
    let (store, mut map) = (Store::builder().ordered(true).build().unwrap(), BTreeMap::new());
    let mut numbers: Vec<u64> = (0..KEYS).collect();
    dice.shuffle(&mut numbers);
    let put =
        time(KEYS, |at| store.put(name(numbers[at as usize]), name(numbers[at as usize])).unwrap());
    map.extend(numbers.iter().map(|number| (name(*number), name(*number))));
    println!("a new key in the ordered store: {put:.0} ns");

    for len in [100, 10_000] {
        let mut rates = (0.0, 0.0);
        let [ratio, low, high] = median(|_| {
            let mut bounds = || {
                let first = dice.u64(..KEYS - len);
                name(first)..name(first + len)
            };
            let ours = time(KEYS / len, |_| {
                assert_eq!(
                    store.range(bounds()).flatten().filter(|(key, value)| key == value).count(),
                    len as usize
                );
            });
            let theirs = time(KEYS / len, |_| {
                assert_eq!(
                    map.range(bounds()).filter(|(key, value)| key == value).count(),
                    len as usize
                );
            });
            rates = (ours / len as f64, theirs / len as f64);
            theirs / ours
        });
        println!(
            "ranges of {len}: {ratio:.2} ({low:.2} to {high:.2}) times BTreeMap ({:.0} against {:.0} ns a key in the last turn)",
            rates.0, rates.1
        );
    }
}

fn collection(size: u64, dice: &mut fastrand::Rng) {
    let engine = Engine::new(&Config::default(), &Seed::new([1; 32]), &mut MappedSource).unwrap();
    let key = engine.key(Keyspace(0), b"collection").unwrap();
    let edit = |work: &mut dyn FnMut(&mut Editor<'_, '_>) -> Result<(), Error>| {
        let mut effects = NoEffects;
        let mut transaction = engine.lock(Locks::NONE.write(&key), UnixMillis(0), &mut effects);
        transaction.edit(&key, Kind(1), Growth { items: 1, bytes: 32 }, work).unwrap();
    };
    edit(&mut |all| (0..size).try_for_each(|at| all.splice(at..at, Some((&name(at), &name(at))))));

    let mut measure =
        |title: &str, call: &dyn Fn(&mut Editor<'_, '_>, u64) -> Result<(), Error>| {
            let [cost, low, high] =
                median(|_| time(20_000, |_| edit(&mut |all| call(all, dice.u64(..size)))));
            println!("{size} items, {title}: {cost:.0} ns ({low:.0} to {high:.0})");
        };
    measure("read by key", &|all, at| {
        assert_eq!(all.seek(&name(at))?, Ok(at));
        all.scan(at..at + 1, Direction::Forward, &mut |item| {
            black_box(item.inline());
            ControlFlow::Continue(())
        })
    });
    measure("write by key", &|all, at| {
        assert_eq!(all.seek(&name(at))?, Ok(at));
        all.splice(at..at + 1, Some((&name(at), &name(at))))
    });
    measure("push and pop", &|all, at| {
        all.splice(size..size, Some((&name(at), &name(at))))?;
        all.splice(0..1, None)
    });
}

fn main() {
    if std::env::args().any(|argument| argument == "--bench") {
        let mut dice = fastrand::Rng::with_seed(1);
        ranges(&mut dice);
        [100_000, 1_000_000].into_iter().for_each(|size| collection(size, &mut dice));
    }
}
