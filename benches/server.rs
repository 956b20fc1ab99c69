//! The server beside Valkey, in CPU time for each request. Linux only.
//!
//! Fifty connections ask for uniformly random keys out of a million, with 16-byte keys and values,
//! and every reply is checked. The time is what the kernel charges to the server's process, so
//! neither the client nor a busy machine counts for much. Each server has one worker thread.
//!
//! ```sh
//! eval "$(cargo xtask peers)" && cargo bench --bench server
//! ```

#[path = "../tests/server/harness/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
mod harness;

use std::io::Read;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use harness::{Client, Server};
use sealkv_resp::{Protocol, Writer, write_request};

const KEYS: usize = 1_000_000;
const CONNECTIONS: usize = 50;

/// The two servers take this many turns at each workload for the ratio.
const TURNS: usize = 7;

#[derive(Clone, Copy)]
struct Workload {
    command: &'static str,
    pipeline: usize,
    rounds_per_turn: u64,
}

impl Workload {
    fn name(self) -> String {
        format!("{} pipeline {}", self.command, self.pipeline)
    }

    fn requests_per_round(self) -> u64 {
        (CONNECTIONS * self.pipeline) as u64
    }
}

const WORKLOADS: [Workload; 4] = [
    Workload { command: "GET", pipeline: 32, rounds_per_turn: 500 },
    Workload { command: "SET", pipeline: 32, rounds_per_turn: 500 },
    Workload { command: "GET", pipeline: 1, rounds_per_turn: 1500 },
    Workload { command: "SET", pipeline: 1, rounds_per_turn: 1500 },
];

struct Subject {
    name: &'static str,
    server: Server,
    /// Each with the replies that it is waiting for.
    clients: Vec<(Client, Vec<u8>)>,
    random: fastrand::Rng,
}

impl Subject {
    fn new(name: &'static str, server: Server) -> Self {
        server.client().fill(KEYS);
        let clients = (0..CONNECTIONS).map(|_| (server.client(), Vec::new())).collect();
        Self { name, server, clients, random: fastrand::Rng::with_seed(1) }
    }

    /// The server's CPU time while every connection sends `rounds` pipelines.
    fn measure(&mut self, workload: Workload, rounds: u64) -> Duration {
        let before = self.server.cpu_time();
        let mut bytes = Vec::new();
        for round in 0..=rounds {
            for (client, expected) in &mut self.clients {
                bytes.resize(expected.len(), 0);
                client.stream.read_exact(&mut bytes).unwrap();
                assert!(bytes == *expected, "{} gave a wrong reply", self.name);
                bytes.clear();
                expected.clear();
                if round < rounds {
                    for _ in 0..workload.pipeline {
                        request(workload, self.random.usize(..KEYS), &mut bytes, expected);
                    }
                    client.send(&bytes);
                }
            }
        }
        self.server.cpu_time() - before
    }

    fn requests_per_cpu_second(&mut self, workload: Workload) -> f64 {
        let requests = workload.rounds_per_turn * workload.requests_per_round();
        requests as f64 / self.measure(workload, workload.rounds_per_turn).as_secs_f64()
    }
}

fn request(workload: Workload, number: usize, requests: &mut Vec<u8>, replies: &mut Vec<u8>) {
    let (key, value) = (Client::key(number), Client::value(number));
    let mut reply = Writer { sink: replies, protocol: Protocol::Resp2 };
    if workload.command == "GET" {
        write_request(requests, &["GET", &key]);
        reply.bulk(value);
    } else {
        write_request(requests, &["SET", &key, &value]);
        reply.ok();
    }
}

fn start_valkey(folder: &Path) -> Option<Server> {
    let mut command = harness::valkey("valkey-server")?;
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap();
    command.args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""]);
    Some(Server::spawn(command.current_dir(folder), Some(address)))
}

/// Measures the two in turns, so that a change in the machine's load meets both.
fn print_ratio(workload: Workload, ours: &mut Subject, valkey: &mut Subject) {
    let mut turns: Vec<_> = (0..TURNS)
        .map(|_| (ours.requests_per_cpu_second(workload), valkey.requests_per_cpu_second(workload)))
        .map(|(ours, valkey)| (ours / valkey, ours, valkey))
        .collect();
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (ratio, ours, valkey) = turns[TURNS / 2];
    println!(
        "{}: {ratio:.2} times Valkey's requests per CPU second ({ours:.0} against {valkey:.0}; \
         median of {TURNS} turns, from {:.2} to {:.2}; native mode)\n",
        workload.name(),
        turns[0].0,
        turns[TURNS - 1].0,
    );
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let folder = tempfile::tempdir().unwrap();
    let mut subjects = vec![Subject::new("sealkv", Server::start(&["--threads", "1"]))];
    subjects.extend(start_valkey(folder.path()).map(|server| Subject::new("valkey", server)));

    for workload in WORKLOADS {
        let mut group = criterion.benchmark_group(workload.name());
        group.sampling_mode(SamplingMode::Flat);
        group.throughput(Throughput::Elements(workload.requests_per_round()));
        let mut selected = false;
        for subject in &mut subjects {
            group.bench_function(subject.name, |bencher| {
                selected = true;
                bencher.iter_custom(|rounds| subject.measure(workload, rounds));
            });
        }
        group.finish();
        if selected && let [ours, valkey] = subjects.as_mut_slice() {
            print_ratio(workload, ours, valkey);
        }
    }
    criterion.final_summary();
}
