//! From flags to what will run: the defaults, and the refusal of all that this version cannot do.

use std::net::{Ipv4Addr, SocketAddr};
use std::thread;

use anyhow::{Result, bail, ensure};
use sealkv_actors::control::Start;
use sealkv_enclave_runner::service::Plan;
use sealkv_server::Settings;
use sealkv_store_core::{Config, MemoryLimit};

use super::flags::{Flags, Index};
use crate::cli::DEFAULT_PORT;

const MAX_DEFAULT_THREADS: usize = 8;

pub fn from_flags(flags: &Flags) -> Result<Plan> {
    refuse_missing_features(flags)?;
    let await_init = flags.await_init.unwrap_or(false);
    let bind = flags.bind.unwrap_or(Ipv4Addr::LOCALHOST.into()).to_canonical();
    ensure!(
        bind.is_loopback() || await_init,
        "cannot bind {bind}: a development store has no passwords, so it listens on loopback \
         only; use 127.0.0.1 or ::1, or add --await-init and give it a policy"
    );

    // A worker in an enclave takes two cores, one of them for its sockets. In native mode the
    // other half is left to clients on loopback.
    let pairs = thread::available_parallelism().map_or(0, |cores| cores.get() / 2);
    let threads = flags.threads.unwrap_or(pairs.clamp(1, MAX_DEFAULT_THREADS));
    let (engine, server) = (Config::default(), Settings::default());
    let start = Start {
        emulated: false,
        await_init,
        // Without a core of its own, a worker that polls holds up the thread that it waits for.
        poll: threads <= pairs,
        threads,
        trusted_memory: flags.trusted_memory.unwrap_or(engine.trusted_memory),
        buffer_memory: flags.buffer_memory.unwrap_or(server.buffer_budget),
        max_connections: flags.maxclients.unwrap_or(server.max_connections),
        process_id: std::process::id(),
        address: SocketAddr::new(bind, flags.port.unwrap_or(DEFAULT_PORT)),
        limit: MemoryLimit {
            max_bytes: flags.maxmemory.filter(|&bytes| bytes > 0),
            policy: flags.maxmemory_policy.unwrap_or(engine.limit.policy),
        },
    };
    Ok(Plan { start, arena_file: flags.arena_file.clone() })
}

fn refuse_missing_features(flags: &Flags) -> Result<()> {
    const MEMORY_ONLY: &str = "it keeps data in memory only";
    let missing = [
        ("--dir", flags.dir.is_some(), MEMORY_ONLY),
        ("--fsync", flags.fsync.is_some(), MEMORY_ONLY),
        ("--witness", flags.witness.is_some(), MEMORY_ONLY),
        ("--key-file", flags.key_file.is_some(), MEMORY_ONLY),
        ("--index ordered", flags.index == Some(Index::Ordered), "it has only the hash index"),
    ];
    if let Some((flag, _, reason)) = missing.into_iter().find(|(_, given, _)| *given) {
        bail!(
            "this version does not have {flag}: {reason}; remove the setting to start without it"
        );
    }
    Ok(())
}
