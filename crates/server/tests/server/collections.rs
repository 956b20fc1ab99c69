//! What a comparison with Valkey cannot show of collections: chance, cursors and limits.

use std::collections::BTreeSet;

use sealkv_resp::Reply;
use sealkv_server::Settings;
use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Config, MemoryLimit};

use crate::host::{Heap, Host, MIB, replies, request, server_on, text};

/// Adds the names `m0`, `m1` and so on. `words` are what is sent for each, with `#` for its number.
fn fill(host: &mut Host, command: &str, key: &str, words: &str, count: usize) {
    for first in (0..count).step_by(500) {
        let each = (first..count.min(first + 500)).map(|n| words.replace('#', &n.to_string()));
        let line = format!("{command} {key} {}", each.collect::<Vec<_>>().join(" "));
        let reply = host.exchange(0, request(&line.split(' ').collect::<Vec<_>>()));
        assert_eq!(reply[0], b':', "{}", text(&reply));
    }
}

fn strings(reply: &Reply) -> Vec<String> {
    match reply {
        Reply::Bulk(bytes) => vec![text(bytes)],
        Reply::Array(elements) => elements.iter().flat_map(strings).collect(),
        other => panic!("{other:?}"),
    }
}

fn ask(host: &mut Host, line: &str) -> Vec<String> {
    strings(&replies(host.ask(0, line).as_bytes())[0])
}

const FAMILIES: [[&str; 5]; 3] = [
    ["HSET", "m# v", "HDEL", "HSCAN", "HRANDFIELD"],
    ["SADD", "m#", "SREM", "SSCAN", "SRANDMEMBER"],
    ["ZADD", "# m#", "ZREM", "ZSCAN", "ZRANDMEMBER"],
];

#[test]
fn a_scan_visits_what_stays_once_while_the_rest_changes() {
    for [add, words, remove, scan, _] in FAMILIES {
        let mut host = Host::default();
        fill(&mut host, add, "k", words, 2000);
        let (mut cursor, mut seen, mut calls) = ("0".to_owned(), Vec::new(), 0);
        while calls == 0 || cursor != "0" {
            let mut reply = ask(&mut host, &format!("{scan} k {cursor} COUNT 20"));
            cursor = reply.remove(0);
            seen.extend(reply.iter().filter_map(|it| it.strip_prefix('m')?.parse::<usize>().ok()));
            let new = words.replace('#', &(5000 + calls).to_string());
            host.ask(0, &format!("{remove} k m{};{add} k {new}", 1000 + calls));
            calls += 1;
        }
        seen.retain(|&number| number < 1000);
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(0..1000), "{scan}");
        assert!(calls > 90, "{scan} took {calls} calls");
    }
}

#[test]
fn random_picks_reach_every_name_and_repeat_only_if_asked() {
    for [add, words, _, _, pick] in FAMILIES {
        let mut host = Host::default();
        fill(&mut host, add, "k", words, 20);
        let all: BTreeSet<_> = (0..20).map(|number| format!("m{number}")).collect();
        let repeating = ask(&mut host, &format!("{pick} k -2000"));
        assert_eq!((repeating.len(), &BTreeSet::from_iter(repeating)), (2000, &all));
        let mut reached = BTreeSet::new();
        for _ in 0..100 {
            let distinct = BTreeSet::from_iter(ask(&mut host, &format!("{pick} k 9")));
            assert_eq!(distinct.len(), 9);
            reached.extend(distinct);
        }
        assert_eq!(reached, all);
        assert!(host.ask(0, &format!("{pick} k -4000000000")).contains("limited to -1048576"));
    }
}

#[test]
fn spop_removes_what_it_answers() {
    let mut host = Host::default();
    fill(&mut host, "SADD", "k", "m#", 1000);
    let taken = ["SPOP k", "SPOP k 400", "SMEMBERS k"].map(|line| ask(&mut host, line));
    assert_eq!(taken.each_ref().map(Vec::len), [1, 400, 599]);
    assert_eq!(BTreeSet::from_iter(taken.concat()).len(), 1000);
}

