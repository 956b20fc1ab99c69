//! Messages and keyspace notifications.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sealkv_actors::{ConnectionId, ToTrusted};
use sealkv_server::Settings;
use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Config, EvictionPolicy, MemoryLimit};

use crate::host::{Host, MIB, request, server, server_on, text, two_workers};
use crate::owned::{Client, owned};

fn message(channel: &str, payload: &str) -> String {
    text(&request(&["message", channel, payload]))
}

#[test]
fn a_message_for_another_worker_wakes_it() {
    let (server, wakes) = (server(Settings::default()), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&wakes);
    server.wake_workers_with(move || _ = counter.fetch_add(1, SeqCst));
    let [mut here, mut there] = [0, 1].map(|_| Host::new(server.worker()));
    let near = here.connect();
    here.ask(near, "SUBSCRIBE near");
    there.ask(0, "SUBSCRIBE far");
    assert_eq!(here.ask(0, "PUBLISH near 1;PUBLISH none 1"), ":1\r\n:0\r\n");
    assert_eq!((here.read(near), wakes.load(SeqCst)), (message("near", "1"), 0));
    here.ask(0, "PUBLISH far 2;PUBLISH far 3");
    assert_eq!(wakes.load(SeqCst), 1);
    assert_eq!(there.read(0), message("far", "2") + &message("far", "3"));
}

#[test]
fn what_was_published_before_an_unsubscribe_comes_before_its_confirmation() {
    let [mut here, mut there] = two_workers();
    there.ask(0, "SUBSCRIBE c");
    here.ask(0, "PUBLISH c 1");
    let confirmation = "*3\r\n$11\r\nunsubscribe\r\n$1\r\nc\r\n:0\r\n";
    assert_eq!(there.ask(0, "UNSUBSCRIBE"), message("c", "1") + confirmation);
    assert_eq!(here.ask(0, "PUBLISH c 2") + &there.read(0), ":0\r\n");
}

#[test]
fn a_closed_connection_leaves_nothing_behind() {
    let mut host = Host::default();
    let client = host.connect();
    host.advance(2000);
    let idle = host.figure("buffer_budget_used");
    host.ask(client, "WATCH k;SUBSCRIBE a b;PSUBSCRIBE c*;SSUBSCRIBE d");
    assert_eq!(host.figure("pubsub_channels"), 2);
    host.deliver(ToTrusted::Broken(ConnectionId(1)));
    let asked = "PUBSUB CHANNELS;PUBSUB NUMPAT;PUBSUB SHARDCHANNELS";
    assert_eq!(host.ask(0, asked), "*0\r\n:0\r\n*0\r\n");
    host.advance(2000);
    assert!(host.figure("buffer_budget_used") < idle);
}

#[test]
fn a_subscriber_that_does_not_read_is_disconnected_and_the_others_lose_nothing() {
    for budget in [8 * MIB, 256 * MIB] {
        let mut host = Host::with_budget(budget);
        let [slow, quick] = [host.connect(), host.connect()];
        for client in [slow, quick] {
            host.ask(client, "SUBSCRIBE c");
        }
        host.sockets[slow].stalled = true;
        let payload = "m".repeat(50_000);
        for _ in 0..700 {
            host.exchange(0, request(&["PUBLISH", "c", &payload]));
            assert!(host.read(quick) == message("c", &payload));
        }
        assert!(host.sockets[slow].closed && host.heap.peak < budget as i64);
        assert_eq!(host.figure("client_output_buffer_limit_disconnections"), 1);
    }
}

#[test]
fn subscriptions_and_watches_stay_within_the_budget() {
    for command in ["SUBSCRIBE", "WATCH"] {
        let mut host = Host::with_budget(8 * MIB);
        let client = host.connect();
        let requests = (0..30_000).map(|number| format!("{command} {number}\r\n"));
        let replies = text(&host.exchange(client, requests.collect::<String>()));
        assert!(replies.contains("-ERR the server's buffer budget"), "{command}");
        assert!(host.heap.peak < 8 * MIB as i64 && host.ask(0, "PING") == "+PONG\r\n");
    }
}

#[test]
fn a_pattern_that_is_too_costly_ends_its_subscriber_and_not_the_publisher() {
    let [mut here, mut there] = two_workers();
    there.ask(0, &format!("PSUBSCRIBE *{}b", "a".repeat(5000)));
    assert_eq!(here.ask(0, &format!("PUBLISH {} m", "a".repeat(10_000))), ":1\r\n");
    assert!(there.read(0).is_empty() && there.sockets[0].closed);
}

#[test]
fn expiry_and_eviction_are_announced() {
    let limit = MemoryLimit { max_bytes: Some(MIB as u64), policy: EvictionPolicy::VolatileTtl };
    let config = Config { limit, ..Config::default() };
    let mut host = Host::new(server_on(&config, &mut HeapSource, Settings::default()).worker());
    let listener = host.connect();
    host.ask(listener, "SUBSCRIBE __keyevent@0__:expired __keyevent@0__:evicted");
    host.ask(0, "CONFIG SET notify-keyspace-events Exe;SET brief v PX 10;SET spare v EX 100");
    host.advance(1000);
    assert_eq!(host.read(listener), message("__keyevent@0__:expired", "brief"));
    for number in 0..40 {
        host.exchange(0, request(&["SET", &number.to_string(), &"v".repeat(50_000)]));
    }
    assert_eq!(host.read(listener), message("__keyevent@0__:evicted", "spare"));
}

#[test]
fn channels_need_a_rule_and_a_subscriber_that_loses_it_is_closed() {
    let policy = |channels| format!("[users.app]\npassword = 'p'\nrules = '{channels} +@all'");
    let (mut host, owner) = owned(&policy("&news.* &other"));
    let mut clients = [0, 1].map(|_| Client::logged_in(&mut host, "app", "p"));
    for denied in ["PUBLISH x m", "SPUBLISH x m", "SUBSCRIBE other x", "PSUBSCRIBE news.a*"] {
        let reply = clients[0].ask(&mut host, denied);
        assert_eq!(reply, "-NOPERM No permissions to access a channel\r\n");
    }
    assert!(clients[0].ask(&mut host, "PSUBSCRIBE news.*").ends_with(":1\r\n"));
    assert!(clients[1].ask(&mut host, "SUBSCRIBE news.a").ends_with(":1\r\n"));
    owner.amend(&mut host, &policy("&news.a"));
    let mut publisher = Client::logged_in(&mut host, "app", "p");
    assert_eq!(publisher.ask(&mut host, "PUBLISH news.a m"), ":1\r\n");
    assert_eq!(text(&clients[1].exchange(&mut host, b"")), message("news.a", "m"));
}
