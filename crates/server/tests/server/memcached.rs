//! memcached's text protocol.

use sealkv_server::{HostFacts, Settings};

use crate::host::{Host, request, server, text};
use crate::owned::{Client, Owner};

const PORT: u16 = 11211;

pub fn settings() -> Settings {
    Settings {
        host: HostFacts { memcached_port: Some(PORT), ..HostFacts::default() },
        ..Settings::default()
    }
}

/// Connection 0 speaks RESP. This one, and all later ones, do not.
pub fn connect(host: &mut Host) -> usize {
    host.port = PORT;
    host.connect()
}

fn start() -> (Host, usize) {
    let mut host = Host::new(server(settings()).worker());
    let client = connect(&mut host);
    (host, client)
}

/// Requests, and what memcached 1.6 answers. `;` ends a line.
const TRANSCRIPT: &[(&str, &str)] = &[
    (
        "set a 4294967295 0 2;hi;get a b  a",
        "STORED;VALUE a 4294967295 2;hi;VALUE a 4294967295 2;hi;END;",
    ),
    (
        "add a 0 0 1;x;add b 5 0 0;;replace c 0 0 1;x;replace b 6 0 2;41",
        "NOT_STORED;STORED;NOT_STORED;STORED;",
    ),
    (
        "append b 9 9 1;0;prepend b 9 9 1;1;append c 0 0 1;x;get b",
        "STORED;STORED;NOT_STORED;VALUE b 6 4;1410;END;",
    ),
    ("incr b 5;get b;decr b 2000;incr c 1", "1415;VALUE b 6 4;1415;END;0;NOT_FOUND;"),
    ("set n 0 0 20;18446744073709551615;incr n 2", "STORED;1;"),
    (
        "incr a 1;incr b -1",
        "CLIENT_ERROR cannot increment or decrement non-numeric value;CLIENT_ERROR invalid numeric delta argument;",
    ),
    ("cas a 0 0 1 0;x;cas c 0 0 1 1;x", "EXISTS;NOT_FOUND;"),
    (
        "touch a 100;touch c 100;touch a x",
        "TOUCHED;NOT_FOUND;CLIENT_ERROR invalid exptime argument;",
    ),
    ("gat 0 c a;gat -1 a;get a", "VALUE a 4294967295 2;hi;END;VALUE a 4294967295 2;hi;END;END;"),
    ("set old 0 -1 1;x;set past 0 2592001 1;x;get old past", "STORED;STORED;END;"),
    (
        "delete b;delete b 0;delete noreply;delete n 5",
        "DELETED;NOT_FOUND;NOT_FOUND;CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply];",
    ),
    (
        "set q 1 0 1 noreply;7;add q 0 0 1 noreply;x;incr q 1 noreply;touch q 9 noreply;get q noreply",
        "VALUE q 1 1;8;END;",
    ),
    ("delete q noreply;delete n 0 noreply;get q n", "END;"),
    ("set d 0 0 7;get d\r\n;get d", "STORED;VALUE d 0 7;get d;;END;"),
    ("set e 0 0 1;xyz\nget e", "CLIENT_ERROR bad data chunk;ERROR;END;"),
    (
        "set e 0 0 x;GET a;;get;nosuch",
        "CLIENT_ERROR bad command line format;ERROR;ERROR;ERROR;ERROR;",
    ),
    ("verbosity 1;flush_all;flush_all 0 noreply;get d", "OK;OK;END;"),
];

#[test]
fn replies_are_memcacheds_however_the_bytes_are_split() {
    for piece in [1, 3, 1000] {
        let (mut host, client) = start();
        for (asked, expected) in TRANSCRIPT {
            let wire = asked.replace(';', "\r\n") + "\r\n";
            let reply: Vec<_> =
                wire.as_bytes().chunks(piece).flat_map(|it| host.exchange(client, it)).collect();
            assert_eq!(text(&reply).replace("\r\n", ";"), *expected, "{asked}");
        }
    }
}

fn unique(reply: &str) -> String {
    reply.lines().next().unwrap().rsplit(' ').next().unwrap().into()
}

#[test]
fn cas_fails_after_any_write_even_of_the_same_value() {
    let (mut host, client) = start();
    host.ask(client, "set k 3 0 1;v");
    for (connection, write) in [
        (client, "set k 3 0 1;v"),
        (0, "SET k v"),
        (0, "SETRANGE k 0 v"),
        (client, "delete k;add k 3 0 1;v"),
    ] {
        let before = unique(&host.ask(client, "gets k"));
        host.ask(connection, write);
        assert_eq!(host.ask(client, &format!("cas k 3 0 1 {before};w")), "EXISTS\r\n", "{write}");
    }
    for read in ["gets k", "gats 100 k"] {
        let cas = format!("cas k 3 0 1 {};v", unique(&host.ask(client, read)));
        assert_eq!(host.ask(client, &format!("{cas};{cas}")), "STORED\r\nEXISTS\r\n");
    }
}

#[test]
fn an_item_with_flags_is_a_string_to_redis_clients() {
    for len in [1, 10_000] {
        let ((mut host, client), value) = (start(), "v".repeat(len));
        host.ask(client, &format!("set k 77 100 {len};{value}"));
        assert_eq!(
            host.ask(0, "GET k;STRLEN k;TYPE k;TTL k;APPEND k !;SETRANGE k 0 V;GETRANGE k 0 0;RENAME k l;SCAN 0 TYPE string"),
            format!("${len}\r\n{value}\r\n:{len}\r\n+string\r\n:100\r\n:{0}\r\n:{0}\r\n$1\r\nV\r\n+OK\r\n*2\r\n$1\r\n0\r\n*1\r\n$1\r\nl\r\n", len + 1)
        );
        assert_eq!(
            host.ask(client, "get l"),
            format!("VALUE l 77 {}\r\nV{}!\r\nEND\r\n", len + 1, &value[1..])
        );
        host.advance(100_001);
        host.ask(0, "RPUSH list x");
        assert!(host.ask(client, "get l;get list").starts_with("END\r\nCLIENT_ERROR WRONGTYPE"));
    }
}

