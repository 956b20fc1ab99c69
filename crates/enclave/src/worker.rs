//! A worker's loop over its mailbox. It polls while there are clients, and sleeps when there are none.
//!
//! An enclave has no clock, so polling is counted. Each request earns some polls and each wait
//! spends them: steady load never runs out, and a lone request costs little.

use std::sync::Arc;
use std::{hint, thread};

use sealkv_actors::control::Call;
use sealkv_actors::mailbox::{self, FromWorker};
use sealkv_actors::ring::{self, Consumer, Producer};
use sealkv_actors::{Actor, MAX_OPENINGS, MAX_PAYLOAD, Progress, ToHost, ToTrusted, Violation};

use crate::herald::Attention;
use crate::host::Host;
use crate::{Failure, Stream};

/// A poll takes 15 to 50 ns, depending on the CPU.
const POLLS_PER_REQUEST: u32 = 10_000;
/// Enough to outlast a host thread that has lost its core for a time slice.
const MOST_POLLS: u32 = 400_000;

/// The input after which the actor runs, so that it can ask for a pause.
const ROUND_INPUT: usize = 16 * MAX_PAYLOAD;

pub(crate) struct Mailbox {
    input: Consumer,
    output: Producer,
    bell: Box<dyn Stream>,
    attention: Arc<Attention>,
    taken: u64,
    polls: u32,
    most_polls: u32,
}

impl Mailbox {
    pub fn open(
        host: &Host,
        worker: usize,
        poll: bool,
        attention: Arc<Attention>,
    ) -> Result<Self, Failure> {
        let (address, len) = host.memory(&Call::Mailbox(worker as u64))?;
        let ring = |offset: usize| {
            let address = address.checked_add(offset as u64).filter(|_| len == mailbox::LEN);
            let range = address.and_then(|address| host.machine.host_range(address, ring::LEN));
            range.ok_or(Failure::new("a mailbox is not in aligned memory outside the enclave"))
        };
        Ok(Self {
            input: Consumer::new(ring(0)?),
            output: Producer::new(ring(ring::LEN)?),
            bell: host.machine.connect(&mailbox::bell(worker))?,
            attention,
            taken: 0,
            polls: 0,
            most_polls: if poll { MOST_POLLS } else { 0 },
        })
    }

    /// Runs `actor` until it has stopped, or the host breaks the format.
    pub fn serve(mut self, mut actor: impl Actor) -> Result<(), Failure> {
        self.wait()?;
        loop {
            self.deliver(&mut actor)?;
            let (mut sent, mut stopped) = (Ok(()), false);
            self.attention.begin_run();
            let progress = actor.run(&mut |message| {
                stopped |= matches!(message, ToHost::Stopped);
                sent = sent.and_then(|()| self.send(FromWorker::Message(message)));
            });
            sent?;
            if stopped {
                return Ok(());
            }
            if progress == Progress::Idle && self.input.is_empty()? && self.attention.may_rest() {
                self.send(FromWorker::Idle { taken: self.taken })?;
                self.wait()?;
            }
        }
    }

    fn deliver(&mut self, actor: &mut impl Actor) -> Result<(), Violation> {
        let mut received = 0;
        for _ in 0..MAX_OPENINGS {
            let Some(record) = self.input.pop()? else { break };
            let message = ToTrusted::decode(record)?;
            if let ToTrusted::Received { bytes, .. } = message {
                received += bytes.len();
                self.polls = (self.polls + POLLS_PER_REQUEST).min(self.most_polls);
            }
            self.taken += 1;
            actor.deliver(message);
            if received >= ROUND_INPUT {
                break;
            }
        }
        Ok(())
    }

    /// The host is polling, so it makes room in a full ring without being woken.
    fn send(&mut self, message: FromWorker<'_>) -> Result<(), Violation> {
        let mut polls = self.most_polls;
        while !message.encode(|head, body| self.output.push(head, body))? {
            if polls == 0 {
                thread::yield_now();
            } else {
                polls -= 1;
                hint::spin_loop();
            }
        }
        self.output.publish();
        Ok(())
    }

    fn wait(&mut self) -> Result<(), Failure> {
        while self.input.is_empty()? {
            if self.polls > 0 {
                self.polls -= 1;
                hint::spin_loop();
            } else if self.input.may_sleep()? && self.bell.read(&mut [0; 64])? == 0 {
                return Err(Failure::new("the host has gone"));
            }
        }
        Ok(())
    }
}
