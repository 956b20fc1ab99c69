//! Replies, errors and pipelines on a connection that holds.

use std::sync::atomic::{AtomicUsize, Ordering};

use sealkv_attest::Native;
use sealkv_client::{Credential, ErrorKind, Expectations, Pipeline, Reply};
use tokio::task::JoinSet;

use crate::mock::{Act, Mock, Store, say};

/// Answers `GET key` with the key.
fn mirror(command: &str) -> Act {
    let key = command.trim_start_matches("GET ");
    say(&format!("${}\r\n{key}", key.len()))
}

#[tokio::test]
async fn concurrent_callers_share_one_connection_and_each_gets_its_own_reply() {
    let mock = Mock::plain(mirror);
    let client = mock.builder().plaintext().connect().await.unwrap();
    let mut callers = JoinSet::new();
    for number in 0..3000 {
        let (client, key) = (client.clone(), number.to_string());
        callers.spawn(async move { assert_eq!(client.get(&key).await.unwrap(), Some(key.into())) });
    }
    callers.join_all().await;
    assert_eq!(mock.heard().iter().filter(|line| line.starts_with("0: ")).count(), 3000);
}

#[tokio::test]
async fn a_call_does_not_wait_for_the_reply_to_another() {
    let count = AtomicUsize::new(0);
    let mock = Mock::plain(move |_| match count.fetch_add(1, Ordering::Relaxed) {
        0 => Act::Ignore,
        _ => say(":1\r\n>1\r\n+a push\r\n:2"),
    });
    let client = mock.builder().plaintext().connect().await.unwrap();
    let (first, second) = tokio::join!(biased; client.incr_by("a", 1), client.incr_by("b", 1));
    assert_eq!((first.unwrap(), second.unwrap()), (1, 2));
}

#[test]
fn a_pipeline_larger_than_the_socket_buffers_does_not_deadlock() {
    let mock = Mock::start(vec![Store::new(&Native)], mirror);
    let builder = mock.builder().attest(Expectations::new().allow_simulation());
    let keys: Vec<_> = (0..300).map(|number| format!("{number:60000}.")).collect();
    let mut commands = Pipeline::new();
    for key in &keys {
        commands.push(&["GET", key]);
    }
    let replies = builder.connect_blocking().unwrap().pipeline(commands).unwrap();
    let replies = replies.into_iter().map(Result::unwrap);
    assert!(replies.eq(keys.into_iter().map(|key| Reply::Bulk(key.into()))));
}

#[test]
fn error_replies_are_typed_and_fail_only_their_own_command() {
    let mock = Mock::plain(say);
    let client = mock.builder().plaintext().connect_blocking().unwrap();
    for (text, kind) in [
        ("NOAUTH log in", ErrorKind::Auth),
        ("WRONGPASS no", ErrorKind::Auth),
        ("NOPERM no", ErrorKind::Permission),
        ("INTEGRITY changed", ErrorKind::Integrity),
        ("OOM full", ErrorKind::Full),
        ("OOMPH else", ErrorKind::Server),
    ] {
        let mut commands = Pipeline::new();
        commands.push(&[format!("-{text}")]).push(&[":7"]);
        let [first, second] = client.pipeline(commands).unwrap().try_into().unwrap();
        let error = first.unwrap_err();
        assert_eq!((error.kind(), error.reply()), (kind, Some(text.as_bytes())));
        assert_eq!(second.unwrap(), Reply::Integer(7));
    }
}

#[test]
fn what_cannot_work_is_refused_unsent() {
    let mock = Mock::plain(|_| say(":1"));
    let attested = mock.builder().attest(Expectations::new());
    for builder in [
        mock.builder(),
        attested.clone().plaintext(),
        attested.clone().pccs("localhost:8081"),
        attested.certificate("not", "PEM"),
        mock.builder().plaintext().certificate("", ""),
    ] {
        assert_eq!(builder.connect_blocking().unwrap_err().kind(), ErrorKind::Usage);
    }
    let client = mock.builder().plaintext().connect_blocking().unwrap();
    for command in [&[][..], &["client", "reply", "off"], &["SUBSCRIBE", "news"]] {
        assert_eq!(client.call(command).unwrap_err().kind(), ErrorKind::Usage);
    }
    assert_eq!(client.init("").unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(client.policy(&Credential([1; 32].into())).unwrap_err().kind(), ErrorKind::Usage);
    assert!(client.pipeline(Pipeline::new()).unwrap().is_empty());
    assert_eq!(client.get("key").unwrap_err().kind(), ErrorKind::Protocol);
    assert_eq!(mock.heard(), ["0: GET key"]);
}

#[test]
fn debug_output_holds_no_secret() {
    let builder = Mock::plain(|_| say("+OK")).builder().plaintext().login("app", "hunter2");
    let mut commands = Pipeline::new();
    commands.push(&["AUTH", "hunter2"]);
    let text =
        format!("{builder:?} {commands:?} {:?}", builder.clone().connect_blocking().unwrap());
    assert!(!text.contains("hunter2") && !text.contains("104, 117"), "{text}");
}
