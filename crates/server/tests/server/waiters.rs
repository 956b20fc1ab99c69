//! Commands that wait for keys, on several workers.

use sealkv_actors::{ConnectionId, ToTrusted};

use crate::host::{request, text, two_workers};
use crate::owned::{Client, owned};

fn popped(key: &str, element: &str) -> String {
    text(&request(&[key, element]))
}

#[test]
fn waiters_are_served_in_order_and_before_the_writers_next_command() {
    let [mut here, mut there] = two_workers();
    let [second, third] = [here.connect(), there.connect()];
    let early = there.ask(0, "BLPOP other k 0;PING")
        + &here.ask(second, "BLPOP k k 0")
        + &there.ask(third, "BLPOP k 0");
    assert_eq!((&*early, here.figure("blocked_clients")), ("", 3));
    assert_eq!(here.ask(0, "RPUSH k a b;EXISTS k"), ":2\r\n:0\r\n");
    assert_eq!(there.read(0), popped("k", "a") + "+PONG\r\n");
    assert_eq!(here.read(second) + &there.read(third), popped("k", "b"));
    assert_eq!(here.ask(0, "RPUSH other x;EXISTS other"), ":1\r\n:1\r\n");
    assert_eq!(here.figure("blocked_clients"), 1);
}

#[test]
fn a_served_waiter_can_serve_the_next_in_any_shard() {
    let [mut here, mut there] = two_workers();
    for link in 0..20 {
        let client = there.connect();
        there.ask(client, &format!("BRPOPLPUSH k{link} k{} 0", link + 1));
    }
    assert_eq!(here.ask(0, "RPUSH k0 a;EXISTS k20;DBSIZE"), ":1\r\n:1\r\n:1\r\n");
    (1..=20).for_each(|client| assert_eq!(there.read(client), "$1\r\na\r\n"));
}

#[test]
fn a_waiter_sees_only_the_end_of_a_transaction_and_only_its_own_type_and_database() {
    let [mut here, mut there] = two_workers();
    there.ask(0, "BLPOP k 0");
    here.ask(0, "MULTI;RPUSH k a;DEL k;EXEC;SET k v;DEL k;SELECT 1;RPUSH k b");
    assert_eq!(there.read(0), "");
    here.ask(0, "MOVE k 0");
    assert_eq!(there.read(0), popped("k", "b"));
    assert!(here.ask(0, "MULTI;BLPOP k 0;EXEC").ends_with("*1\r\n*-1\r\n"));
}

#[test]
fn a_wait_that_has_ended_takes_nothing() {
    for end in ["time", "input", "stop", "broken", "TIMEOUT", "ERROR"] {
        let [mut here, mut there] = two_workers();
        there.ask(0, "BLPOP k 0.5");
        there.advance(400);
        assert_eq!(there.read(0), "");
        match end {
            "time" => there.advance(100),
            "input" => there.deliver(ToTrusted::InputEnded(ConnectionId(0))),
            "stop" => there.deliver(ToTrusted::Stop),
            "broken" => there.deliver(ToTrusted::Broken(ConnectionId(0))),
            _ => assert_eq!(here.ask(0, &format!("CLIENT UNBLOCK 2 {end}")), ":1\r\n"),
        }
        assert_eq!(here.ask(0, "RPUSH k a;EXISTS k;CLIENT UNBLOCK 2"), ":1\r\n:1\r\n:0\r\n");
        let expected = match end {
            "broken" => "",
            "ERROR" => "-UNBLOCKED client unblocked via CLIENT UNBLOCK\r\n",
            _ => "*-1\r\n",
        };
        assert_eq!((&*there.read(0), here.figure("blocked_clients")), (expected, 0), "{end}");
    }
}

#[test]
fn an_element_that_crosses_the_time_out_is_not_lost() {
    let [mut here, mut there] = two_workers();
    there.ask(0, "BLPOP k 0.1");
    here.ask(0, "RPUSH k a");
    there.advance(100);
    assert_eq!(there.read(0), popped("k", "a"));
}

#[test]
fn a_waiter_runs_under_the_policy_of_when_it_is_served() {
    let policy = |rules| format!("[users.app]\npassword = 'p'\nrules = '~* +@all {rules}'");
    let (mut host, owner) = owned(&policy(""));
    let [mut waiter, mut writer] = [0, 1].map(|_| Client::logged_in(&mut host, "app", "p"));
    waiter.ask(&mut host, "BLPOP k 0");
    owner.amend(&mut host, &policy("-blpop"));
    assert_eq!(writer.ask(&mut host, "RPUSH k a;EXISTS k"), ":1\r\n:1\r\n");
    assert!(waiter.exchange(&mut host, b"").starts_with(b"-NOPERM"));
}
