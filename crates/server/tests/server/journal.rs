//! Replies wait for the effects that they reveal.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sealkv_actors::{ConnectionId, ToTrusted};
use sealkv_server::{Journal, Position, Settings};
use sealkv_store_core::{Effect, EffectSink};

use crate::host::{Host, server};

/// Gives each effect the next position, and releases what the test tells it to.
#[derive(Clone, Default)]
struct Manual {
    recorded: Arc<AtomicU64>,
    released: Arc<AtomicU64>,
}

impl EffectSink for Manual {
    fn record(&mut self, _: &Effect<'_>) {
        self.recorded.fetch_add(1, Relaxed);
    }
}

impl Journal for Manual {
    fn recorded(&self) -> Position {
        Position(self.recorded.load(Relaxed))
    }

    fn released(&self) -> Position {
        Position(self.released.load(Relaxed))
    }
}

fn start() -> (Host, Manual) {
    let journal = Manual::default();
    let worker = server(Settings::default()).worker_with_journal(Box::new(journal.clone()));
    (Host::new(worker), journal)
}

#[test]
fn replies_leave_in_order_as_their_effects_are_released() {
    let (mut host, journal) = start();
    let reader = host.connect();
    assert_eq!(host.ask(0, "GET n"), "$-1\r\n");
    assert_eq!(host.ask(0, "INCR n") + &host.ask(reader, "GET n") + &host.ask(0, "INCR n"), "");

    journal.released.store(1, Relaxed);
    assert_eq!([host.read(0), host.read(reader)], [":1\r\n", "$1\r\n1\r\n"]);
    journal.released.store(2, Relaxed);
    assert_eq!(host.read(0), ":2\r\n");
}

#[test]
fn no_reply_leaves_early_however_many_are_held() {
    let (mut host, journal) = start();
    let mut received = String::new();
    for position in 1..=60 {
        received += &host.ask(0, "INCR n");
        journal.released.store(position / 3, Relaxed);
        received += &host.read(0);
        assert!(received.lines().count() as u64 <= position / 3);
    }
    assert!(!received.is_empty());
    journal.released.store(60, Relaxed);
    received += &host.read(0);
    assert_eq!(received, (1..=60).map(|n| format!(":{n}\r\n")).collect::<String>());
}

#[test]
fn a_closing_connection_waits_for_its_held_replies() {
    let (mut host, journal) = start();
    host.ask(0, "SET k v");
    host.deliver(ToTrusted::InputEnded(ConnectionId(0)));
    assert!(host.read(0).is_empty() && !host.sockets[0].closed);
    journal.released.store(1, Relaxed);
    assert!(host.read(0) == "+OK\r\n" && host.sockets[0].closed);
}

#[test]
fn background_expiry_reaches_the_journal() {
    let (mut host, journal) = start();
    host.ask(0, "SET k v PX 10");
    host.advance(3000);
    assert_eq!(journal.recorded(), Position(2));
}
