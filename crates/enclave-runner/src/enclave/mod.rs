//! The host's side of an enclave: a stand-in for each worker, and the answers to its calls.

#[cfg(all(feature = "hardware", target_os = "linux", target_arch = "x86_64"))]
pub mod aesm;
#[cfg(all(feature = "edp", target_os = "linux", target_arch = "x86_64"))]
pub mod edp;
mod proxy;
mod steward;

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::thread;

use anyhow::{Context, Result, anyhow};
use sealkv_actors::control::{self, REPORT_LEN, Start};
use sealkv_actors::mailbox;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::arena::MappedArenas;
pub use proxy::Proxy;
use steward::Steward;

/// The enclave's ends of its streams, by name.
pub type Streams = HashMap<String, UnixStream>;

/// What turns an enclave's report into a quote.
pub trait Quoter: Send {
    /// The `TARGETINFO` of the quoting enclave.
    ///
    /// # Errors
    /// The quoting service failed.
    fn target(&mut self) -> Result<Vec<u8>>;

    /// The quote for a report that was made for that target.
    ///
    /// # Errors
    /// The quoting service failed.
    fn quote(&mut self, report: &[u8; REPORT_LEN]) -> Result<Vec<u8>>;
}

/// An enclave that is yet to be loaded.
pub struct Launch {
    /// Loads it, and runs it to its end.
    pub run: Box<dyn FnOnce(Streams) -> Result<()> + Send>,
    /// The source of its quotes, if it is on hardware.
    pub quoter: Option<Box<dyn Quoter>>,
}

enum Event {
    Ready,
    Failed(anyhow::Error),
    Ended,
}

/// A running enclave. It lasts as long as the process.
pub struct Enclave(UnboundedReceiver<Event>);

impl Enclave {
    /// Starts an enclave, and returns once it serves, with a stand-in for each of its workers.
    ///
    /// # Errors
    /// It could not be loaded, or refused to start.
    pub async fn start(
        launch: Launch,
        start: Start,
        source: Box<dyn MappedArenas>,
    ) -> Result<(Self, Vec<Proxy>)> {
        let mut streams = Streams::new();
        let mut open = |name| {
            let (ours, theirs) = UnixStream::pair().context("cannot make the enclave's streams")?;
            streams.insert(name, theirs);
            anyhow::Ok(ours)
        };
        let control = open(control::STREAM.into())?;
        let proxies =
            (0..start.threads).map(|worker| Ok(Proxy::new(open(mailbox::bell(worker))?)?));
        let proxies = proxies.collect::<Result<Vec<_>>>()?;

        let (events, mut heard) = unbounded_channel();
        let steward = Steward {
            start,
            mailboxes: proxies.iter().map(Proxy::address).collect(),
            source,
            arenas: HashMap::new(),
            quoter: launch.quoter,
            events: events.clone(),
        };
        thread::Builder::new().name("steward".into()).spawn(move || steward.serve(control))?;
        thread::Builder::new().name("enclave".into()).spawn(move || {
            let _ =
                events.send((launch.run)(streams).map_or_else(Event::Failed, |()| Event::Ended));
        })?;
        match heard.recv().await {
            Some(Event::Ready) => Ok((Self(heard), proxies)),
            Some(Event::Failed(error)) => Err(error),
            Some(Event::Ended) | None => {
                Err(anyhow!("the image ended without serving; is it sealkv's?"))
            }
        }
    }

    /// Completes if the enclave fails.
    pub async fn failure(&mut self) -> anyhow::Error {
        loop {
            match self.0.recv().await {
                Some(Event::Failed(error)) => return error,
                Some(Event::Ready) => {}
                Some(Event::Ended) => std::future::pending().await,
                None => return anyhow!("the enclave's runner failed"),
            }
        }
    }
}
