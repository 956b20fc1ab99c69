//! Ranges beside an unprotected `BTreeMap`, on one thread: `cargo bench --bench ordered`. Keys and
//! values have 16 bytes, and all that is read is checked.

mod turns;

use std::collections::BTreeMap;
use std::time::Instant;

use sealkv::Store;
use turns::median;

const KEYS: u64 = 1_000_000;
const TURNS: usize = 9;

fn name(number: u64) -> Vec<u8> {
    format!("key:{number:012}").into_bytes()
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

    for len in [10, 100, 1000, 10_000] {
        let mut rates = (0.0, 0.0);
        let (low, ratio, high) = median((0..TURNS).map(|_| {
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
        }));
        println!(
            "ranges of {len}: {ratio:.2} ({low:.2} to {high:.2}) times BTreeMap ({:.0} against {:.0} ns a key in the last turn)",
            rates.0, rates.1
        );
    }
}

fn main() {
    if std::env::args().any(|argument| argument == "--bench") {
        ranges(&mut fastrand::Rng::with_seed(1));
    }
}
