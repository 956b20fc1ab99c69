//! The load of the server benchmarks. Fifty connections ask for uniformly random keys out of a
//! million, with 16-byte keys and values, and every reply is checked.

#![allow(dead_code, reason = "each benchmark uses a part")]

#[path = "../../tests/server/harness/mod.rs"]
#[allow(unused_imports, reason = "the tests use the rest")]
pub mod harness;

use std::io::Read;
use std::time::Duration;

use harness::{Client, Server};
use sealkv_resp::{Protocol, Writer, write_request};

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
    /// Each with the replies that it is waiting for.
    clients: Vec<(Client, Vec<u8>)>,
    random: fastrand::Rng,
}

impl Subject {
    pub fn new(name: &'static str, server: Server) -> Self {
        server.client().fill(KEYS);
        let clients = (0..CONNECTIONS).map(|_| (server.client(), Vec::new())).collect();
        Self { name, server, clients, random: fastrand::Rng::with_seed(1) }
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
                        request(workload, self.random.usize(..KEYS), &mut bytes, expected);
                    }
                    client.send(&bytes);
                }
            }
        }
        self.server.cpu_time() - before
    }

    pub fn requests_per_cpu_second(&mut self, workload: Workload) -> f64 {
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
