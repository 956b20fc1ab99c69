//! Requests as they arrive on real sockets.

use std::io::Write;
use std::net::Shutdown;
use std::thread;

use sealkv_resp::Reply;

use crate::harness::{Server, bulk, ok, wait_until};

#[test]
fn a_long_pipeline_is_answered_in_order_after_a_half_close() {
    const REQUESTS: i64 = 200_000;
    let server = Server::start(&[]);
    let mut client = server.client();
    let mut sender = client.stream.try_clone().unwrap();
    let sending = thread::spawn(move || {
        sender.write_all("INCR counter\r\n".repeat(REQUESTS as usize).as_bytes()).unwrap();
        sender.shutdown(Shutdown::Write).unwrap();
    });
    for count in 1..=REQUESTS {
        assert_eq!(client.receive(), Some(Reply::Integer(count)));
    }
    assert_eq!(client.receive(), None);
    sending.join().unwrap();
}

/// Most clients write a whole pipeline before they read any of its replies.
#[test]
fn a_pipeline_larger_than_the_socket_buffers_is_taken_before_a_reply_is_read() {
    const REQUESTS: usize = 30_000;
    let server = Server::start(&[]);
    let mut client = server.client();
    let text = "x".repeat(1000);
    client.send(format!("*2\r\n$4\r\nECHO\r\n$1000\r\n{text}\r\n").repeat(REQUESTS).as_bytes());
    for _ in 0..REQUESTS {
        assert_eq!(client.receive(), Some(bulk(&text)));
    }
}

#[test]
fn a_request_may_arrive_byte_by_byte() {
    let server = Server::start(&["--threads", "1"]);
    let (mut slow, mut other) = (server.client(), server.client());
    for byte in b"*2\r\n$4\r\nECHO\r\n$4\r\na\r\nb\r\n" {
        slow.send(&[*byte]);
        assert_eq!(other.call(&["ECHO", "meanwhile"]), bulk("meanwhile"));
    }
    assert_eq!(slow.receive(), Some(bulk("a\r\nb")));
}

#[test]
fn a_large_value_comes_back_whole() {
    let server = Server::start(&["--trusted-memory", "1mb"]);
    let value: Vec<u8> = (0..5_000_000_u32).flat_map(u32::to_le_bytes).collect();
    assert_eq!(server.client().call(&[&b"SET"[..], b"large", &value]), ok());
    assert!(server.client().call(&["GET", "large"]) == bulk(value));
}

#[test]
fn clients_on_several_threads_share_one_store_and_see_whole_batches() {
    let server = Server::start(&["--threads", "4"]);
    thread::scope(|scope| {
        for writer in 0..8 {
            let mut client = server.client();
            scope.spawn(move || {
                for round in 0..500 {
                    let mark = &format!("{writer}:{round}");
                    assert_eq!(client.call(&["MSET", "a", mark, "b", mark, "c", mark]), ok());
                    let Reply::Array(seen) = client.call(&["MGET", "a", "b", "c"]) else {
                        panic!()
                    };
                    assert!(seen[0] == seen[1] && seen[1] == seen[2], "{seen:?}");
                    client.call(&["INCR", "rounds"]);
                }
            });
        }
    });
    assert_eq!(server.client().call(&["GET", "rounds"]), bulk("4000"));
}

#[test]
fn a_protocol_error_reaches_a_client_that_is_still_sending() {
    let server = Server::start(&[]);
    let mut client = server.client();
    client.send(b"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$999999999999\r\n");
    client.send(&vec![b'x'; 16 << 20]);
    let expected = Reply::Error(b"ERR Protocol error: invalid bulk length".to_vec());
    assert_eq!([client.receive(), client.receive()], [Some(expected), None]);
}

#[test]
fn keys_expire_without_any_request_for_them() {
    let server = Server::start(&[]);
    let mut client = server.client();
    assert_eq!(client.call(&["SET", "brief", "value", "PX", "50"]), ok());
    wait_until(|| client.info("expired_keys") == "1");
}