#[test]
fn the_data_of_a_refused_request_is_never_run() {
    let (mut host, client) = start();
    host.ask(client, "set kept 0 0 1;v");
    for key in ["two words", &"k".repeat(251)] {
        assert_eq!(
            host.ask(client, &format!("set {key} 0 0 9;flush_all")),
            "CLIENT_ERROR bad command line format\r\n"
        );
    }
    assert_eq!(host.ask(client, "flush_all 10"), "CLIENT_ERROR flush_all takes no delay here\r\n");
    let redis = text(&request(&["SET", "k", "\r\nflush_all\r\n"]));
    for (port, wire, reply) in [
        (PORT, "set k 0 0 999999999;flush_all", "SERVER_ERROR object too large"),
        (PORT, "incr kept 1 noreply;flush_all", "CLIENT_ERROR cannot increment"),
        (PORT, &redis, "CLIENT_ERROR this port speaks memcached's"),
        (PORT, "POST / HTTP/1.1;flush_all", ""),
        (PORT, &"k".repeat(2 << 20), "CLIENT_ERROR line too long"),
        (6379, "set k 0 0 8;FLUSHALL", "-ERR this port speaks Redis's"),
    ] {
        host.port = port;
        let other = host.connect();
        let answer = host.ask(other, wire);
        assert!(
            answer.starts_with(reply) && answer.lines().count() <= 1 && host.sockets[other].closed,
            "{answer}"
        );
    }
    assert_eq!(host.ask(0, "DBSIZE"), ":1\r\n");
}

#[test]
fn a_get_of_thousands_of_keys_and_stats_are_answered() {
    let (mut host, client) = start();
    host.ask(client, "set 2999 0 0 1;v");
    let keys: String = (0..3000).map(|key| format!(" {key}")).collect();
    for command in ["get", "gat 5"] {
        assert_eq!(host.ask(client, &format!("{command}{keys}")), "VALUE 2999 0 1\r\nv\r\nEND\r\n");
    }
    let stats = host.ask(client, "version;stats");
    for line in [
        "VERSION 1.5.22",
        "STAT curr_items 1",
        "STAT cmd_set 1",
        "STAT get_hits 2",
        "STAT get_misses 5998",
        "END",
    ] {
        assert!(stats.lines().any(|it| it == line), "{line} in {stats}");
    }
    assert_eq!(host.ask(client, "quit;version"), "");
}

#[test]
fn an_owned_store_wants_tls_a_login_and_the_users_rights() {
    let mut host = Host::new(server(settings()).worker());
    Owner::init(&mut host, "[users.app]\npassword = 'two words'\nrules = '~app:* +@read +set'")
        .unwrap();
    let plain = connect(&mut host);
    assert!(host.ask(plain, "get app:a").starts_with("SERVER_ERROR ERR this store takes only TLS"));
    let mut client = Client::new(&mut host);
    assert_eq!(
        client.ask(&mut host, "get app:a;stats"),
        "CLIENT_ERROR unauthenticated\r\n".repeat(2)
    );
    assert_eq!(
        client.ask(&mut host, "set x 0 0 13;app two words;set app:a 0 0 1;v"),
        "STORED\r\nSTORED\r\n"
    );
    assert_eq!(client.ask(&mut host, "get app:a app:b"), "VALUE app:a 0 1\r\nv\r\nEND\r\n");
    for denied in [
        "get app:a other",
        "set other 0 0 1;v",
        "delete app:a",
        "gat 1 app:a",
        "incr app:a 1",
        "flush_all",
        "stats",
    ] {
        assert!(client.ask(&mut host, denied).starts_with("CLIENT_ERROR NOPERM"), "{denied}");
    }
    let mut guesser = Client::new(&mut host);
    let mut replies = guesser.ask(&mut host, "set x 0 0 9;app wrong;get app:a");
    host.advance(5000);
    replies += &text(&guesser.exchange(&mut host, b""));
    assert!(
        replies.starts_with("CLIENT_ERROR WRONGPASS") && replies.ends_with("unauthenticated\r\n"),
        "{replies}"
    );
}

#[test]
fn damaged_requests_leave_the_server_serving() {
    let (mut host, mut rng) = (start().0, fastrand::Rng::with_seed(1));
    for _ in 0..3000 {
        let mut wire =
            (rng.choice(TRANSCRIPT).unwrap().0.replace(';', "\r\n") + "\r\n").into_bytes();
        let at = rng.usize(..wire.len());
        let others = ["", " ", "\n", "\r\n", "-", "9", " noreply", "99999999999999999999", "\0"];
        wire.splice(at..wire.len().min(at + rng.usize(..4)), rng.choice(others).unwrap().bytes());
        let client = host.connect();
        let reply = host.exchange(client, &wire);
        assert!(reply.is_empty() || reply.ends_with(b"\r\n"), "{}", wire.escape_ascii());
        host.deliver(sealkv_actors::ToTrusted::Broken(sealkv_actors::ConnectionId(client as u32)));
        host.settle();
        host.sockets.pop();
    }
    assert_eq!(host.ask(0, "PING"), "+PONG\r\n");
}
