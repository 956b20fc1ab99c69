//! `--index ordered`.

use rustix::process::Signal;
use sealkv_resp::Reply;

use crate::harness::{Client, Home, bulk, error_code};

fn range(client: &mut Client, words: &str) -> Reply {
    client.call(&words.split(' ').collect::<Vec<_>>())
}

#[test]
fn keys_come_in_order_within_their_bounds_and_after_a_crash() {
    let (home, long) = (Home::default(), "v".repeat(9000));
    let server = home.start("--fsync always");
    let mut client = server.client();
    client.call(&["MSET", "c", "3", "a", "1", "b", &long, "d", &long]);
    assert_eq!(error_code(&range(&mut client, "RANGE - +")), Some("ERR"));
    server.stop(Signal::KILL);

    let server = home.start("--fsync always --index ordered");
    let mut client = server.client();
    client.call(&["SET", "gone", "", "PXAT", "1"]);
    let cases: [(&str, &[&str]); 9] = [
        ("RANGE - +", &["a", "b", "c", "d"]),
        ("RANGE (a [c", &["b", "c"]),
        ("RANGE [a (d rev limit 2", &["c", "b"]),
        ("RANGE - + LIMIT 0", &[]),
        ("RANGE + -", &[]),
        ("RANGE [c [a", &[]),
        ("RANGE - + WITHVALUES", &["a", "1", "b", &long, "c", "3", "d", &long]),
        ("RANGE - + WITHVALUES REV LIMIT 3", &["d", &long, "c", "3", "b", &long]),
        ("RANGE [b + WITHVALUES LIMIT 1", &["b", &long]),
    ];
    for (words, expected) in cases {
        assert!(
            range(&mut client, words) == Reply::Array(expected.iter().map(bulk).collect()),
            "{words}"
        );
    }
    for words in ["RANGE a b", "RANGE - + LIMIT", "RANGE - + LIMIT x", "RANGE - + BYLEX"] {
        assert_eq!(error_code(&range(&mut client, words)), Some("ERR"), "{words}");
    }
    client.call(&["SELECT", "1"]);
    assert_eq!(range(&mut client, "RANGE - +"), Reply::Array(Vec::new()));
}
