//! The load of the server benchmarks. Fifty connections ask for uniformly random keys out of a
//! million or more, with 16-byte keys and values, and every reply is checked.

#![allow(dead_code, reason = "each benchmark uses a part")]

#[path = "../../tests/server/harness/mod.rs"]
#[allow(unused_imports, reason = "the tests use the rest")]
pub mod harness;

#[path = "../turns/mod.rs"]
mod turns;

use std::io::Read;
use std::path::Path;
use std::time::{Duration, Instant};

use harness::{Client, Server};
use sealkv_resp::{Protocol, Writer, write_request};
#[allow(unused_imports, reason = "each benchmark uses a part")]
pub use turns::median;

const KEYS: usize = 1_000_000;
const CONNECTIONS: usize = 50;

/// The servers take this many turns at each workload for the ratio.
pub const TURNS: usize = 7;

#[derive(Clone, Copy)]
pub struct Workload {
    pub command: &'static str,
    pub pipeline: usize,
    pub rounds_per_turn: u64,
}

impl Workload {
    pub fn name(self) -> String {
        format!("{} pipeline {}", self.command, self.pipeline)
    }

    pub fn requests_per_round(self) -> u64 {
        (CONNECTIONS * self.pipeline) as u64
    }
}

pub struct Subject {
    pub name: &'static str,
    server: Server,
    keys: usize,
    /// Each with the replies that it is waiting for.
    clients: Vec<(Client, Vec<u8>)>,
    random: fastrand::Rng,
}

impl Subject {
    pub fn new(name: &'static str, server: Server) -> Self {
        Self::with_keys(name, server, KEYS)
    }

    pub fn with_keys(name: &'static str, server: Server, keys: usize) -> Self {
        server.client().fill(keys);
        let clients = (0..CONNECTIONS).map(|_| (server.client(), Vec::new())).collect();
        Self { name, server, keys, clients, random: fastrand::Rng::with_seed(1) }
    }

    /// The server's CPU time while every connection sends `rounds` pipelines.
    pub fn measure(&mut self, workload: Workload, rounds: u64) -> Duration {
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
                        request(workload, self.random.usize(..self.keys), &mut bytes, expected);
                    }
                    client.send(&bytes);
                }
            }
        }
        self.server.cpu_time() - before
    }

    pub fn client(&self) -> Client {
        self.server.client()
    }

    /// One turn's requests for each second of the clock, and for each second of the server's CPU time.
    pub fn rates(&mut self, workload: Workload) -> [f64; 2] {
        let start = Instant::now();
        let cpu_time = self.measure(workload, workload.rounds_per_turn);
        let requests = (workload.rounds_per_turn * workload.requests_per_round()) as f64;
        [start.elapsed(), cpu_time].map(|time| requests / time.as_secs_f64())
    }

    pub fn requests_per_second(&mut self, workload: Workload) -> f64 {
        self.rates(workload)[0]
    }

    pub fn requests_per_cpu_second(&mut self, workload: Workload) -> f64 {
        self.rates(workload)[1]
    }
}

/// Valkey in `folder`, where it is installed. It takes no snapshots by the clock.
pub fn start_valkey(folder: &Path, flags: &[&str]) -> Option<Server> {
    let mut command = harness::valkey("valkey-server")?;
    let address = harness::free_address();
    command.args(["--bind", "127.0.0.1", "--port", &address.port().to_string(), "--save", ""]);
    Some(Server::spawn(command.args(flags).current_dir(folder), Some(address)))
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
