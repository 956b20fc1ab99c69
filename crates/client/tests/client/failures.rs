//! Lost connections and time-outs.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use sealkv_client::{Client, ErrorKind, Expectations, Pipeline, blocking};

use crate::mock::{Act, Mock, say, wait_until};

const BRIEF: Duration = Duration::from_millis(500);

fn script(command: &str) -> Act {
    match command.rsplit(' ').next().unwrap() {
        "cut" => Act::SayAndClose("$5\r\nhe"),
        "garbage" => say("HTTP/1.1 400"),
        "silent" => Act::Ignore,
        "QUIT" => Act::SayAndClose("+OK\r\n"),
        "99" | "wrong" => say("-WRONGPASS or out of range"),
        "EXEC" => say("*1\r\n+OK"),
        _ if command.starts_with("HELLO 3") => say("%0"),
        _ => say("+OK"),
    }
}

fn quit(client: &blocking::Client) {
    client.call(&["QUIT"]).unwrap();
    wait_until(|| !client.is_connected());
}

#[test]
fn a_write_without_a_reply_is_unknown_and_never_repeated() {
    for fate in ["cut", "garbage", "silent"] {
        let mock = Mock::plain(script);
        let client = mock.builder().plaintext().timeout(BRIEF).connect_blocking().unwrap();
        assert_eq!(client.set("key", fate).unwrap_err().kind(), ErrorKind::OutcomeUnknown);
        wait_until(|| !client.is_connected());
        wait_until(|| client.ping().is_ok());
        let writes: Vec<_> = mock.heard().into_iter().filter(|line| line.contains("SET")).collect();
        assert_eq!(writes, [format!("0: SET key {fate}")]);
    }
}

#[test]
fn a_read_without_a_reply_just_fails() {
    let mock = Mock::plain(script);
    let client = mock.builder().plaintext().connect_blocking().unwrap();
    assert_eq!(client.get("cut").unwrap_err().kind(), ErrorKind::Connection);
    let mut mixed = Pipeline::new();
    mixed.push(&["SET", "key", "value"]).push(&["GET", "cut"]);
    assert_eq!(client.pipeline(mixed).unwrap_err().kind(), ErrorKind::OutcomeUnknown);

    let client = mock.builder().plaintext().timeout(BRIEF).connect_blocking().unwrap();
    assert_eq!(client.get("silent").unwrap_err().kind(), ErrorKind::Timeout);
}

#[test]
fn a_new_connection_gets_the_login_protocol_and_database_back() {
    let mock = Mock::plain(script);
    let builder = mock.builder().plaintext().login("app", "first").database(2);
    let client = builder.connect_blocking().unwrap();
    assert_eq!(mock.heard(), ["0: AUTH app first", "0: SELECT 2"]);
    for command in [
        "HELLO 3 SETNAME auth AUTH web second",
        "MULTI",
        "SELECT 5",
        "EXEC",
        "SELECT 99",
        "AUTH wrong",
    ] {
        let _ = client.call(&command.split(' ').collect::<Vec<_>>());
    }
    quit(&client);
    client.set("key", "value").unwrap();
    client.call(&["RESET"]).unwrap();
    quit(&client);
    client.ping().unwrap();
    let second = ["AUTH web second", "HELLO 3", "SELECT 5", "SET key value", "RESET", "QUIT"];
    assert_eq!(mock.heard()[9..15], second.map(|command| format!("1: {command}")));
    assert_eq!(mock.heard()[15..], ["2: PING"]);
}

#[test]
fn a_command_meant_for_a_lost_transaction_does_not_run_outside_it() {
    let mock = Mock::plain(script);
    let client = mock.builder().plaintext().connect_blocking().unwrap();
    client.call(&["MULTI"]).unwrap();
    quit(&client);
    assert_eq!(client.set("key", "value").unwrap_err().kind(), ErrorKind::Connection);
    client.ping().unwrap();
    assert_eq!(mock.heard(), ["0: MULTI", "0: QUIT", "1: PING"]);
}

#[test]
fn a_write_that_timed_out_unsent_is_never_sent_later() {
    let logins = AtomicUsize::new(0);
    let mock = Mock::plain(move |command| {
        if command.starts_with("AUTH") && logins.fetch_add(1, Ordering::Relaxed) == 1 {
            std::thread::sleep(2 * BRIEF);
        }
        script(command)
    });
    let builder = mock.builder().plaintext().login("app", "secret").timeout(BRIEF);
    let client = builder.connect_blocking().unwrap();
    quit(&client);
    assert_eq!(client.set("key", "value").unwrap_err().kind(), ErrorKind::Timeout);
    wait_until(|| client.ping().is_ok());
    assert!(!mock.heard().iter().any(|line| line.contains("SET")), "{:?}", mock.heard());
}

#[test]
fn a_refused_login_fails_the_call_that_needed_it() {
    let logins = AtomicUsize::new(0);
    let mock = Mock::plain(move |command| match command {
        "AUTH app secret" if logins.fetch_add(1, Ordering::Relaxed) > 0 => say("-WRONGPASS no"),
        _ => script(command),
    });
    let client = mock.builder().plaintext().login("app", "secret").connect_blocking().unwrap();
    quit(&client);
    let error = client.set("key", "value").unwrap_err();
    assert_eq!((error.kind(), error.reply()), (ErrorKind::Auth, None));
    assert_eq!(mock.heard()[2..], ["1: AUTH app secret"]);
}

#[test]
fn a_server_that_never_shakes_hands_times_out() {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let builder = Client::builder("127.0.0.1", listener.local_addr().unwrap().port());
    let outcome = builder.attest(Expectations::new()).connect_timeout(BRIEF).connect_blocking();
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Timeout);
}
