//! What clients see while the disk or the witness is failing, and once the store is fenced.

use sealkv_journal::Journal;
use sealkv_server::Settings;

use super::{Machine, codes};
use crate::host::{Host, MIB, request, text};
use crate::owned::Client;

fn begin_outage(machine: &Machine, journal: &Journal) {
    machine.set_witness_away(true);
    journal.sync().unwrap_err();
}

fn end_outage(machine: &Machine, journal: &Journal) {
    machine.set_witness_away(false);
    journal.sync().unwrap();
}

fn settle(host: &mut Host, journal: &Journal, lines: &str) {
    host.ask(0, lines);
    journal.sync().unwrap();
    host.read(0);
}

#[test]
fn an_outage_refuses_writes_and_unconfirmed_reads_until_it_ends() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    settle(&mut host, &journal, "SET old 1");
    host.ask(0, "SET new 2");
    begin_outage(&machine, &journal);
    assert_eq!(codes(&host.read(0)), ["-UNCONFIRMED"]);

    let refusals = host.ask(0, "SET a b;GETDEL old;FLUSHALL;GET new;MGET old new;DBSIZE;KEYS *");
    assert_eq!(codes(&refusals), ["-MISCONF"; 7]);
    assert!(refusals.lines().all(|line| line.contains("witness")), "{refusals}");
    assert_eq!(host.ask(0, "GET old;PING"), "$1\r\n1\r\n+PONG\r\n");
    let info = host.ask(0, "INFO");
    assert!(info.contains("durability:outage") && info.contains("aof_last_write_status:err"));

    end_outage(&machine, &journal);
    assert_eq!(host.ask(0, "GET new;EXISTS a"), "$1\r\n2\r\n:0\r\n");
}

#[test]
fn a_full_disk_stops_acknowledgements() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    machine.folder.set_full(true);
    host.ask(0, "SET k v");
    journal.sync().unwrap_err();
    assert_eq!(codes(&host.ask(0, "SET k w")), ["-UNCONFIRMED", "-MISCONF"]);
}

#[test]
fn each_held_reply_becomes_one_error_whatever_its_shape() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    host.ask(0, "HELLO 3");
    host.exchange(0, request(&["SET", "k", "*2\r\n$5\r\n+OK\r\n"]));
    host.ask(
        0,
        "GET k;MGET k absent k;SCAN 0;CONFIG GET *;INFO;COMMAND INFO get;NOSUCH;INCR n;;KEYS x",
    );
    begin_outage(&machine, &journal);
    let expected = [&["-UNCONFIRMED"; 10][..], &["+PONG"]].concat();
    assert_eq!(codes(&host.ask(0, "PING")), expected);
    assert!(!host.sockets[0].closed);
}

#[test]
fn replies_that_were_released_before_the_outage_are_kept() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    host.ask(0, "INCR n");
    journal.sync().unwrap();
    host.sockets[0].stalled = true;
    host.ask(0, "INCR n");
    begin_outage(&machine, &journal);
    host.sockets[0].stalled = false;
    assert_eq!(codes(&host.read(0)), [":1", "-UNCONFIRMED"]);
}

#[test]
fn a_connection_closes_if_it_cannot_know_its_own_session() {
    for (lines, errors, closes) in [
        ("SELECT 1;SET k v", 1, false),
        ("SET k v;SELECT 1", 2, true),
        ("SET k v;HELLO 3;PING", 3, true),
        ("SET k v;CLIENT SETNAME a", 2, true),
        ("SET k v;CLIENT ID", 2, false),
        ("SET k v;CLIENT REPLY SKIP;SET k w;INCR n", 2, false),
        ("CLIENT REPLY OFF;SET k v;SELECT 1", 0, false),
        ("CLIENT REPLY OFF;SET k v;CLIENT REPLY ON", 1, true),
    ] {
        let machine = Machine::always();
        let (mut host, journal) = machine.start();
        host.ask(0, lines);
        begin_outage(&machine, &journal);
        assert_eq!(codes(&host.read(0)), vec!["-UNCONFIRMED"; errors], "{lines}");
        assert_eq!(host.sockets[0].closed, closes, "{lines}");
    }
}

#[test]
fn held_replies_are_replaced_inside_tls_too() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    let mut client = Client::new(&mut host);
    assert_eq!(client.ask(&mut host, "SET k v;GET k"), "");
    begin_outage(&machine, &journal);
    assert_eq!(codes(&client.ask(&mut host, "PING")), ["-UNCONFIRMED", "-UNCONFIRMED", "+PONG"]);
}

#[test]
fn errors_for_many_short_replies_stay_within_the_budget() {
    const WRITES: usize = 60_000;
    let settings = Settings { buffer_budget: 4 * MIB, ..Settings::default() };
    let machine = Machine { settings, ..Machine::always() };
    let (mut host, journal) = machine.start();
    assert!(host.exchange(0, "SET k v\r\n".repeat(WRITES)).is_empty());
    begin_outage(&machine, &journal);
    let answers = text(&host.exchange(0, "PING\r\n"));
    assert!(answers.len() > 4 * MIB && answers.ends_with("+PONG\r\n"));
    assert_eq!(answers.matches("-UNCONFIRMED").count(), WRITES);
    assert_eq!(host.figure("evicted_clients"), 0);
}

#[test]
fn nothing_expires_in_the_background_during_an_outage() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    settle(&mut host, &journal, "SET k v PX 500");
    host.ask(0, "SET other v");
    begin_outage(&machine, &journal);
    host.advance(5000);
    assert_eq!(host.figure("expired_keys"), 0);
    end_outage(&machine, &journal);
    host.advance(5000);
    assert_eq!(host.figure("expired_keys"), 1);
}

#[test]
fn a_fenced_store_acknowledges_and_serves_nothing() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    settle(&mut host, &journal, "SET token 1");
    let clone = Machine { folder: machine.folder.copy().into(), ..machine.clone() };
    let _running = clone.start();

    let idle = host.connect();
    assert_eq!(host.ask(0, "GETDEL token"), "");
    journal.sync().unwrap_err();
    assert_eq!(codes(&host.ask(0, "GET other;PING")), ["-UNCONFIRMED", "-FENCED"]);
    assert_eq!(codes(&host.ask(idle, "PING")), ["-FENCED"]);
    assert!(host.sockets[0].closed && host.sockets[idle].closed);
}

#[test]
fn memcached_clients_wait_for_the_log_and_get_an_error_for_each_held_reply() {
    let machine = Machine { settings: crate::memcached::settings(), ..Machine::always() };
    let (mut host, journal) = machine.start();
    let client = crate::memcached::connect(&mut host);
    assert_eq!(host.ask(client, "set k 7 0 3;END;append k 0 0 1 noreply;!"), "");
    journal.sync().unwrap();
    assert_eq!(host.read(client), "STORED\r\n");
    host.ask(client, "set new 0 0 3;END;get new k;stats");
    begin_outage(&machine, &journal);
    let errors = host.ask(client, "delete k");
    let codes = Vec::from_iter(errors.lines().map(|line| line.split(' ').nth(1).unwrap()));
    assert_eq!(codes, ["UNCONFIRMED", "UNCONFIRMED", "UNCONFIRMED", "MISCONF"]);
    end_outage(&machine, &journal);
    drop((host, journal));

    let (mut host, journal) = machine.start();
    let client = crate::memcached::connect(&mut host);
    let early = host.ask(client, "get k");
    journal.sync().unwrap();
    assert_eq!(early + &host.read(client), "VALUE k 7 4\r\nEND!\r\nEND\r\n");
}
