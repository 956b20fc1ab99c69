//! Transactions and messages wait for the journal, as replies do.

use super::{Machine, codes};

const LISTEN: &str = "CONFIG SET notify-keyspace-events KA;SUBSCRIBE __keyspace@0__:k done";

#[test]
fn a_transaction_is_acknowledged_once_it_is_kept() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    assert_eq!(host.ask(0, "MULTI;INCR a;INCR b;EXEC"), "+OK\r\n+QUEUED\r\n+QUEUED\r\n");
    journal.sync().unwrap();
    assert_eq!(host.read(0), "*2\r\n:1\r\n:1\r\n");
    drop((host, journal));
    assert_eq!(machine.start().0.ask(0, "EXISTS a b"), ":2\r\n");
}

#[test]
fn an_outage_refuses_a_transaction_whole() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    let late = host.connect();
    host.ask(late, "MULTI;PING;SET b 1");
    host.ask(0, "MULTI;SET a 1;GET a;EXEC");
    machine.set_witness_away(true);
    journal.sync().unwrap_err();
    assert_eq!(codes(&host.read(0)), ["-UNCONFIRMED"]);
    assert!(
        host.ask(late, "EXEC").starts_with("-EXECABORT Transaction discarded because of: MISCONF")
    );
    assert_eq!(codes(&host.ask(0, "MULTI;SET c 1;EXEC")), ["+OK", "-MISCONF", "-EXECABORT"]);
}

#[test]
fn messages_wait_for_the_writes_before_them() {
    for lines in ["SET k v", "SET other v;PUBLISH done m"] {
        let (mut host, journal) = Machine::always().start();
        let listener = host.connect();
        host.ask(listener, LISTEN);
        assert_eq!(host.ask(0, lines) + &host.read(listener), "");
        journal.sync().unwrap();
        assert!(host.read(listener).starts_with("*3\r\n$7\r\nmessage\r\n"));
    }
}

#[test]
fn a_subscriber_whose_message_is_given_up_is_closed_and_others_go_on() {
    let machine = Machine::always();
    let (mut host, journal) = machine.start();
    let [listener, other] = [host.connect(), host.connect()];
    host.ask(listener, LISTEN);
    host.ask(other, "SUBSCRIBE news");
    host.ask(0, "SET k v");
    machine.set_witness_away(true);
    journal.sync().unwrap_err();
    assert!(host.read(listener).is_empty() && host.sockets[listener].closed);
    assert!(host.ask(0, "PUBLISH news m").ends_with(":1\r\n"));
    assert!(host.read(other).ends_with("$1\r\nm\r\n"));
}

#[test]
fn a_served_waiter_is_answered_once_the_push_is_kept() {
    for (is_kept, expected) in [(true, "*2"), (false, "-UNCONFIRMED")] {
        let machine = Machine::always();
        let (mut host, journal) = machine.start();
        let waiter = host.connect();
        assert_eq!(
            host.ask(waiter, "BLPOP k 0") + &host.ask(0, "RPUSH k a") + &host.read(waiter),
            ""
        );
        machine.set_witness_away(!is_kept);
        assert_eq!(journal.sync().is_ok(), is_kept);
        assert_eq!(codes(&host.read(waiter))[0], expected);
    }
}
