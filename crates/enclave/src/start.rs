//! From the host's settings to running workers.

use std::borrow::Cow;
use std::sync::Arc;
use std::{fmt, io, thread};

use sealkv_actors::Violation;
use sealkv_actors::control::{Answer, Call, Start, VERSION};
use sealkv_attest::{Mode, Platform};
use sealkv_server::{HostFacts, Server, Settings, SettingsError, size};
use sealkv_store_core::arena::ArenaSource;
use sealkv_store_core::{Config, Engine, Seed};

use crate::Machine;
use crate::arena::HostArenas;
use crate::host::Host;
use crate::platform::Enclave;
use crate::worker::Mailbox;

const MIB: usize = 1 << 20;
const MAX_THREADS: usize = 256;

/// Why the server did not start or cannot go on, in words for the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(Cow<'static, str>);

impl Failure {
    pub(crate) const WRONG_ANSWER: Self =
        Self(Cow::Borrowed("the host's answer does not fit the call"));

    pub(crate) fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Failure {}

impl From<Violation> for Failure {
    fn from(violation: Violation) -> Self {
        Self::new(format!("the host broke a mailbox: {violation}"))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::new(format!("a stream to the host failed: {error}"))
    }
}

/// The server that `start` describes, with new keys. Every mode starts through here.
///
/// # Errors
/// A setting is out of range, or the platform failed.
pub fn assemble(
    start: &Start,
    arenas: &mut dyn ArenaSource,
    platform: Arc<dyn Platform>,
) -> Result<Server, Failure> {
    let Start { trusted_memory, limit, threads, address, process_id, .. } = *start;
    let mut seed = [0; 32];
    platform.fill_random(&mut seed).map_err(|error| Failure::new(error.0))?;
    let config = Config { trusted_memory, limit, threads, ..Config::default() };
    let engine = Engine::new(&config, &Seed::new(seed), arenas)
        .map_err(|error| Failure::new(format!("cannot start the engine: {error}")))?;
    let settings = Settings {
        max_connections: start.max_connections,
        buffer_budget: start.buffer_memory,
        await_init: start.await_init,
        host: HostFacts {
            bind: address.ip().to_string(),
            port: address.port(),
            process_id,
            threads,
        },
    };
    Server::new(engine, settings, platform).map_err(|error| match error {
        SettingsError::BudgetTooSmall { .. } => Failure::new(format!("--buffer-memory: {error}")),
        _ => Failure::new(error.to_string()),
    })
}

/// Serves until every worker has stopped.
///
/// # Errors
/// The settings were refused, or the host broke the format. The host has been told which.
pub fn run(machine: Arc<dyn Machine>) -> Result<(), Failure> {
    let host = Arc::new(Host::connect(machine)?);
    let workers = start(&host).inspect_err(|failure| host.report(failure))?;
    let ends = workers.into_iter().map(|worker| worker.join());
    ends.map(|end| end.unwrap_or(Err(Failure::new("a worker panicked")))).fold(Ok(()), Result::and)
}

fn start(host: &Arc<Host>) -> Result<Vec<thread::JoinHandle<Result<(), Failure>>>, Failure> {
    let Answer::Start(start) = host.call(&Call::Hello(VERSION))? else {
        return Err(Failure::WRONG_ANSWER);
    };
    check_room(&start, host.machine.heap_size())?;
    let mode = if start.emulated { Mode::Emulated } else { Mode::Sgx };
    let platform = Arc::new(Enclave { host: Arc::clone(host), mode });
    let server = assemble(&start, &mut HostArenas { host: Arc::clone(host), count: 0 }, platform)?;

    let spawn = |index| {
        let (mailbox, host) = (Mailbox::open(host, index, start.poll)?, Arc::clone(host));
        let worker = server.worker();
        let serve = move || mailbox.serve(worker).inspect_err(|failure| host.report(failure));
        thread::Builder::new().spawn(serve).map_err(|_| {
            Failure::new(format!(
                "the image has room for {index} threads; lower --threads, or build one with `cargo \
                 xtask enclave --threads {}`",
                start.threads
            ))
        })
    };
    let workers = (0..start.threads).map(spawn).collect::<Result<_, _>>()?;
    host.call(&Call::Ready)?;
    Ok(workers)
}

/// An enclave that runs out of heap aborts, so the budgets must fit before anything is served.
fn check_room(start: &Start, heap: usize) -> Result<(), Failure> {
    if !(1..=MAX_THREADS).contains(&start.threads) {
        return Err(Failure::new(format!("--threads must be from 1 to {MAX_THREADS}")));
    }
    // Buffers of many sizes come and go, which leaves holes between them.
    let holes = start.buffer_memory / 2;
    let fixed = 16 * MIB + start.threads * MIB;
    let parts = [start.trusted_memory, start.buffer_memory, holes, fixed];
    let needed = parts.into_iter().fold(0, usize::saturating_add);
    if needed > heap {
        return Err(Failure::new(format!(
            "the image's heap of {} cannot hold these budgets; lower --trusted-memory or \
             --buffer-memory, or build one with `cargo xtask enclave --heap {}mb`",
            size::format(heap as u64),
            needed.div_ceil(MIB),
        )));
    }
    Ok(())
}
