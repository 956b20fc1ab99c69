//! A store with `--dir`: what survives, and what is refused.

mod clones;
mod crashes;
mod etcd;
mod fixture;
mod refusals;
mod restarts;
mod security_versions;
mod warm;

use sealkv_resp::Reply;

use crate::harness::{Client, Server, bulk};

/// Checks that the store holds what [`Client::fill`] gave it, and no more.
#[track_caller]
fn assert_filled(server: &Server, count: usize) {
    let mut client = server.client();
    assert_eq!(client.call(&["DBSIZE"]), Reply::Integer(count as i64));
    for (number, reply) in client.get_all(count).into_iter().enumerate() {
        assert_eq!(reply, bulk(Client::value(number)));
    }
}

#[track_caller]
fn assert_says(server: &Server, words: &str) {
    assert!(server.notice.contains(words), "{}", server.notice);
}
