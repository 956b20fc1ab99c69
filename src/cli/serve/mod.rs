//! `sealkv serve`: joins the engine, the server and the runner in native mode.
//!
//! Nothing is printed until all that can refuse has agreed, so a refusal is the only line. The
//! port is bound first, so that a start which fails on it leaves the arena file alone.

mod config_file;
mod flags;
mod plan;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use sealkv_attest::Native;
use sealkv_enclave_runner::arena::{FileSource, MappedSource};
use sealkv_enclave_runner::net::{Listener, Workers, raise_open_file_limit};
use sealkv_server::{HostFacts, Server, SettingsError, size};
use sealkv_store_core::arena::ArenaSource;
use sealkv_store_core::{Engine, Seed};
use tokio::signal::unix::{SignalKind, signal};

use super::{complain, print};
use flags::Flags;
use plan::Plan;

const EXAMPLES: &str = "\
A SIZE is in bytes, or has one of Redis's units: 1k = 1000, 1kb = 1024, and so on with m, g and t.

Examples:
  sealkv serve --port 7000
  sealkv serve --maxmemory 2gb --maxmemory-policy allkeys-lru
  sealkv serve --arena-file /dev/shm/arena      See what a hostile host would see
  sealkv serve --config sealkv.toml             With lines such as: maxmemory = \"2gb\"";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A TOML file whose keys are the flags below. A flag overrides the file
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,

    #[command(flatten)]
    flags: Flags,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let from_file = arguments.config.as_deref().map(config_file::read).transpose()?;
    let plan = Plan::new(arguments.flags.or(from_file.unwrap_or_default()))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start")?.block_on(serve(plan))
}

async fn serve(mut plan: Plan) -> Result<()> {
    let stop = watch_signals().context("cannot watch for signals")?;
    let listener = bind(plan.address)?;
    let (address, threads) = (listener.address(), plan.engine.threads);
    let wanted_clients = plan.server.max_connections;
    plan.server.max_connections = make_room_for_clients(wanted_clients, threads)?;
    plan.server.host = HostFacts {
        bind: address.ip().to_string(),
        port: address.port(),
        process_id: std::process::id(),
        threads,
    };
    let notice = notice(&plan, wanted_clients);

    let mut arenas: Box<dyn ArenaSource> = match &plan.arena_file {
        None => Box::new(MappedSource),
        Some(path) => Box::new(
            FileSource::create(path)
                .and_then(|source| source.survive_truncation().map(|()| source))
                .with_context(|| format!("cannot use the arena file {}", path.display()))?,
        ),
    };
    let engine = Engine::new(&plan.engine, &Seed::new(random()?), &mut *arenas)
        .map_err(|error| anyhow!("cannot start the engine: {error}"))?;
    let server =
        Server::new(engine, plan.server, Arc::new(Native)).map_err(|error| match error {
            SettingsError::BudgetTooSmall { .. } => anyhow!("--buffer-memory: {error}"),
            _ => error.into(),
        })?;
    let workers = Workers::start((0..threads).map(|_| server.worker()))
        .with_context(|| format!("cannot start {threads} worker threads"))?;

    // The service does not depend on anyone reading its output.
    let _ = print(format!("{notice}Ready to accept connections on {address}\n").as_bytes());
    let warn = |error: &io::Error| complain(&format!("new clients must wait for now: {error}"));
    workers.serve(listener, stop, warn).await?;
    let _ = print(b"Stopped\n");
    Ok(())
}

/// Returns what completes at SIGTERM or SIGINT.
fn watch_signals() -> io::Result<impl Future<Output = ()>> {
    // Watched and never awaited, so that an arena file at `ulimit -f` is full instead of fatal.
    let _ = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

fn bind(address: SocketAddr) -> Result<Listener> {
    Listener::bind(address).map_err(|error| {
        let cause = match error.kind() {
            ErrorKind::AddrInUse => "the port is already in use; choose another with --port".into(),
            ErrorKind::PermissionDenied => format!("{error}; choose a --port above 1023"),
            _ => error.to_string(),
        };
        anyhow!("cannot listen on {address}: {cause}")
    })
}

/// Raises the open-file limit, and returns how many of the `wanted` clients it has room for.
fn make_room_for_clients(wanted: usize, threads: usize) -> Result<usize> {
    // The process's own files, and a few for telling further clients that it is full.
    let reserved = 32 + 4 * threads as u64;
    // Twice the clients, for sockets that are being refused or closed.
    let limit = raise_open_file_limit(2 * wanted as u64 + 1024 + reserved);
    ensure!(
        limit > reserved,
        "the limit of {limit} open files is too low; raise it with ulimit -n"
    );
    Ok(usize::try_from(limit - reserved).map_or(wanted, |room| room.min(wanted)))
}

fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
    Ok(bytes)
}

/// What an operator must know about this start.
fn notice(plan: &Plan, wanted_clients: usize) -> String {
    let Plan { engine, server, .. } = plan;
    let mut notice = format!(
        "sealkv {version} in native mode, without an enclave\n  \
         Protects against: whoever reads or changes the arena, where the data is kept.\n  \
         Does not protect against: whoever can read this process, such as root or the host.\n  \
         Development store: plain RESP without passwords, so it listens on loopback only.\n  \
         Data is in memory only, and is gone when the server stops.\n  \
         threads {threads}, maxmemory {maxmemory} ({policy}), trusted-memory {trusted}, \
         buffer-memory {buffers}, maxclients {clients}\n",
        version = env!("CARGO_PKG_VERSION"),
        threads = engine.threads,
        maxmemory = engine.limit.max_bytes.map_or("none".into(), size::format),
        policy = engine.limit.policy,
        trusted = size::format(engine.trusted_memory as u64),
        buffers = size::format(server.buffer_budget as u64),
        clients = server.max_connections,
    );
    if let Some(path) = &plan.arena_file {
        notice += &format!("  arena-file {}\n", path.display());
    }
    if server.max_connections < wanted_clients {
        notice += &format!(
            "  Warning: the open-file limit allows fewer clients than {wanted_clients}; raise it \
             with ulimit -n.\n"
        );
    }
    notice
}
