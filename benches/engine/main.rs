//! The engine beside its baselines: `cargo bench --bench engine`.
//!
//! Subjects take turns, so that a machine whose speed drifts favours nobody. Keys have 16 bytes. Name
//! some of the [`PARTS`] after `--` to run only those, and set `SEALKV_BENCH_KEYS` for another size
//! than 10 million keys.

mod sealed;
mod shieldstore;
mod subject;
#[path = "../turns/mod.rs"]
mod turns;
mod unprotected;

use std::time::{Duration, Instant};
use std::{env, thread};

use sealed::Sealed;
use sealkv_store_core::{Backend, Config, MIN_MEMORY};
use shieldstore::ShieldStore;
use subject::{BATCH, Batch, Mix, Name, Subject};
use turns::median;
use unprotected::Unprotected;

const TURNS: u64 = 9;

type Part = fn(u64);

const PARTS: [(&str, Part); 5] = [
    ("small", peers::<16>),
    ("medium", peers::<128>),
    ("budget", budgets),
    ("threads", threads),
    ("kernel", kernels),
];

fn uniform(keys: u64, reads_percent: u32) -> Mix {
    Mix { keys, reads_percent, is_zipf: false }
}

/// Prints each subject's time for a call, and the first one's rate against it.
fn compare(title: &str, mix: Mix, subjects: &mut [(&str, &mut dyn Subject)]) {
    let (batches, mut seeds) = ((mix.keys as usize / 200).max(1), 0..);
    let mut nanos = |subject: &mut dyn Subject| {
        let requests = mix.draw(batches, seeds.next().unwrap());
        subject.time(&requests).as_nanos() as f64 / (batches * BATCH) as f64
    };
    let turns: Vec<Vec<_>> =
        (0..TURNS).map(|_| subjects.iter_mut().map(|(_, it)| nanos(*it)).collect()).collect();
    let keys = if mix.is_zipf { "zipf 0.99" } else { "uniform" };
    println!("\n{title}: {} keys, {keys}, {}% reads, native", mix.keys, mix.reads_percent);
    for (at, (name, _)) in subjects.iter().enumerate() {
        let (low, ratio, high) = median(turns.iter().map(|turn| turn[at] / turn[0]));
        let time = median(turns.iter().map(|turn| turn[at])).1;
        println!(
            "  {name:<42}{time:>6.0} ns a call; the first has {ratio:.2} ({low:.2} to {high:.2}) times its rate"
        );
    }
}

fn filled<S: Subject + Default>(keys: u64) -> S {
    let mut subject = S::default();
    subject.fill(0..keys);
    subject
}

fn peers<const N: usize>(keys: u64) {
    let (title, mut ours) =
        (format!("{N}-byte values"), Sealed::<N>::with_keys(&Config::default(), keys));
    let mut subjects: [(_, &mut dyn Subject); _] = [
        ("sealkv, batches of 16", &mut ours.clone()),
        ("hashbrown", &mut filled::<hashbrown::HashMap<Name, [u8; N]>>(keys)),
        ("our layout and batching, unprotected", &mut Unprotected::<N>::with_keys(keys)),
        ("ShieldStore's layout", &mut ShieldStore::<N>::with_keys(keys)),
        ("sealkv, one call at a time", &mut ours.one_at_a_time()),
    ];
    [95, 50].into_iter().for_each(|reads| compare(&title, uniform(keys, reads), &mut subjects));
    ours = ours.one_at_a_time();
    let map = &mut filled::<std::collections::HashMap<Name, [u8; N]>>(keys);
    compare(
        &title,
        uniform(keys, 95),
        &mut [("sealkv, one call at a time", &mut ours), ("std HashMap", map)],
    );
}

fn budgets(keys: u64) {
    let with_budget = |trusted_memory| {
        let sealed = Sealed::<16>::with_keys(&Config { trusted_memory, ..Config::default() }, keys);
        let stats = sealed.stats();
        let (each, used) =
            (stats.arena_size as f64 / keys as f64, stats.trusted_memory_used / 1024);
        println!(
            "{each:.1} arena bytes a key, and {used} of {} KiB of trusted memory",
            trusted_memory / 1024
        );
        sealed
    };
    let mut full = with_budget(Config::default().trusted_memory);
    let mut subjects: [(_, &mut dyn Subject); _] = [
        (
            "a budget of an eighth of the tree",
            &mut with_budget((full.stats().trusted_memory_used as usize / 8).max(MIN_MEMORY)),
        ),
        ("the whole tree", &mut full),
        ("1 MiB", &mut with_budget(MIN_MEMORY)),
    ];
    for is_zipf in [true, false] {
        compare("Budgets", Mix { is_zipf, ..uniform(keys, 95) }, &mut subjects);
    }
}

/// Two threads, each with half of the batches.
struct Pair(Sealed<16>);

impl Subject for Pair {
    fn serve(&mut self, batch: &Batch) {
        self.0.serve(batch);
    }

    fn time(&mut self, batches: &[Batch]) -> Duration {
        let ((first, second), mut other, start) =
            (batches.split_at(batches.len() / 2), self.0.clone(), Instant::now());
        thread::scope(|scope| {
            scope.spawn(|| other.time(second));
            self.0.time(first);
        });
        start.elapsed()
    }
}

fn threads(keys: u64) {
    let shared = Sealed::<16>::with_keys(&Config { threads: 2, ..Config::default() }, keys);
    for (title, mut one) in
        [("Batches of 16", shared.clone()), ("One call at a time", shared.one_at_a_time())]
    {
        compare(
            title,
            uniform(keys, 95),
            &mut [("two threads", &mut Pair(one.clone())), ("one thread", &mut one)],
        );
    }
}

fn kernels(keys: u64) {
    let with_backend = |backend| {
        Sealed::<16>::with_keys(&Config { backend: Some(backend), ..Config::default() }, keys)
    };
    let mut engines: Vec<_> =
        Backend::available().map(|it| (it.name(), with_backend(it))).collect();
    let mut subjects: Vec<_> =
        engines.iter_mut().map(|(name, it)| (*name, it as &mut dyn Subject)).collect();
    compare("Ciphers", uniform(keys, 95), &mut subjects);
}

fn main() {
    // `cargo test --benches` only checks that it runs.
    let is_measuring = env::args().any(|argument| argument == "--bench");
    let keys = match env::var("SEALKV_BENCH_KEYS") {
        Ok(keys) => keys
            .parse()
            .ok()
            .filter(|keys| (10..1 << 31).contains(keys))
            .expect("SEALKV_BENCH_KEYS is a number from 10 up"),
        Err(_) if is_measuring => 10_000_000,
        Err(_) => 1000,
    };
    let asked: Vec<_> =
        env::args().skip(1).filter(|argument| is_measuring && !argument.starts_with('-')).collect();
    assert!(
        asked.iter().all(|it| PARTS.iter().any(|(name, _)| name == it)),
        "the parts are {:?}",
        PARTS.map(|it| it.0)
    );
    for (name, part) in PARTS {
        if asked.is_empty() || asked.iter().any(|it| it == name) {
            part(keys);
        }
    }
}
