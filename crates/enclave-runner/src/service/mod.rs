//! A server from its start to its stop. The modes differ only in where the trusted side runs.
//!
//! Nothing is printed until all that can refuse has agreed, so a refusal is the only line. The
//! port is bound and the folder is locked first, so that a start which fails on either leaves the
//! arena file alone.

mod console;
mod course;
mod files;
mod native;
mod notice;
mod plan;

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::mpsc;

use anyhow::{Context, Error, Result, anyhow, ensure};
use sealkv_actors::Actor;
use sealkv_actors::control::{News, Start, Task};
use sealkv_attest::Mode;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use crate::arena::{FileSource, MappedArenas, MappedSource};
use crate::enclave::Launch;
use crate::net::{Alarm, Listener, raise_open_file_limit};
pub use console::complain;
use course::Course;
pub use files::Files;
use notice::Notice;
pub use plan::Plan;

/// All that the host gives the trusted side, in any mode.
pub struct Provisions {
    /// The settings.
    pub start: Start,
    /// Memory.
    pub arenas: Box<dyn MappedArenas>,
    /// The folder and what goes with it, if there is one.
    pub files: Option<Files>,
    /// Where its news goes.
    pub news: UnboundedSender<News>,
    /// One for each worker.
    pub alarms: Vec<Alarm>,
}

/// Serves `plan` until SIGTERM or SIGINT, in the enclave of `launch` or else in native mode.
///
/// # Errors
/// It could not start, or could not go on. The caller should end the process.
pub fn serve(plan: Plan, launch: Option<Launch>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.context("cannot start")?.block_on(start(plan, launch))
}

async fn start(mut plan: Plan, launch: Option<Launch>) -> Result<()> {
    let signal = watch_signals().context("cannot watch for signals")?;
    let mode = match &launch {
        None => Mode::Native,
        Some(Launch { quoter: None, .. }) => Mode::Emulated,
        Some(_) => Mode::Sgx,
    };
    let listener = plan.start.task.serves().then(|| bind(plan.start.address)).transpose()?;
    let wanted_clients = plan.start.max_connections;
    plan.start.max_connections = make_room_for_clients(&plan.start)?;
    plan.start.address = listener.as_ref().map_or(plan.start.address, Listener::address);
    plan.start.process_id = std::process::id();
    plan.start.emulated = mode == Mode::Emulated;

    let files = plan.dir.as_deref().map(|dir| Files::open(dir, &plan, mode == Mode::Sgx));
    let files = files.transpose().map_err(|error| about_folder(error, &plan, false))?;
    let arenas = arenas(plan.arena_file.as_deref().filter(|_| listener.is_some()))?;
    let alarms: Vec<_> = (0..plan.start.threads).map(|_| Alarm::default()).collect();
    let (news, heard) = unbounded_channel();
    let provisions = Provisions { start: plan.start, arenas, files, news, alarms: alarms.clone() };

    let mut course =
        Course::new(heard, signal, Notice { plan: plan.clone(), mode, wanted_clients });
    let outcome = if let Some(launch) = launch {
        let proxies = launch.start(provisions)?;
        // An enclave sees for itself when its workers have stopped.
        follow(&mut course, listener, proxies, alarms, || ()).await
    } else {
        let (stopped, awaited) = mpsc::channel();
        let workers = native::start(provisions, awaited).context("cannot start a thread")?;
        follow(&mut course, listener, workers, alarms, || stopped.send(()).unwrap_or(())).await
    };
    outcome.map_err(|error| about_folder(error, &plan, course.has_served))
}

async fn follow(
    course: &mut Course,
    listener: Option<Listener>,
    actors: impl IntoIterator<Item: Actor + Send + 'static>,
    alarms: Vec<Alarm>,
    stopped: impl FnOnce(),
) -> Result<()> {
    let Some(listener) = listener else { return course.verify().await };
    let actors = || actors.into_iter().take(alarms.len()).zip(alarms).collect();
    course.serve(listener, actors, stopped).await
}

fn about_folder(error: Error, plan: &Plan, has_served: bool) -> Error {
    let Some(dir) = plan.dir.as_deref().map(Path::display) else { return error };
    error.context(match plan.start.task {
        Task::VerifyFolder | Task::VerifyBackup => format!("{dir} is not verified"),
        Task::Restore => format!("cannot restore into {dir}"),
        _ if has_served => format!("stopped serving {dir}"),
        _ => format!("cannot serve {dir}"),
    })
}

fn arenas(file: Option<&Path>) -> Result<Box<dyn MappedArenas>> {
    let Some(path) = file else { return Ok(Box::new(MappedSource)) };
    let source = FileSource::open(path)
        .and_then(|source| source.survive_truncation().map(|()| source))
        .with_context(|| format!("cannot use the arena file {}", path.display()))?;
    Ok(Box::new(source))
}

/// Returns what completes at SIGTERM or SIGINT.
fn watch_signals() -> io::Result<impl Future<Output = ()>> {
    // Watched and never awaited, so that a file at `ulimit -f` is full instead of fatal.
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

/// Raises the open-file limit, and returns how many of the wanted clients it has room for.
fn make_room_for_clients(start: &Start) -> Result<usize> {
    let (wanted, threads) = (start.max_connections, start.threads as u64);
    // The process's own files, and a few for telling further clients that it is full.
    let reserved = 30 + 6 * threads + if start.task == Task::Memory { 0 } else { 40 + 2 * threads };
    // Twice the clients, for sockets that are being refused or closed.
    let limit = raise_open_file_limit(2 * wanted as u64 + 1024 + reserved);
    ensure!(
        limit > reserved,
        "the limit of {limit} open files is too low; raise it with ulimit -n"
    );
    Ok(usize::try_from(limit - reserved).map_or(wanted, |room| room.min(wanted)))
}
