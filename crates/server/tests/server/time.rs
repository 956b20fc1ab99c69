//! The trusted clock, and what goes by it.

use sealkv_actors::{ConnectionId, ToTrusted};
use sealkv_server::Settings;

use crate::host::{Host, server};

const HOUR_MICROS: u64 = 3_600_000_000;

#[test]
fn a_key_lives_until_its_last_millisecond() {
    let mut host = Host::default();
    host.ask(0, "SET k v PX 1500");
    assert_eq!(host.ask(0, "TTL k;PEXPIRETIME k"), ":2\r\n:1800000001500\r\n");
    host.advance(1500);
    assert_eq!(host.ask(0, "PTTL k"), ":0\r\n");
    host.advance(1);
    assert_eq!(host.ask(0, "GET k;TTL k"), "$-1\r\n:-2\r\n");
}

#[test]
fn ticks_alone_remove_expired_keys() {
    let mut host = Host::default();
    host.ask(0, &(0..5000).map(|key| format!("SET {key} v PX 100;")).collect::<String>());
    host.advance(3000);
    assert_eq!(host.ask(0, "DBSIZE"), ":0\r\n");
    assert_eq!(host.figure("expired_keys"), 5000);
}

#[test]
fn after_a_backward_step_time_goes_on_by_elapsed_ticks() {
    let mut host = Host::default();
    host.ask(0, "SET k v EX 10");
    host.unix_micros -= HOUR_MICROS;
    host.advance(4000);
    assert_eq!(host.ask(0, "TTL k;TIME"), ":6\r\n*2\r\n$10\r\n1800000004\r\n$1\r\n0\r\n");
    assert_eq!(host.figure("clock_skew_ms"), 3_600_000);

    host.unix_micros += 2 * HOUR_MICROS;
    assert_eq!(host.ask(0, "EXISTS k"), ":0\r\n");
    assert_eq!(host.figure("clock_skew_ms"), 0);
}

#[test]
fn a_worker_with_an_older_tick_does_not_see_older_time() {
    let server = server(Settings::default());
    let (mut ahead, mut behind) = (Host::new(server.worker()), Host::new(server.worker()));
    ahead.advance(50);
    assert_eq!(behind.ask(0, "TIME"), "*2\r\n$10\r\n1800000000\r\n$5\r\n50000\r\n");
}

#[test]
fn wait_blocks_only_its_own_connection_until_its_timeout() {
    let mut host = Host::default();
    let other = host.connect();
    assert_eq!(host.ask(0, "WAIT 0 0;WAIT 1 250;SET k v"), ":0\r\n");
    host.advance(200);
    assert_eq!((host.read(0), host.ask(other, "EXISTS k")), (String::new(), ":0\r\n".into()));
    host.advance(100);
    assert_eq!(host.read(0), ":0\r\n+OK\r\n");
}

#[test]
fn an_endless_wait_ends_with_its_client() {
    let mut host = Host::default();
    host.ask(0, "WAITAOF 0 1 0");
    host.advance(10_000);
    assert_eq!(host.read(0), "");
    host.deliver(ToTrusted::InputEnded(ConnectionId(0)));
    assert_eq!(host.read(0), "*2\r\n:0\r\n:0\r\n");
    assert!(host.sockets[0].closed);
}
