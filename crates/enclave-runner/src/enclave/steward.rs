//! Answers an enclave's [`control`](sealkv_actors::control) calls, and owns its arenas.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, anyhow, ensure};
use sealkv_actors::control::{Answer, Call, Start, VERSION};
use sealkv_actors::mailbox;
use sealkv_store_core::arena::ArenaOffset;
use tokio::sync::mpsc::UnboundedSender;

use super::{Event, Quoter};
use crate::arena::{MappedArena, MappedArenas};

pub(super) struct Steward {
    pub start: Start,
    pub mailboxes: Vec<u64>,
    pub source: Box<dyn MappedArenas>,
    pub arenas: HashMap<u64, Box<dyn MappedArena>>,
    pub quoter: Option<Box<dyn Quoter>>,
    pub events: UnboundedSender<Event>,
}

impl Steward {
    /// Answers until the enclave has gone.
    pub fn serve(mut self, mut control: UnixStream) {
        while let Ok(call) = Call::read(&mut control) {
            let answer =
                self.answer(call).unwrap_or_else(|error| Answer::Refused(format!("{error:#}")));
            if answer.write(&mut control).is_err() {
                break;
            }
        }
    }

    fn answer(&mut self, call: Call) -> Result<Answer> {
        Ok(match call {
            Call::Hello(version) => {
                ensure!(
                    version == VERSION,
                    "the image is from another version of sealkv; `cargo xtask enclave` builds it anew"
                );
                Answer::Start(self.start)
            }
            Call::Mailbox(worker) => {
                let address = *self.mailboxes.get(worker as usize).context("no such worker")?;
                Answer::Memory { address, len: mailbox::LEN as u64 }
            }
            Call::Grow { arena, len } => {
                let arena = match self.arenas.entry(arena) {
                    std::collections::hash_map::Entry::Occupied(arena) => arena.into_mut(),
                    std::collections::hash_map::Entry::Vacant(place) => {
                        place.insert(self.source.map()?)
                    }
                };
                // The length in the answer says whether it grew.
                let _ = arena.grow(len);
                let (address, len) = arena.place();
                Answer::Memory { address, len }
            }
            Call::Discard { arena, offset, len } => {
                let arena = self.arenas.get_mut(&arena).context("no such arena")?;
                arena.discard(ArenaOffset::from_words(offset), len);
                Answer::Done
            }
            Call::QuotingTarget => Answer::Bytes(self.quoter()?.target()?),
            Call::Quote(report) => Answer::Bytes(self.quoter()?.quote(&report)?),
            Call::Ready => self.announce(Event::Ready),
            Call::Fail(reason) => self.announce(Event::Failed(anyhow!(reason))),
        })
    }

    fn quoter(&mut self) -> Result<&mut Box<dyn Quoter>> {
        self.quoter.as_mut().context("only SGX hardware makes quotes")
    }

    fn announce(&self, event: Event) -> Answer {
        let _ = self.events.send(event);
        Answer::Done
    }
}
