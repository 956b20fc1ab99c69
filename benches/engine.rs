//! The engine beside an unprotected `HashMap`, on one thread: `cargo bench --bench engine`.
//!
//! Keys and values have 16 bytes, keys are drawn uniformly, and one call in twenty is a write. Each
//! value that is read is checked. The map holds both inline, which is its fastest form. Set
//! `SEALKV_BENCH_KEYS` for another size than 10 million keys.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use sealkv_enclave_runner::arena::MappedSource;
use sealkv_store_core::{
    Config, Engine, Keyspace, Locks, MIN_MEMORY, NoEffects, Seed, Stats, UnixMillis, Value,
};

const BATCH: usize = 16;
/// The subjects take this many turns of this many batches for the ratios.
const TURNS: usize = 9;
const BATCHES_PER_TURN: u64 = 100_000;

/// A key, which is also its value.
type Name = [u8; 16];

#[derive(Clone, Copy)]
struct Request {
    name: Name,
    is_write: bool,
}

impl Request {
    fn new(number: u64, is_write: bool) -> Self {
        Self { name: (u128::from(number) << 64 | u128::from(!number)).to_le_bytes(), is_write }
    }
}

trait Subject {
    fn serve(&mut self, batch: &[Request; BATCH]);

    fn fill(&mut self, numbers: std::ops::Range<u64>) {
        let last = numbers.end - 1;
        for first in numbers.step_by(BATCH) {
            self.serve(&std::array::from_fn(|at| {
                Request::new((first + at as u64).min(last), true)
            }));
        }
    }

    fn time(&mut self, keys: u64, batches: u64, random: &mut fastrand::Rng) -> Duration {
        let start = Instant::now();
        for _ in 0..batches {
            self.serve(&std::array::from_fn(|_| {
                Request::new(random.u64(..keys), random.u32(..20) == 0)
            }));
        }
        start.elapsed()
    }
}

impl Subject for HashMap<Name, Name> {
    fn serve(&mut self, batch: &[Request; BATCH]) {
        for &Request { name, is_write } in batch {
            if is_write {
                self.insert(name, name);
            } else {
                assert_eq!(self.get(&name), Some(&name));
            }
        }
    }
}

struct Sealed {
    engine: Engine,
    batched: bool,
}

impl Sealed {
    fn new(trusted_memory: usize, batched: bool) -> Self {
        let config = Config { trusted_memory, ..Config::default() };
        let engine =
            Engine::new(&config, &Seed::draw(getrandom::fill).unwrap(), &mut MappedSource).unwrap();
        Self { engine, batched }
    }

    fn stats(&self) -> Stats {
        self.engine.lock(Locks::ALL, UnixMillis(0), &mut NoEffects).stats()
    }

    fn serve_together<const N: usize>(&self, requests: &[Request; N]) {
        let mut keys =
            requests.each_ref().map(|request| self.engine.key(Keyspace(0), &request.name).unwrap());
        let mut effects = NoEffects;
        let mut transaction = self.engine.lock(
            keys.iter().fold(Locks::NONE, Locks::write),
            UnixMillis(0),
            &mut effects,
        );
        if N > 1 {
            transaction.stage(&mut keys);
        }
        for (key, request) in keys.iter().zip(requests) {
            if request.is_write {
                transaction.put(key, Value::string(&request.name)).unwrap();
            } else {
                assert_eq!(
                    transaction.get(key).unwrap().unwrap().inline(),
                    Some(&request.name[..])
                );
            }
        }
    }
}

impl Subject for Sealed {
    fn serve(&mut self, batch: &[Request; BATCH]) {
        if self.batched {
            self.serve_together(batch);
        } else {
            batch.iter().for_each(|request| self.serve_together(std::array::from_ref(request)));
        }
    }
}

/// Fills a store to a tenth of the keys and then to all of them, and prints its memory each time.
fn filled(trusted_memory: usize, batched: bool, keys: u64) -> Box<Sealed> {
    let mut sealed = Sealed::new(trusted_memory, true);
    for numbers in [0..keys / 10, keys / 10..keys] {
        sealed.fill(numbers);
        let stats = sealed.stats();
        println!(
            "{:>9} keys: {:.1} arena bytes a key, {} of {} KiB of trusted memory ({}, native)",
            stats.keys,
            stats.arena_size as f64 / stats.keys as f64,
            stats.trusted_memory_used / 1024,
            stats.trusted_memory_budget / 1024,
            stats.backend.name(),
        );
    }
    Box::new(Sealed { batched, ..sealed })
}

fn main() {
    // `cargo test --benches` only checks that it runs.
    let is_measuring = std::env::args().any(|argument| argument == "--bench");
    let keys = match std::env::var("SEALKV_BENCH_KEYS") {
        Ok(keys) => keys
            .parse()
            .ok()
            .filter(|keys| *keys >= 10)
            .expect("SEALKV_BENCH_KEYS is a number from 10 up"),
        Err(_) if is_measuring => 10_000_000,
        Err(_) => 1000,
    };
    let budget = Config::default().trusted_memory;
    let mut map = Box::new(HashMap::new());
    map.fill(0..keys);
    let mut subjects: [(_, Box<dyn Subject>); _] = [
        ("std HashMap", map),
        ("sealkv, batches of 16", filled(budget, true, keys)),
        ("sealkv, one call at a time", filled(budget, false, keys)),
        ("sealkv, batches of 16, 1 MiB trusted", filled(MIN_MEMORY, true, keys)),
    ];

    let random = &mut fastrand::Rng::with_seed(1);
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut group = criterion.benchmark_group("95% reads");
    group.throughput(Throughput::Elements(BATCH as u64)).sampling_mode(SamplingMode::Flat);
    for (name, subject) in &mut subjects {
        group.bench_function(*name, |bencher| {
            bencher.iter_custom(|batches| subject.time(keys, batches, random))
        });
    }
    group.finish();
    if !is_measuring {
        return;
    }

    // Taking turns, so that a machine whose speed drifts favours nobody.
    let turns: [_; TURNS] = std::array::from_fn(|_| {
        subjects.each_mut().map(|(_, subject)| subject.time(keys, BATCHES_PER_TURN, random))
    });
    for (index, (name, _)) in subjects.iter().enumerate() {
        let mut nanos = turns
            .map(|turn| turn[index].as_nanos() as f64 / (BATCHES_PER_TURN * BATCH as u64) as f64);
        let mut ratios = turns.map(|turn| turn[0].div_duration_f64(turn[index]));
        nanos.sort_by(f64::total_cmp);
        ratios.sort_by(f64::total_cmp);
        let (low, median, high) = (ratios[0], ratios[TURNS / 2], ratios[TURNS - 1]);
        println!(
            "{name:<38}{:>5.0} ns a call, {median:.2}x the map's rate ({low:.2} to {high:.2})",
            nanos[TURNS / 2]
        );
    }
}