#[test]
fn a_copy_of_many_batches_is_whole_and_independent() {
    let mut host = Host::default();
    fill(&mut host, "ZADD", "k", "# m#", 3000);
    let all = ask(&mut host, "ZRANGE k 0 -1 WITHSCORES");
    assert_eq!(host.ask(0, "EXPIRE k 50;COPY k j;DEL k;TTL j"), ":1\r\n:1\r\n:1\r\n:50\r\n");
    assert_eq!(ask(&mut host, "ZRANGE j 0 -1 WITHSCORES"), all);
    assert_eq!(host.ask(0, "ZRANK j m2345"), ":2345\r\n");
}

#[test]
fn a_copy_with_no_room_leaves_its_target() {
    let mut outcomes = BTreeSet::new();
    for filler in (0..3 * MIB).step_by(MIB / 4) {
        let limit = MemoryLimit { max_bytes: Some(4 * MIB as u64), ..MemoryLimit::default() };
        let config = Config { limit, ..Config::default() };
        let mut host = Host::new(server_on(&config, &mut HeapSource, Settings::default()).worker());
        fill(&mut host, "RPUSH", "k", &"x".repeat(700), 1000);
        host.exchange(0, request(&["SET", "filler", &"x".repeat(filler)]));
        host.ask(0, "RPUSH to old");
        let keys = host.ask(0, "DBSIZE");
        let is_copied = host.ask(0, "COPY k to REPLACE") == ":1\r\n";
        let len = if is_copied { 1000 } else { 1 };
        assert_eq!(host.ask(0, "LLEN to;DBSIZE"), format!(":{len}\r\n{keys}"));
        outcomes.insert(is_copied);
    }
    assert_eq!(outcomes.len(), 2);
}

#[test]
fn what_the_budget_cannot_hold_changes_nothing() {
    let mut host = Host::with_budget(16 * MIB);
    fill(&mut host, "SADD", "k", &format!("m#{:1000}", 0).replace(' ', "x"), 1000);
    let refusal = host.ask(0, &format!("SET to v;SUNIONSTORE to{}", " k".repeat(30)));
    assert!(refusal.contains("buffer budget"), "{refusal}");
    assert_eq!(host.ask(0, "GET to;SUNIONSTORE to k k"), "$1\r\nv\r\n:1000\r\n");
}

#[test]
fn at_the_memory_limit_nothing_is_lost_and_removals_work() {
    let limit = MemoryLimit { max_bytes: Some(4 * MIB as u64), ..MemoryLimit::default() };
    let config = Config { limit, ..Config::default() };
    let mut host = Host::new(server_on(&config, &mut HeapSource, Settings::default()).worker());
    fill(&mut host, "SADD", "set", "m#", 1000);
    host.ask(0, "SET to v");
    let push = format!("RPUSH list {}", "x".repeat(500));
    let pushed = (0..20_000).take_while(|_| host.ask(0, &push).starts_with(':')).count();
    for line in ["SUNIONSTORE to set", "COPY set to REPLACE", "LMOVE list other LEFT LEFT"] {
        assert!(host.ask(0, line).starts_with("-OOM"), "{line}");
    }
    assert_eq!(host.ask(0, "GET to;LLEN list"), format!("$1\r\nv\r\n:{pushed}\r\n"));
    assert_eq!(host.ask(0, "LTRIM list 0 0;SUNIONSTORE to set"), "+OK\r\n:1000\r\n");
}

#[test]
fn an_intersection_with_a_limit_looks_at_few_members() {
    let mut host = Host::default();
    fill(&mut host, "SADD", "k", &format!("m#{}", "x".repeat(200)), 1000);
    host.heap = Heap::default();
    assert_eq!(host.ask(0, "SINTERCARD 2 k k LIMIT 2"), ":2\r\n");
    assert!(host.heap.peak < 50_000, "{}", host.heap.peak);
    assert_eq!(host.ask(0, "SADD j m7 m8;SINTERCARD 2 j k LIMIT 1"), ":2\r\n:0\r\n");
}
