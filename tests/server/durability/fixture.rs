//! A server's folder with every kind of value, as earlier versions wrote it. Never change one.

use std::io::Read;
use std::path::Path;

use rustix::process::Signal;
use sealkv_resp::Reply;

use crate::harness::{Client, Home, Server, bulk, copy_tree, error_code};

const FLAGS: &str = "--mode native --memcached-port 0";
const LIBRARY: &str = "#!lua name=kept\nredis.register_function('one', function() return 1 end)";

/// Sends a line whose words are parted by spaces.
fn ask(client: &mut Client, line: &str) -> Reply {
    let reply = client.call(&Vec::from_iter(line.split(' ')));
    assert_eq!(error_code(&reply), None, "{line}");
    reply
}

fn ask_memcached(server: &Server, request: &str) -> String {
    let (mut client, mut reply) = (Client::connect(server.memcached_address()), String::new());
    client.send(format!("{request}\r\nquit\r\n").as_bytes());
    client.stream.read_to_string(&mut reply).unwrap();
    reply
}

/// Half goes into a snapshot, and half into the log. The collections of size 1 stay in their entries.
fn write(server: &Server) {
    let mut client = server.client();
    for half in [0, 1] {
        for (size, number) in [1, 40]
            .into_iter()
            .flat_map(|size| (0..size).map(move |it| (size, 2 * it + 1000 * half)))
        {
            let name =
                format!("{number:.>width$}", width = if number == 1002 { 700 } else { 2 * size });
            ask(&mut client, &format!("RPUSH list{size} {name}"));
            ask(&mut client, &format!("SADD set{size} {name}"));
            ask(&mut client, &format!("HSET hash{size} {name} {number}"));
            ask(&mut client, &format!("ZADD zset{size} -{number}.5 {name}"));
            ask(&mut client, &format!("XADD stream{size} {number}-1 field {name}"));
        }
        ask(&mut client, &format!("XGROUP CREATE stream40 group{half} 0"));
        ask(&mut client, &format!("XREADGROUP GROUP group{half} ann COUNT 3 STREAMS stream40 >"));
        ask_memcached(server, &format!("set flagged{half} 77 0 1\r\nv"));
        if half == 0 {
            client.call(&["FUNCTION", "LOAD", LIBRARY]);
            ask(&mut client, "SAVE");
        }
    }
    for line in ["LPOP list40 3", "XDEL stream40 2-1", "MOVE hash40 3", "RENAME set40 renamed"] {
        ask(&mut client, line);
    }
}

fn read(server: &Server) -> Vec<Reply> {
    let of_both_sizes = [
        "LRANGE list# 0 -1",
        "ZRANGE zset# 0 -1 WITHSCORES",
        "XRANGE stream# - +",
        "XINFO GROUPS stream#",
    ];
    let lines =
        of_both_sizes.iter().flat_map(|line| ["1", "40"].map(|size| line.replace('#', size)));
    let others = [
        "SORT set1 ALPHA",
        "SORT renamed ALPHA",
        "HGETALL hash1",
        "XPENDING stream40 group0",
        "FCALL one 0",
        "DBSIZE",
    ];
    let lines =
        lines.chain(others.into_iter().chain(["SELECT 3", "HGETALL hash40"]).map(String::from));
    let mut client = server.client();
    lines
        .map(|line| ask(&mut client, &line))
        .chain([bulk(ask_memcached(server, "get flagged0 flagged1"))])
        .collect()
}

/// With `SEALKV_KEEP_FIXTURE=1`, what it writes becomes the fixture of a new format version.
#[test]
fn a_folder_of_every_version_gives_back_every_kind_of_value() {
    let fixture = |version| {
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join(format!("tests/fixtures/format-{version}-server"))
    };
    let (fresh, current) = (Home::default(), fixture(sealkv_journal::FORMAT_VERSION));
    let server = fresh.start(FLAGS);
    write(&server);
    let expected = read(&server);
    assert!(server.stop(Signal::TERM).0.success());
    if std::env::var_os("SEALKV_KEEP_FIXTURE").is_some() && !current.exists() {
        copy_tree(&fresh.path(""), &current);
    }
    for version in 1..=sealkv_journal::FORMAT_VERSION {
        let home = Home::default();
        copy_tree(&fixture(version), &home.path(""));
        assert!(read(&home.start(FLAGS)) == expected, "version {version}");
    }
}
