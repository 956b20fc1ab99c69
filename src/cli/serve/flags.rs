//! The server's flags. A config file's keys go through the same definitions.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use sealkv_store_core::EvictionPolicy;

use sealkv_server::size;

const MIN_MEMORY: u64 = 1 << 20;
const MAX_THREADS: usize = 256;
const MAX_CLIENTS: usize = 1_000_000;

// A field is `None` when it was not given, so that a config file can fill it.
#[derive(Default, Parser)]
#[command(allow_negative_numbers = true, about = None)]
pub struct Flags {
    /// The port to listen on; 0 picks a free one [default: 6379]
    #[arg(long, short, value_parser = port)]
    pub port: Option<u16>,

    /// The address to listen on; loopback only, without --await-init [default: 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    pub bind: Option<IpAddr>,

    /// How the trusted code runs: sgx, emulated or native [default: sgx where it can run, else native]
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    pub mode: Option<Mode>,

    /// The enclave's image, with its signature beside it [default: what `cargo xtask enclave` built]
    #[arg(long, value_name = "FILE")]
    pub enclave: Option<PathBuf>,

    /// Serve nothing but attestation until an owner runs `sealkv init`
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(ignore_case = true, hide_possible_values = true)]
    pub await_init: Option<bool>,

    /// Worker threads [default: half of the cores, from 1 to 8]
    #[arg(long, value_name = "N", value_parser = |text: &str| count(text, 1..=MAX_THREADS))]
    pub threads: Option<usize>,

    /// The most memory that the sealed data may take; 0 means no limit [default: 0]
    #[arg(long, value_name = "SIZE", value_parser = memory_limit)]
    pub maxmemory: Option<u64>,

    /// What a write does at that limit: noeviction, allkeys-lru, allkeys-lfu, allkeys-random,
    /// volatile-lru, volatile-lfu, volatile-random or volatile-ttl [default: noeviction]
    #[arg(long, value_name = "POLICY", value_parser = policy)]
    pub maxmemory_policy: Option<EvictionPolicy>,

    /// The engine's budget of trusted memory, at least 1mb [default: 64mb]
    #[arg(long, value_name = "SIZE", value_parser = trusted_budget)]
    pub trusted_memory: Option<usize>,

    /// The budget that all connections share for requests and replies [default: 256mb]
    #[arg(long, value_name = "SIZE", value_parser = budget)]
    pub buffer_memory: Option<usize>,

    /// The most clients that may be connected at once [default: 10000]
    #[arg(long, value_name = "N", value_parser = |text: &str| count(text, 1..=MAX_CLIENTS))]
    pub maxclients: Option<usize>,

    /// Map the arena, shared, from this file. It is not storage: every start empties it
    #[arg(long, value_name = "FILE")]
    pub arena_file: Option<PathBuf>,

    /// How keys are indexed; this version has only hash [default: hash]
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    pub index: Option<Index>,

    // These are known only so that they can be refused by name.
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    pub dir: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    pub fsync: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    pub witness: Option<String>,
    #[arg(long, hide = true, num_args = 0..=1, default_missing_value = "")]
    pub key_file: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Mode {
    Native,
    Sgx,
    Emulated,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Index {
    Hash,
    Ordered,
}

impl Flags {
    /// These flags, with `fallback`'s in place of those that were not given.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            port: self.port.or(fallback.port),
            bind: self.bind.or(fallback.bind),
            mode: self.mode.or(fallback.mode),
            threads: self.threads.or(fallback.threads),
            maxmemory: self.maxmemory.or(fallback.maxmemory),
            maxmemory_policy: self.maxmemory_policy.or(fallback.maxmemory_policy),
            trusted_memory: self.trusted_memory.or(fallback.trusted_memory),
            buffer_memory: self.buffer_memory.or(fallback.buffer_memory),
            maxclients: self.maxclients.or(fallback.maxclients),
            arena_file: self.arena_file.or(fallback.arena_file),
            index: self.index.or(fallback.index),
            dir: self.dir.or(fallback.dir),
            fsync: self.fsync.or(fallback.fsync),
            witness: self.witness.or(fallback.witness),
            key_file: self.key_file.or(fallback.key_file),
            enclave: self.enclave.or(fallback.enclave),
            await_init: self.await_init.or(fallback.await_init),
        }
    }
}

fn count(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = text.trim().parse().ok().filter(|number| range.contains(number));
    number
        .ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

fn port(text: &str) -> Result<u16, String> {
    count(text, 0..=u16::MAX.into()).map(|port| port as u16)
}

fn address(text: &str) -> Result<IpAddr, &'static str> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    bare.parse().map_err(|_| "expected one IP address, without a port, such as 127.0.0.1 or ::1")
}

fn policy(text: &str) -> Result<EvictionPolicy, String> {
    text.trim().replace('_', "-").parse().map_err(|_| {
        let names: Vec<_> = EvictionPolicy::ALL.iter().map(|policy| policy.name()).collect();
        format!("expected one of {}", names.join(", "))
    })
}

fn memory_limit(text: &str) -> Result<u64, String> {
    match size::parse(text)? {
        bytes @ 1..MIN_MEMORY => Err(format!("{}, or 0 for no limit", too_small(bytes))),
        bytes => Ok(bytes),
    }
}

fn budget(text: &str) -> Result<usize, String> {
    usize::try_from(size::parse(text)?).map_err(|_| "it exceeds the address space".into())
}

fn trusted_budget(text: &str) -> Result<usize, String> {
    match budget(text)? {
        bytes if (bytes as u64) < MIN_MEMORY => Err(too_small(bytes as u64)),
        bytes => Ok(bytes),
    }
}

fn too_small(bytes: u64) -> String {
    format!(
        "that is {bytes} bytes, and the least is {} ({MIN_MEMORY} bytes)",
        size::format(MIN_MEMORY)
    )
}
