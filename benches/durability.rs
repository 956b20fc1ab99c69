//! What durability costs, beside a store without it and beside Valkey. Linux only, native mode.
//!
//! ```sh
//! eval "$(cargo xtask peers)" && cargo bench --bench durability [-- everysec|always|snapshot|recovery]
//! ```
//!
//! The folders are in `target/tmp`, so that they are on a real disk.

mod load;

use std::path::Path;
use std::time::Instant;

use load::harness::{Client, Server, bulk, wait_until};
use load::{Subject, TURNS, Workload, median, start_valkey};
use rustix::process::Signal;
use sealkv_resp::Reply;
use tempfile::TempDir;

const PIPELINED: Workload = Workload { command: "SET", pipeline: 32, rounds_per_turn: 1500 };
const MANY_KEYS: usize = 10_000_000;
const STARTS: usize = 3;

fn folder() -> TempDir {
    tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap()
}

fn sealkv(home: &Path, flags: &[&str]) -> Server {
    let dir = home.join("data");
    Server::start(&[&["--threads", "1", "--dir", dir.to_str().unwrap()], flags].concat())
}

fn valkey(home: &Path, fsync: &str) -> Option<Server> {
    start_valkey(home, &["--appendonly", "yes", "--appendfsync", fsync])
}

fn is_saving(client: &mut Client) -> bool {
    let Reply::Bulk(info) = client.call(&["INFO", "persistence"]) else { panic!("no INFO") };
    let info = String::from_utf8(info).unwrap();
    ["rdb_bgsave_in_progress:1", "aof_rewrite_in_progress:1"].iter().any(|it| info.contains(it))
}

/// Compares the first subject with each other one, in turns. Their own snapshots count.
fn compare(title: &str, workload: Workload, subjects: &mut [Subject]) {
    let turn = |subject: &mut Subject| {
        let rate = subject.requests_per_second(workload);
        wait_until(|| !is_saving(&mut subject.client()));
        rate
    };
    let turns: Vec<Vec<f64>> =
        (0..TURNS).map(|_| subjects.iter_mut().map(turn).collect()).collect();
    let rate = |index: usize| median(turns.iter().map(|turn| turn[index])).1;
    for (index, other) in subjects.iter().enumerate().skip(1) {
        let (low, ratio, high) = median(turns.iter().map(|turn| turn[0] / turn[index]));
        println!(
            "{title}, {}: {ratio:.2} ({low:.2} to {high:.2}) times {} ({:.0} against {:.0} a second)",
            workload.name(),
            other.name,
            rate(0),
            rate(index),
        );
    }
}

fn everysec() {
    let home = folder();
    let mut subjects = vec![
        Subject::new("sealkv", sealkv(home.path(), &[])),
        Subject::new("memory only", Server::start(&["--threads", "1"])),
    ];
    subjects.extend(valkey(home.path(), "everysec").map(|server| Subject::new("Valkey", server)));
    compare("everysec", PIPELINED, &mut subjects);
}

fn always() {
    let home = folder();
    let Some(valkey) = valkey(home.path(), "always") else { return };
    let ours = sealkv(home.path(), &["--fsync", "always"]);
    let mut subjects = [Subject::new("sealkv", ours), Subject::new("Valkey", valkey)];
    compare("always", Workload { rounds_per_turn: 400, ..PIPELINED }, &mut subjects);
    compare("always", Workload { pipeline: 1, rounds_per_turn: 1000, ..PIPELINED }, &mut subjects);
}

/// Two whole minutes differ by more than a snapshot costs. So this counts the requests that one
/// snapshot displaces, against the rate just before and after it, as a share of a minute's.
fn snapshot() {
    let home = folder();
    let mut subject = Subject::with_keys("sealkv", sealkv(home.path(), &[]), MANY_KEYS);
    let mut client = subject.client();
    client.call(&["SAVE"]);
    let turn = |_| {
        let before = subject.requests_per_second(PIPELINED);
        let (start, mut rounds) = (Instant::now(), 0);
        client.call(&["BGSAVE"]);
        while rounds == 0 || is_saving(&mut client) {
            subject.measure(PIPELINED, 50);
            rounds += 50;
        }
        let took = start.elapsed().as_secs_f64();
        let usual = before.midpoint(subject.requests_per_second(PIPELINED));
        let displaced = usual * took - (rounds * PIPELINED.requests_per_round()) as f64;
        (took, 100.0 * displaced / (usual * 60.0))
    };
    let turns: Vec<_> = (0..TURNS).map(turn).collect();
    let (low, cost, high) = median(turns.iter().map(|turn| turn.1));
    let took = median(turns.iter().map(|turn| turn.0)).1;
    println!(
        "a snapshot a minute costs {cost:.1}% ({low:.1} to {high:.1}), and takes {took:.1} s under load"
    );
}

/// The seconds from a start to the first right answer. The server then gets `signal`.
fn time_start(start: &dyn Fn() -> Server, signal: Signal) -> f64 {
    let began = Instant::now();
    let server = start();
    let last = MANY_KEYS - 1;
    assert!(server.client().call(&["GET", &Client::key(last)]) == bulk(Client::value(last)));
    let took = began.elapsed().as_secs_f64();
    server.stop(signal);
    took
}

fn compare_starts(title: &str, first: &dyn Fn() -> f64, second: &dyn Fn() -> f64) {
    let turns: Vec<_> = (0..STARTS).map(|_| (first(), second())).collect();
    let (low, ratio, high) = median(turns.iter().map(|(first, second)| second / first));
    let (first, second) =
        (median(turns.iter().map(|it| it.0)).1, median(turns.iter().map(|it| it.1)).1);
    println!(
        "{title}: {ratio:.1} ({low:.1} to {high:.1}) times as fast ({first:.3} s against {second:.3} s)"
    );
}

fn recovery() {
    let home = folder();
    let ours = || sealkv(home.path(), &[]);
    let theirs = || valkey(home.path(), "everysec").unwrap();
    let has_valkey = valkey(home.path(), "no").is_some();
    let fill = |server: Server, last_word: &str| {
        let mut client = server.client();
        if last_word == "PING" {
            client.fill(MANY_KEYS);
        }
        client.call(&[last_word]);
        wait_until(|| !is_saving(&mut client));
        server.stop(Signal::TERM);
    };
    for (title, last_word) in [("as the writes left it", "PING"), ("compacted", "BGREWRITEAOF")] {
        fill(ours(), last_word);
        if has_valkey {
            fill(theirs(), last_word);
            let title = format!("a cold start against Valkey's, {title}");
            compare_starts(&title, &|| time_start(&ours, Signal::KILL), &|| {
                time_start(&theirs, Signal::KILL)
            });
        }
    }

    let arena = home.path().join("arena");
    let mapped = || sealkv(home.path(), &["--arena-file", arena.to_str().unwrap()]);
    time_start(&mapped, Signal::TERM);
    // The kill after the warm start makes the next one cold.
    compare_starts(
        "a warm start against a cold one",
        &|| time_start(&mapped, Signal::KILL),
        &|| time_start(&mapped, Signal::TERM),
    );
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    let parts: [(_, fn()); 4] = [
        ("everysec", everysec),
        ("always", always),
        ("snapshot", snapshot),
        ("recovery", recovery),
    ];
    // `cargo test --all-targets` runs this too, without the flag.
    for (name, part) in parts.into_iter().filter(|_| std::env::args().any(|it| it == "--bench")) {
        if wanted.is_empty() || wanted.iter().any(|it| it == name) {
            part();
        }
    }
}
