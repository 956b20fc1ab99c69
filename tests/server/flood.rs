//! Many bad clients at once, beside the largest requests that good ones make.

#![cfg(target_os = "linux")]

use std::io::Write;
use std::net::TcpStream;
use std::thread;

use sealkv_enclave_runner::net::raise_open_file_limit;
use sealkv_resp::Reply;

use crate::harness::{Server, bulk, ok, wait_until};

const MIB: usize = 1 << 20;
const KEYS: usize = 1_000_000;
const HALF_SENT: usize = 10_000;

#[test]
#[ignore = "needs over 10,000 open files; `cargo xtask test` runs it"]
fn half_sent_requests_starve_neither_a_huge_set_nor_keys_over_a_million() {
    let files = HALF_SENT as u64 + 200;
    assert!(raise_open_file_limit(files) >= files, "raise `ulimit -Hn` to {files}");
    let server = Server::start(&["--threads", "2", "--maxclients", "10010"]);
    let mut client = server.client();
    client.fill(KEYS);
    let before = server.peak_memory();

    // Together they declare 625 GiB and send 39 MiB.
    let mut half = format!("*3\r\n$3\r\nSET\r\n$4\r\nhalf\r\n${}\r\n", 64 * MIB).into_bytes();
    half.resize(4096, b'x');
    let flood: Vec<_> = (0..HALF_SENT)
        .map(|_| {
            let mut stream = TcpStream::connect(server.address).unwrap();
            stream.write_all(&half).unwrap();
            stream
        })
        .collect();
    wait_until(|| client.info("connected_clients") == (HALF_SENT + 1).to_string());

    let value = vec![b'v'; 64 * MIB];
    thread::scope(|scope| {
        scope.spawn(|| assert_eq!(server.client().call(&[&b"SET"[..], b"huge", &value]), ok()));
        scope.spawn(|| match server.client().call(&["KEYS", "key:*"]) {
            Reply::Array(keys) => assert_eq!(keys.len(), KEYS),
            other => panic!("{other:?}"),
        });
        assert_eq!(client.call(&["ECHO", "meanwhile"]), bulk("meanwhile"));
    });
    assert!(client.call(&["GET", "huge"]) == bulk(value));

    // The buffer budget, the sealed value, and some slack.
    let growth = (server.peak_memory() - before) / MIB;
    assert!(growth < 256 + 64 + 48, "it grew by {growth} MiB");

    drop(flood);
    wait_until(|| client.info("connected_clients") == "1");
    assert_eq!(client.call(&["DBSIZE"]), Reply::Integer(KEYS as i64 + 1));
}
