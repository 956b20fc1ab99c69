//! A worker in an enclave, as an [`Actor`] that the socket code can drive like a native one.
//!
//! It is busy from the first message that it passes on until the worker is idle after the last.
//! All that time the event loop polls, so the worker never has to leave the enclave to be heard.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use sealkv_actors::mailbox::FromWorker;
use sealkv_actors::ring::{self, Consumer, Producer};
use sealkv_actors::{Actor, Progress, ToHost, ToTrusted, Violation};
use sealkv_store_core::arena::Word;

use crate::arena::permanent;
use crate::net::Alarm;

/// Every round of the event loop has a tick. One that precedes no input is passed on only this
/// often, or the worker would never be idle.
const LONE_TICK_MICROS: u64 = 20_000;

/// After this long without traffic, a worker has only a tick or a long command to finish, and is
/// polled at leisure.
const EAGER_FOR: Duration = Duration::from_millis(2);
const LEISURE: Duration = Duration::from_micros(200);

const OUTPUT_PER_RUN: usize = 1024;

/// The host's end of one worker's mailbox.
pub struct Proxy {
    address: u64,
    input: Producer,
    output: Consumer,
    bell: UnixStream,
    alarm: Alarm,
    /// The alarm's count when a tick was last sent for it.
    answered: u64,
    /// What did not fit into the ring. A run does not end before it has, so this is one round at most.
    backlog: VecDeque<(Word, Vec<u8>)>,
    /// The Unix and elapsed time of the tick that is held back.
    tick: Option<(u64, u64)>,
    next_lone_tick: u64,
    sent: u64,
    /// What `sent` was when the worker was last woken, if it needed that.
    announced: u64,
    settled: u64,
    /// Whether anything but a tick was delivered since `last_traffic`.
    delivered: bool,
    last_traffic: Instant,
}

impl Proxy {
    pub(super) fn new(bell: UnixStream, alarm: Alarm) -> io::Result<Self> {
        bell.set_nonblocking(true)?;
        let (address, [input, output]) = permanent(ring::LEN);
        Ok(Self {
            address,
            input: Producer::new(input),
            output: Consumer::new(output),
            bell,
            alarm,
            answered: 0,
            backlog: VecDeque::new(),
            tick: None,
            next_lone_tick: 0,
            sent: 0,
            announced: 0,
            settled: 0,
            delivered: false,
            last_traffic: Instant::now(),
        })
    }

    pub(super) fn address(&self) -> u64 {
        self.address
    }

    fn push(&mut self, message: ToTrusted<'_>) {
        self.sent += 1;
        message.encode(|head, body| {
            // A violation shows again when the backlog is tried.
            if !self.backlog.is_empty() || self.input.push(head, body) != Ok(true) {
                self.backlog.push_back((head, body.to_vec()));
            }
        });
    }

    fn push_tick(&mut self) {
        if let Some((unix_micros, elapsed_micros)) = self.tick.take() {
            self.next_lone_tick = elapsed_micros.saturating_add(LONE_TICK_MICROS);
            self.push(ToTrusted::Tick { unix_micros, elapsed_micros });
        }
    }

    /// Moves messages both ways, and returns whether the worker sent any.
    fn exchange(&mut self, send: &mut dyn FnMut(ToHost<'_>)) -> Result<bool, Violation> {
        while let Some((head, body)) = self.backlog.front()
            && self.input.push(*head, body)?
        {
            self.backlog.pop_front();
        }
        self.input.publish();
        let published = self.sent - self.backlog.len() as u64;
        let moved = std::mem::replace(&mut self.announced, published) != published;
        if moved && self.input.must_wake() {
            // A full stream has rung already, and a closed one shows as the enclave's end.
            let _ = self.bell.write(&[0]);
        }
        let mut heard = false;
        for _ in 0..OUTPUT_PER_RUN {
            let Some(record) = self.output.pop()? else { break };
            match FromWorker::decode(record)? {
                FromWorker::Message(message) => {
                    heard = true;
                    send(message);
                }
                FromWorker::Idle { taken } => self.settled = taken,
            }
        }
        Ok(heard)
    }
}

impl Actor for Proxy {
    fn deliver(&mut self, message: ToTrusted<'_>) {
        if let ToTrusted::Tick { unix_micros, elapsed_micros } = message {
            self.tick = Some((unix_micros, elapsed_micros));
        } else {
            self.push_tick();
            self.push(message);
            self.delivered = true;
            // The worker can start on it while the next socket is read.
            self.input.publish();
        }
    }

    fn run(&mut self, send: &mut dyn FnMut(ToHost<'_>)) -> Progress {
        // An alarm that finds no tick here has started another round, which brings one.
        let sounded = self.alarm.count();
        let is_due = |(_, elapsed)| elapsed >= self.next_lone_tick || sounded != self.answered;
        if self.tick.is_some_and(is_due) {
            self.answered = sounded;
            self.push_tick();
        }
        loop {
            let Ok(heard) = self.exchange(send) else {
                send(ToHost::Stopped);
                return Progress::Idle;
            };
            if self.settled == self.sent && self.backlog.is_empty() {
                return Progress::Idle;
            } else if std::mem::take(&mut self.delivered) || heard {
                self.last_traffic = Instant::now();
            } else if self.last_traffic.elapsed() < EAGER_FOR {
                // The worker, or a client, may need this core.
                thread::yield_now();
            } else {
                thread::sleep(LEISURE);
            }
            if self.backlog.is_empty() {
                return Progress::Busy;
            }
        }
    }
}
