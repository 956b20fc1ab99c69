//! Replies wait for the effects that they reveal, and for the load.

use sealkv_actors::{ConnectionId, ToTrusted};

use super::{Machine, NOW, codes};
use crate::host::Host;

#[test]
fn replies_wait_for_what_they_reveal() {
    let (mut host, journal) = Machine::always().start();
    let reader = host.connect();
    assert_eq!(host.ask(0, "INCR n") + &host.ask(reader, "GET n") + &host.ask(0, "INCR n"), "");
    journal.sync().unwrap();
    assert_eq!([host.read(0), host.read(reader)], [":1\r\n:2\r\n", "$1\r\n1\r\n"]);
    assert_eq!(host.ask(reader, "GET n"), "$1\r\n2\r\n");
}

#[test]
fn what_touches_no_data_waits_only_behind_its_own_connections_replies() {
    let (mut host, journal) = Machine::always().start();
    let other = host.connect();
    assert_eq!(host.ask(0, "PING;SET k v;ECHO a"), "+PONG\r\n");
    assert_eq!(host.ask(other, "PING;SELECT 1"), "+PONG\r\n+OK\r\n");
    assert!(host.ask(other, "INFO persistence").contains("aof_enabled:1"));
    journal.sync().unwrap();
    assert_eq!(host.read(0), "+OK\r\n$1\r\na\r\n");
}

#[test]
fn the_reply_after_silent_writes_waits_for_them() {
    let (mut host, journal) = Machine::always().start();
    assert_eq!(host.ask(0, "CLIENT REPLY OFF;SET k v") + &host.ask(0, "CLIENT REPLY ON"), "");
    journal.sync().unwrap();
    assert_eq!(host.read(0), "+OK\r\n");
}

#[test]
fn no_reply_leaves_early_however_many_are_held() {
    let (mut host, journal) = Machine::always().start();
    for round in 0..3 {
        let numbers = 20 * round + 1..=20 * round + 20;
        numbers.clone().for_each(|_| assert_eq!(host.ask(0, "INCR n"), ""));
        journal.sync().unwrap();
        assert_eq!(host.read(0), numbers.map(|n| format!(":{n}\r\n")).collect::<String>());
    }
}

#[test]
fn a_closing_connection_waits_for_its_held_replies() {
    let (mut host, journal) = Machine::always().start();
    host.ask(0, "SET k v");
    host.deliver(ToTrusted::InputEnded(ConnectionId(0)));
    assert!(host.read(0).is_empty() && !host.sockets[0].closed);
    journal.sync().unwrap();
    assert!(host.read(0) == "+OK\r\n" && host.sockets[0].closed);
}

#[test]
fn a_stop_lets_held_replies_out_or_says_that_they_are_unconfirmed() {
    for (is_synced, expected) in [(true, "+OK"), (false, "-UNCONFIRMED")] {
        let (mut host, journal) = Machine::always().start();
        host.ask(0, "SET k v");
        host.deliver(ToTrusted::Stop);
        host.advance(1500);
        assert!(host.read(0).is_empty() && !host.stopped);
        if is_synced {
            journal.sync().unwrap();
        }
        host.advance(300);
        assert_eq!(codes(&host.read(0)), [expected]);
        assert!(host.stopped);
    }
}

#[test]
fn everysec_replies_at_once_and_waitaof_waits_for_the_witness() {
    let machine = Machine::new();
    let (mut host, journal) = machine.start();
    let (unsynced, synced) = ("*2\r\n:0\r\n:0\r\n", "*2\r\n:1\r\n:0\r\n");
    assert_eq!(
        host.ask(0, "SET k v;WAITAOF 0 0 0;WAITAOF 1 0 200;WAITAOF 1 0 0"),
        format!("+OK\r\n{unsynced}")
    );
    host.advance(5000);
    assert_eq!(host.read(0), unsynced);
    journal.sync().unwrap();
    assert_eq!(host.ask(0, "WAITAOF 1 1 200"), synced);
    host.advance(300);
    assert_eq!(host.read(0), synced);

    host.ask(0, "SET k w;WAITAOF 1 0 0");
    machine.set_witness_away(true);
    journal.sync().unwrap_err();
    assert_eq!(codes(&host.read(0)), ["-UNCONFIRMED"]);
}

#[test]
fn background_expiry_reaches_the_log() {
    let machine = Machine::new();
    let (mut host, journal) = machine.start();
    host.ask(0, "SET k v PX 10");
    host.advance(3000);
    assert_eq!(host.figure("rdb_changes_since_last_save"), 2);
    journal.sync().unwrap();
    assert_eq!(machine.start().0.ask(0, "DBSIZE"), ":0\r\n");
}

#[test]
fn while_loading_only_what_valkey_allows_then_is_answered() {
    let machine = Machine::new();
    machine.keep("SET k v");
    let server = machine.open().unwrap();
    let mut host = Host::new(server.worker());
    host.advance(1000);
    let refused =
        host.ask(0, "PING;GET k;SET k w;MGET a b;DBSIZE;FLUSHALL;SAVE;WAIT 0 0;SEALKV ROTATE");
    assert_eq!(codes(&refused), ["-LOADING"; 9]);
    assert_eq!(codes(&host.ask(0, "GET;SELECT 0;ECHO a")), ["-ERR", "+OK", "$1", "a"]);
    let info = host.ask(0, "INFO");
    assert!(info.contains("\nloading:1") && info.contains("durability:loading"), "{info}");
    assert!(!info.contains("keyspace_error"), "{info}");

    server.journal().unwrap().load(NOW).unwrap();
    assert_eq!(host.ask(0, "PING;GET k"), "+PONG\r\n$1\r\nv\r\n");
    assert_eq!(host.figure("loading"), 0);
}

#[test]
fn time_never_runs_backwards_across_a_restart_until_it_is_reset() {
    let machine = Machine::new();
    let (mut host, journal) = machine.start();
    host.unix_micros += 3_600_000_000;
    host.ask(0, "SET k v EX 10");
    journal.sync().unwrap();

    let (mut host, _) = machine.start();
    host.advance(4000);
    assert_eq!(host.ask(0, "TTL k"), ":6\r\n");
    assert_eq!(host.figure("clock_skew_ms"), 3_600_000);

    assert_eq!(host.ask(0, "SEALKV CLOCK RESET;TTL k"), ":1800000004000\r\n:3606\r\n");
    assert_eq!(host.figure("clock_skew_ms"), 0);
    assert_eq!(machine.start().0.figure("clock_skew_ms"), 4000);
}
