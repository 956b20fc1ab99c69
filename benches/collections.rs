//! The server's CPU time for a command on one collection, at two sizes and beside Valkey. Linux only.
//!
//! ```sh
//! eval "$(cargo xtask peers)" && cargo bench --bench collections
//! ```

mod load;

use load::harness::{Client, Server};
use load::{TURNS, median, start_valkey};
use sealkv_resp::{Reply, write_request};

const SIZES: [usize; 2] = [100_000, 1_000_000];
const CALLS: usize = 6400;
const PIPELINE: usize = 32;

/// `K` is the collection of the size, `N` a number below that, and `M` the 16-byte name of `N`.
const FILLS: [&str; 5] =
    ["HSET hK M M", "RPUSH lK M", "SADD sK M", "ZADD zK N M", "XADD xK N-1 f M"];

/// Each leaves the size as it is. Of two commands, the mean counts.
const CALLED: [&[&str]; 11] = [
    &["HGET hK M"],
    &["HSET hK M M"],
    &["LINDEX lK N"],
    &["RPUSH lK M", "LPOP lK"],
    &["SISMEMBER sK M"],
    &["SREM sK M", "SADD sK M"],
    &["ZRANK zK M"],
    &["ZINCRBY zK N M"],
    &["ZRANGE zK N +inf BYSCORE LIMIT 0 10"],
    &["XRANGE xK N + COUNT 10"],
    &["XADD xK MAXLEN K * f M"],
];

fn run(client: &mut Client, commands: &[&str], size: usize, numbers: &[usize]) {
    for numbers in numbers.chunks(PIPELINE) {
        let mut requests = Vec::new();
        for (&number, command) in
            numbers.iter().flat_map(|it| commands.iter().map(move |command| (it, command)))
        {
            let words = command.split(' ').enumerate().map(|(at, word)| match word {
                "M" => Client::key(number),
                "N" | "N-1" => word.replace('N', &number.to_string()),
                _ if at == 1 || word == "K" => word.replace('K', &size.to_string()),
                _ => word.into(),
            });
            write_request(&mut requests, &words.collect::<Vec<_>>());
        }
        client.send(&requests);
        for _ in 0..numbers.len() * commands.len() {
            assert!(
                !matches!(client.receive(), None | Some(Reply::Error(_) | Reply::Null)),
                "{commands:?}"
            );
        }
    }
}

fn main() {
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let (folder, mut dice) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let servers = [Some(Server::start(&["--threads", "1"])), start_valkey(folder.path(), &[])];
    let subjects: Vec<_> =
        servers.iter().flatten().flat_map(|it| SIZES.map(|size| (it, size))).collect();
    for &(server, size) in &subjects {
        run(&mut server.client(), &FILLS, size, &Vec::from_iter(0..size));
    }
    println!(
        "Microseconds a command, at sizes {SIZES:?}, for sealkv (native) and then for Valkey:"
    );
    for commands in CALLED {
        let mut micros = |&(server, size): &(&Server, usize)| {
            let (numbers, before) =
                (Vec::from_iter((0..CALLS).map(|_| dice.usize(..size))), server.cpu_time());
            run(&mut server.client(), commands, size, &numbers);
            (server.cpu_time() - before).as_secs_f64() * 1e6 / (CALLS * commands.len()) as f64
        };
        let turns: Vec<Vec<_>> =
            (0..TURNS).map(|_| subjects.iter().map(&mut micros).collect()).collect();
        let medians =
            (0..subjects.len()).map(|at| format!("{:.1}", median(turns.iter().map(|it| it[at])).1));
        println!("{commands:?}: {}", medians.collect::<Vec<_>>().join(" | "));
    }
}
