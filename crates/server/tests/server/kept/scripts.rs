//! Scripts and functions across a crash.

use super::{Machine, await_reply, codes, with_keeper};
use crate::scripts::LOAD;

const TRANSFER: &str = r#"EVAL "redis.call('incr', 'a') return redis.call('decr', 'b')" 0"#;

#[test]
fn a_scripts_reply_waits_for_all_its_writes() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    assert_eq!(host.ask(0, TRANSFER), "");
    journal.sync().unwrap();
    assert_eq!(await_reply(&mut host, ""), b":-1\r\n");
    assert_eq!(host.ask(0, TRANSFER), "");
    let reader = host.connect();
    assert_eq!(host.ask(reader, r#"EVAL "return redis.call('get', 'a')" 0"#), "");
    drop((host, journal));
    assert_eq!(machine.start().0.ask(0, "MGET a b"), "*2\r\n$1\r\n1\r\n$2\r\n-1\r\n");
}

#[test]
fn an_outage_refuses_a_scripts_writes_and_new_functions() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    machine.set_witness_away(true);
    host.ask(0, "SET k v");
    journal.sync().unwrap_err();
    host.settle();
    let client = host.connect();
    let refusals = host.ask(client, &format!("{TRANSFER};{LOAD};FUNCTION LIST"));
    assert_eq!(codes(&refusals), ["-MISCONF"; 3]);
}

#[test]
fn functions_come_back_from_the_log_and_from_a_snapshot() {
    let machine = Machine::new();
    machine.keep(&format!("{LOAD};SET k v;FLUSHALL"));
    let (mut host, journal) = machine.start();
    with_keeper(&journal, || {
        assert_eq!(
            host.ask(0, "FLUSHALL;SET k v;FLUSHDB;FCALL seven 0"),
            "+OK\r\n+OK\r\n+OK\r\n:7\r\n"
        );
        assert_eq!(await_reply(&mut host, "SAVE"), b"+OK\r\n");
    });
    drop((host, journal));
    assert_eq!(machine.start().0.ask(0, "FCALL seven 0;DBSIZE"), ":7\r\n:0\r\n");
    machine.keep("FUNCTION FLUSH");
    assert_eq!(machine.start().0.ask(0, "FUNCTION LIST"), "*0\r\n");
}
