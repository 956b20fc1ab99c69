//! A server from its start to its stop. The modes differ only in where the workers come from.
//!
//! Nothing is printed until all that can refuse has agreed, so a refusal is the only line. The
//! port is bound first, so that a start which fails on it leaves the arena file alone.

mod notice;
mod plan;

use std::io::{self, ErrorKind, Write};
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use sealkv_actors::Actor;
use sealkv_attest::{Mode, Native};
use tokio::signal::unix::{SignalKind, signal};

use crate::arena::{FileSource, MappedArenas, MappedSource};
use crate::enclave::{Enclave, Launch};
use crate::net::{Listener, Workers, raise_open_file_limit};
pub use plan::Plan;

/// Serves `plan` until SIGTERM or SIGINT, in the enclave of `launch` or else in native mode.
///
/// # Errors
/// It could not start, or could not go on. The caller should end the process.
pub fn serve(plan: Plan, launch: Option<Launch>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start")?.block_on(start(plan, launch))
}

async fn start(mut plan: Plan, launch: Option<Launch>) -> Result<()> {
    let mut stop = pin!(watch_signals().context("cannot watch for signals")?);
    let listener = bind(plan.start.address)?;
    let (threads, wanted_clients) = (plan.start.threads, plan.start.max_connections);
    plan.start.max_connections = make_room_for_clients(wanted_clients, threads)?;
    plan.start.address = listener.address();
    plan.start.process_id = std::process::id();

    let mut arenas: Box<dyn MappedArenas> = match &plan.arena_file {
        None => Box::new(MappedSource),
        Some(path) => Box::new(
            FileSource::open(path)
                .and_then(|source| source.survive_truncation().map(|()| source))
                .with_context(|| format!("cannot use the arena file {}", path.display()))?,
        ),
    };
    let Some(launch) = launch else {
        let server = sealkv_enclave::assemble(&plan.start, &mut *arenas, Arc::new(Native))?;
        let workers = (0..threads).map(|_| server.worker()).collect();
        let notice = notice::notice(&plan, Mode::Native, wanted_clients);
        return run(workers, listener, &notice, stop).await;
    };
    plan.start.emulated = launch.quoter.is_none();
    let (mut enclave, workers) = tokio::select! {
        started = Enclave::start(launch, plan.start, arenas) => started?,
        () = &mut stop => bail!("stopped while the enclave was starting"),
    };
    let mode = if plan.start.emulated { Mode::Emulated } else { Mode::Sgx };
    let notice = notice::notice(&plan, mode, wanted_clients);
    tokio::select! {
        outcome = run(workers, listener, &notice, stop) => outcome,
        error = enclave.failure() => Err(error),
    }
}

async fn run(
    actors: Vec<impl Actor + Send + 'static>,
    listener: Listener,
    notice: &str,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let threads = actors.len();
    let workers =
        Workers::start(actors).with_context(|| format!("cannot start {threads} worker threads"))?;
    // The service does not depend on anyone reading its output.
    let announce = |text: &str| drop(io::stdout().write_all(text.as_bytes()));
    announce(&format!("{notice}Ready to accept connections on {}\n", listener.address()));
    let warn = |error: &io::Error| complain(&format!("new clients must wait for now: {error}"));
    workers.serve(listener, stop, warn).await?;
    announce("Stopped\n");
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
    let reserved = 30 + 6 * threads as u64;
    // Twice the clients, for sockets that are being refused or closed.
    let limit = raise_open_file_limit(2 * wanted as u64 + 1024 + reserved);
    ensure!(
        limit > reserved,
        "the limit of {limit} open files is too low; raise it with ulimit -n"
    );
    Ok(usize::try_from(limit - reserved).map_or(wanted, |room| room.min(wanted)))
}

/// Writes one line to standard error, whatever `message` holds.
pub fn complain(message: &str) {
    let mut line = String::from("sealkv: ");
    for character in message.chars() {
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    line.push('\n');
    // There is nowhere left to report a failure.
    let _ = io::stderr().write_all(line.as_bytes());
}
