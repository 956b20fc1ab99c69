//! The buffer budget holds, by the worker's count and by the allocator's, and small clients are
//! served whatever large ones do.

use sealkv_actors::{ConnectionId, ToTrusted};
use sealkv_server::Settings;

use crate::host::{Heap, Host, MIB, request, server, text};

const NO_ROOM_FOR_INPUT: &str =
    "-ERR the server's buffer budget has no room for this client's input";
const NO_ROOM_FOR_COMMAND: &str = "-ERR the server's buffer budget has no room for this command";

/// The start of a `SET` that declares 64 MiB and brings `sent` bytes of it.
fn half_sent(sent: usize) -> Vec<u8> {
    [&b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$67108864\r\n"[..], &vec![b'x'; sent]].concat()
}

fn stalled_client(host: &mut Host, requests: impl AsRef<[u8]>) -> usize {
    let client = host.connect();
    host.sockets[client].stalled = true;
    host.write(client, requests);
    client
}

/// Runs until nothing is left to do. In every round, client 0 must be served without an error.
fn settle_while_serving(host: &mut Host) {
    loop {
        host.write(0, "ECHO ok\r\n");
        while host.sockets[0].received.is_empty() {
            assert!(host.round(), "an ordinary client is starved");
        }
        assert_eq!(text(&std::mem::take(&mut host.sockets[0].received)), "$2\r\nok\r\n");
        if !host.round() {
            return;
        }
    }
}

/// The worker's count stayed within the budget, and the real heap within that count.
fn assert_within(host: &mut Host, budget: usize) {
    let (real, counted) = (host.heap.peak as usize, host.figure("buffer_budget_peak"));
    assert!(real <= counted && counted <= budget, "held {real}, counted {counted}");
}

#[test]
fn everything_at_once_stays_within_the_default_budget() {
    let mut host =
        Host::new(server(Settings { max_connections: 10_100, ..Settings::default() }).worker());
    for thousand in 0..1000 {
        let pairs: String = (0..1000).map(|key| format!(" key:{thousand}:{key} v")).collect();
        host.ask(0, &format!("MSET{pairs}"));
    }
    // The arena is on this heap too, so it reaches its full size before the measurement.
    let set = request(&[&b"SET"[..], b"large", &vec![b'x'; 64 * MIB]]);
    host.exchange(0, [&set[..], &set, b"SETRANGE medium 1000000 x\r\n"].concat());
    host.advance(1200);
    host.heap = Heap::default();

    let half_senders: Vec<_> =
        (0..10_000).map(|_| stalled_client(&mut host, half_sent(900))).collect();
    let slow_readers: Vec<_> =
        (0..20).map(|_| stalled_client(&mut host, "GET medium\r\n".repeat(1000))).collect();
    let [large, lister] = [host.connect(), host.connect()];
    host.write(large, [&set[..], b"GET large\r\n"].concat());
    host.write(lister, "KEYS key:*\r\n");
    settle_while_serving(&mut host);

    let replies = &host.sockets[large].received;
    assert_eq!(text(&replies[..17]), "+OK\r\n$67108864\r\nx");
    assert_eq!(replies.len(), 16 + 64 * MIB + 2);
    assert!(host.sockets[lister].received.starts_with(b"*1000000\r\n"));
    assert!(half_senders.iter().chain(&slow_readers).all(|&client| !host.sockets[client].closed));
    assert_within(&mut host, 256 * MIB);
}

#[test]
fn a_declared_length_reserves_nothing() {
    let mut host = Host::default();
    let before = host.figure("buffer_budget_peak");
    for start in [&half_sent(1)[..], b"*1048576\r\n$1\r\na\r\n"] {
        stalled_client(&mut host, start);
    }
    assert!(host.figure("buffer_budget_peak") < before + 16 * 1024);
}

#[test]
fn a_flood_of_half_sent_requests_loses_its_largest() {
    let mut host = Host::with_budget(16 * MIB);
    let flood: Vec<_> = (0..2000).map(|_| host.connect()).collect();
    for &client in &flood {
        host.write(client, half_sent(if client % 2 == 0 { 30_000 } else { 3000 }));
    }
    settle_while_serving(&mut host);
    let dropped: Vec<_> = flood.into_iter().filter(|&client| host.sockets[client].closed).collect();
    assert!(dropped.len() > 500 && dropped.iter().all(|client| client % 2 == 0));
    assert!(
        dropped.iter().all(|&id| text(&host.sockets[id].received).starts_with(NO_ROOM_FOR_INPUT))
    );
    assert_eq!(host.figure("evicted_clients"), dropped.len());
    assert_within(&mut host, 16 * MIB);
}

#[test]
fn a_flood_of_slow_readers_is_shed() {
    let mut host = Host::with_budget(16 * MIB);
    host.ask(0, "SETRANGE k 20000 x");
    for _ in 0..500 {
        stalled_client(&mut host, "GET k\r\n".repeat(100));
    }
    settle_while_serving(&mut host);
    assert!(host.figure("evicted_clients") > 300);
    assert_within(&mut host, 16 * MIB);
}

#[test]
fn a_small_pipeline_makes_little_output_until_it_is_read() {
    let mut host = Host::default();
    host.ask(0, "SETRANGE k 999999 x");
    let client = stalled_client(&mut host, "GET k\r\n".repeat(100));
    host.settle();
    assert!(host.figure("buffer_budget_peak") < 3 * MIB);
    host.sockets[client].stalled = false;
    assert_eq!(host.exchange(client, "").len(), 100 * (10 + 1_000_000 + 2));
}

#[test]
fn a_whole_pipeline_can_be_written_before_any_reply_is_read() {
    let mut host = Host::default();
    host.ask(0, "SETRANGE k 99 x");
    let client = stalled_client(&mut host, request(&["GET", "k"]).repeat(400_000));
    host.advance(300);
    assert!(host.sockets[client].input.is_empty(), "the client is stuck in its write");
    host.sockets[client].stalled = false;
    assert_eq!(host.exchange(client, "").len(), 400_000 * (6 + 100 + 2));
}

#[test]
fn writes_with_short_replies_may_exceed_the_budget_unread() {
    let mut host = Host::with_budget(8 * MIB);
    let client =
        stalled_client(&mut host, request(&["SET", "k", &"v".repeat(100)]).repeat(200_000));
    host.advance(300);
    host.sockets[client].stalled = false;
    assert_eq!(host.exchange(client, "").len(), 200_000 * "+OK\r\n".len());
}

#[test]
fn a_command_that_does_not_fit_changes_nothing_and_keeps_its_connection() {
    let mut host = Host::with_budget(8 * MIB);
    host.ask(0, "SETRANGE large 9999999 x;SETRANGE medium 999999 x");
    let many_keys = request(&[&["DEL"][..], &["large"; 150_000]].concat());
    let amplified = format!("MGET{}\r\n", " medium".repeat(1000));
    let commands: [&[u8]; 5] = [
        b"GETDEL large\r\n",
        b"SET large v GET\r\n",
        b"RENAME large other\r\n",
        amplified.as_bytes(),
        &many_keys,
    ];
    for command in commands {
        let reply = text(&host.exchange(0, command));
        assert!(
            reply.starts_with(NO_ROOM_FOR_COMMAND) && reply.lines().count() == 1,
            "{reply:.99}"
        );
        assert_eq!(host.ask(0, "STRLEN large"), ":10000000\r\n");
    }
}

#[test]
fn input_that_does_not_fit_is_refused_after_the_earlier_replies() {
    let mut host = Host::with_budget(8 * MIB);
    let client = host.connect();
    let replies = text(&host.exchange(client, [b"PING\r\n", &half_sent(20 * MIB)[..]].concat()));
    assert!(replies.starts_with(&format!("+PONG\r\n{NO_ROOM_FOR_INPUT}")), "{replies}");
    assert!(host.sockets[client].closed);
    assert_within(&mut host, 8 * MIB);
}

#[test]
fn a_stalled_hoarder_on_another_worker_yields_to_a_retry() {
    let server = server(Settings { buffer_budget: 16 * MIB, ..Settings::default() });
    let (mut here, mut there) = (Host::new(server.worker()), Host::new(server.worker()));
    here.ask(0, "SETRANGE k 7999999 x");
    let hoarder = stalled_client(&mut there, "GET k\r\n");
    there.advance(5000);
    assert!(!there.sockets[hoarder].closed, "nobody needed its memory");
    assert!(here.ask(0, "GET k").starts_with(NO_ROOM_FOR_COMMAND));
    there.advance(100);
    assert!(there.sockets[hoarder].closed);
    assert!(here.ask(0, "GET k").starts_with("$8000000\r\n"));
}

#[test]
fn small_clients_are_spared_while_another_worker_has_the_offender() {
    let server = server(Settings { buffer_budget: 16 * MIB, ..Settings::default() });
    let (mut here, mut there) = (Host::new(server.worker()), Host::new(server.worker()));
    here.ask(0, "SETRANGE k 11999999 x");
    let hoarder = stalled_client(&mut there, "GET k\r\n");
    there.settle();
    for _ in 0..300 {
        stalled_client(&mut here, half_sent(8000));
    }
    here.settle();
    assert!(here.figure("buffer_budget_used") > 14 * MIB);
    here.advance(200);
    there.advance(100);
    assert!(there.sockets[hoarder].closed && here.sockets.iter().all(|socket| !socket.closed));
}

#[test]
fn idle_and_closed_connections_give_everything_back() {
    let mut host = Host::default();
    let clients: Vec<_> = (0..100).map(|_| host.connect()).collect();
    host.ask(0, "SETRANGE k 200000 x");
    let idle = host.figure("buffer_budget_used");
    clients.iter().for_each(|&client| host.write(client, "GET k\r\nCOPY k j REPLACE\r\n"));
    host.settle();
    assert!(host.figure("buffer_budget_peak") > idle + 200_000);
    host.advance(1100);
    assert_eq!(host.figure("buffer_budget_used"), idle);

    for client in clients {
        host.exchange(client, [b"CLIENT SETNAME me\r\n", &half_sent(5000)[..]].concat());
        host.deliver(ToTrusted::Broken(ConnectionId(client as u32)));
    }
    host.advance(1100);
    assert!(host.figure("buffer_budget_used") < idle - 100 * 256);
    assert_eq!(host.figure("connected_clients"), 1);
}
