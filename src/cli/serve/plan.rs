//! From flags to what will run: the defaults, and the refusal of all that this version cannot do.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::thread;

use anyhow::{Result, bail, ensure};
use sealkv_server::Settings;
use sealkv_store_core::{Config, MemoryLimit};

use super::flags::{Flags, Index, Mode};
use crate::cli::DEFAULT_PORT;

const MAX_DEFAULT_THREADS: usize = 8;

pub struct Plan {
    pub address: SocketAddr,
    pub arena_file: Option<PathBuf>,
    pub engine: Config,
    pub server: Settings,
}

impl Plan {
    pub fn new(flags: Flags) -> Result<Self> {
        refuse_missing_features(&flags)?;
        let bind = flags.bind.unwrap_or(Ipv4Addr::LOCALHOST.into()).to_canonical();
        ensure!(
            bind.is_loopback(),
            "cannot bind {bind}: a development store has no TLS and no passwords, so it listens \
             on loopback only; use 127.0.0.1 or ::1"
        );

        let (engine, server) = (Config::default(), Settings::default());
        Ok(Self {
            address: SocketAddr::new(bind, flags.port.unwrap_or(DEFAULT_PORT)),
            arena_file: flags.arena_file,
            engine: Config {
                trusted_memory: flags.trusted_memory.unwrap_or(engine.trusted_memory),
                limit: MemoryLimit {
                    max_bytes: flags.maxmemory.filter(|&bytes| bytes > 0),
                    policy: flags.maxmemory_policy.unwrap_or(engine.limit.policy),
                },
                threads: flags.threads.unwrap_or_else(default_threads),
                ..engine
            },
            server: Settings {
                max_connections: flags.maxclients.unwrap_or(server.max_connections),
                buffer_budget: flags.buffer_memory.unwrap_or(server.buffer_budget),
                ..server
            },
        })
    }
}

/// Clients on loopback run on the same cores, so half are left to them.
fn default_threads() -> usize {
    thread::available_parallelism().map_or(1, |cores| cores.get() / 2).clamp(1, MAX_DEFAULT_THREADS)
}

fn refuse_missing_features(flags: &Flags) -> Result<()> {
    const MEMORY_ONLY: &str = "it keeps data in memory only";
    const NO_ENCLAVE: &str = "it runs only in native mode, without an enclave";
    let missing = [
        ("--mode sgx", matches!(flags.mode, Some(Mode::Sgx)), NO_ENCLAVE),
        ("--mode emulated", matches!(flags.mode, Some(Mode::Emulated)), NO_ENCLAVE),
        ("--enclave", flags.enclave.is_some(), NO_ENCLAVE),
        ("--dir", flags.dir.is_some(), MEMORY_ONLY),
        ("--fsync", flags.fsync.is_some(), MEMORY_ONLY),
        ("--witness", flags.witness.is_some(), MEMORY_ONLY),
        ("--key-file", flags.key_file.is_some(), MEMORY_ONLY),
        ("--await-init", flags.await_init == Some(true), "every store is a development store"),
        ("--index ordered", flags.index == Some(Index::Ordered), "it has only the hash index"),
    ];
    if let Some((flag, _, reason)) = missing.into_iter().find(|(_, given, _)| *given) {
        bail!(
            "this version does not have {flag}: {reason}; remove the setting to start without it"
        );
    }
    Ok(())
}
