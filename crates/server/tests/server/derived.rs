//! What a comparison with Valkey cannot show of the commands that work something out from values:
//! their costs, limits and permissions.

use sealkv_server::Settings;
use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Config, EvictionPolicy, MemoryLimit};

use crate::host::{Host, MIB, request, server_on, text};
use crate::owned::{Client, owned};

fn host_with(limit: MemoryLimit) -> Host {
    let config = Config { limit, ..Config::default() };
    Host::new(server_on(&config, &mut HeapSource, Settings::default()).worker())
}

fn number(reply: &str) -> usize {
    reply.trim_start_matches(':').trim_end().parse().unwrap()
}

#[test]
fn a_bitmap_may_be_larger_than_the_buffer_budget() {
    let mut host = Host::with_budget(16 * MIB);
    let lines = "SETBIT k 200000000 1;BITFIELD k SET u8 8 255 INCRBY u4 199999990 3;\
                 BITCOUNT k;BITPOS k 1 2;GETBIT k 200000000";
    assert_eq!(host.ask(0, lines), ":0\r\n*2\r\n:0\r\n:3\r\n:11\r\n:199999992\r\n:1\r\n");
    assert!(host.ask(0, "BITOP NOT to k").contains("buffer budget"));
}

#[test]
fn a_bitfield_with_no_room_writes_none_of_its_fields() {
    let mut host = host_with(MemoryLimit { max_bytes: Some(4 * MIB as u64), ..Default::default() });
    host.ask(0, "SET k a");
    assert!(host.ask(0, "BITFIELD k SET u8 0 0 SET u8 80000000 1").starts_with("-OOM"));
    assert_eq!(host.ask(0, "GET k"), "$1\r\na\r\n");
}

#[test]
fn long_strings_have_a_subsequence_up_to_the_limit() {
    let mut host = Host::default();
    let values = ["ab".repeat(5000), "bca".repeat(4000), "a".repeat(14_000)];
    host.exchange(0, request(&["MSET", "a", &values[0], "b", &values[1], "c", &values[2]]));
    assert_eq!(host.ask(0, "LCS a b LEN"), ":8000\r\n");
    assert!(host.ask(0, "LCS a c LEN").starts_with("-ERR String too long for LCS"));
}

#[test]
fn no_option_reaches_a_key_that_the_rules_withhold() {
    let (mut host, _owner) = owned(
        "[users.app]\npassword = 'p'\nrules = '~app:* %R~ro:* %W~wo:* +@all'\n\
         [users.reader]\npassword = 'p'\nrules = '%R~* +@all'",
    );
    let [mut app, mut reader] =
        ["app", "reader"].map(|name| Client::logged_in(&mut host, name, "p"));
    app.ask(&mut host, "RPUSH app:l 1;GEOADD app:g 0 0 m");
    for line in [
        "SORT app:l STORE app:to STORE secret",
        "SORT app:l BY store STORE secret",
        "GEORADIUS app:g 0 0 1 km STORE app:to STORE secret",
        "GEORADIUSBYMEMBER app:g m 1 km STOREDIST app:to STOREDIST secret",
        "XREADGROUP COUNT 1 GROUP streams app:c STREAMS secret >",
        "BITFIELD wo:k INCRBY u8 0 0",
        "BITFIELD ro:k GET u8 0 SET u8 0 1",
    ] {
        assert!(app.ask(&mut host, line).starts_with("-NOPERM"), "{line}");
    }
    for line in ["SORT app:l BY secret*", "SORT_RO app:l GET app:*"] {
        assert!(app.ask(&mut host, line).contains("insufficient ACL permissions"), "{line}");
        assert!(reader.ask(&mut host, line).starts_with("*1"), "{line}");
    }
    let allowed = app.ask(&mut host, "BITFIELD ro:k GET u8 0;SORT app:l BY none STORE wo:to");
    assert_eq!(allowed, "*1\r\n:0\r\n:1\r\n");
}

#[test]
fn swapping_databases_keeps_types_and_expiries_and_serves_waiters() {
    let mut host = Host::default();
    let waiter = host.connect();
    host.ask(0, "SET both v EX 50;SADD here m;SELECT 1;HSET both f v;RPUSH queue a;SELECT 0");
    host.ask(waiter, "BLPOP queue 0");
    assert_eq!(host.ask(0, "SWAPDB 0 1;TYPE both;DBSIZE"), "+OK\r\n+hash\r\n:1\r\n");
    assert!(host.read(waiter).ends_with("\r\na\r\n"));
    assert_eq!(host.ask(0, "SELECT 1;TTL both;SCARD here;DBSIZE"), "+OK\r\n:50\r\n:1\r\n:2\r\n");
}

#[test]
fn a_swap_that_fails_midway_is_taken_back() {
    let mut host = Host::with_budget(16 * MIB);
    (0..50).for_each(|key| drop(host.ask(0, &format!("SET {key} v"))));
    host.ask(0, "SETBIT large 200000000 1");
    assert!(host.ask(0, "SWAPDB 0 1").contains("buffer budget"));
    assert_eq!(host.ask(0, "DBSIZE;SELECT 1;DBSIZE"), ":51\r\n+OK\r\n:0\r\n");
}

#[test]
fn memory_usage_is_near_what_a_key_adds_to_the_arena() {
    for add in ["APPEND k #", "RPUSH k #", "ZADD k 1 #", "XADD k * f #"] {
        let mut host = Host::default();
        let before = host.figure("used_memory");
        let lines = (0..3000).map(|number| add.replace('#', &format!("{number:050}")));
        host.ask(0, &Vec::from_iter(lines).join(";"));
        let added = host.figure("used_memory") - before;
        for line in ["MEMORY USAGE k", "MEMORY USAGE k SAMPLES 0"] {
            let usage = number(&host.ask(0, line));
            assert!((added * 2 / 3..added * 3 / 2).contains(&usage), "{add}: {usage} for {added}");
        }
        assert!(host.ask(0, "MEMORY STATS").contains("keys.count\r\n:1\r\n"));
        assert_eq!(host.ask(0, "MEMORY USAGE none"), "$-1\r\n");
    }
}

#[test]
fn a_keys_frequency_rises_with_reads_and_not_with_asking() {
    let policy = EvictionPolicy::AllKeysLfu;
    let mut host = host_with(MemoryLimit { max_bytes: Some(4 * MIB as u64), policy });
    assert_eq!(host.ask(0, "SET k v;OBJECT FREQ k;OBJECT FREQ k"), "+OK\r\n:5\r\n:5\r\n");
    host.ask(0, &["GET k"; 200].join(";"));
    assert!(number(&host.ask(0, "OBJECT FREQ k")) > 6);
}

#[test]
fn going_through_the_same_data_over_and_over_is_refused_at_once() {
    let mut host = Host::default();
    let members = Vec::from_iter((0..4000).map(|number| number.to_string())).join(" ");
    host.ask(0, &format!("SET to v;SETBIT bits 80000000 1;SADD s {members}"));
    for (start, repeated) in [
        ("SINTERSTORE to", " s"),
        ("ZINTERSTORE to 10000", " s"),
        ("BITOP OR to", " bits"),
        ("SORT s STORE to", " GET *"),
    ] {
        let line = start.to_owned() + &repeated.repeat(10_000);
        let reply = host.exchange(0, request(&Vec::from_iter(line.split(' '))));
        assert!(text(&reply).contains("too often"), "{start}");
    }
    let long_field = format!("*->{}", "f".repeat(4 * MIB));
    assert!(text(&host.exchange(0, request(&["SORT", "s", "BY", &long_field]))).contains("often"));
    assert_eq!(host.ask(0, "GET to;SINTERSTORE to s s s"), "$1\r\nv\r\n:4000\r\n");
}

#[test]
fn a_weight_that_is_too_long_for_a_number_ends_a_sort() {
    let mut host = Host::default();
    host.exchange(0, request(&["SET", "wa", &format!("{:>9000}", 1)]));
    assert!(host.ask(0, "RPUSH k a a;SORT k BY w*").contains("can't be converted"));
}

#[test]
fn idle_time_counts_from_a_read_or_a_change_and_not_from_asking() {
    for (make, uses) in
        [("SET k v", ["GET k", "APPEND k v"]), ("SADD k a", ["SCARD k", "SADD k b"])]
    {
        let mut host = Host::default();
        host.ask(0, make);
        for line in uses {
            host.advance(3000);
            let reply = host.ask(0, "EXISTS k;OBJECT IDLETIME k;OBJECT IDLETIME k");
            assert_eq!(reply, ":1\r\n:3\r\n:3\r\n", "before {line}");
            host.ask(0, line);
            assert_eq!(host.ask(0, "OBJECT IDLETIME k"), ":0\r\n", "{line}");
        }
        assert_eq!(host.ask(0, "OBJECT IDLETIME none"), "$-1\r\n");
    }
}

#[test]
fn a_stored_result_with_no_room_for_its_long_key_leaves_its_target() {
    let target = "t".repeat(60_000);
    for store in ["SUNIONSTORE # s", "SORT s STORE #"] {
        let mut host = Host::default();
        host.exchange(0, request(&["SET", "ballast", &"x".repeat(3 * MIB)]));
        host.ask(0, &format!("SADD s 1;SET {target} v"));
        let (used, line) = (host.figure("used_memory"), store.replace('#', &target));
        // The limit rises, from where a quarter of it is kept free, until the result fits.
        let refusals = (used / 3 * 4..2 * used).step_by(500).position(|limit| {
            let reply = host.ask(0, &format!("CONFIG SET maxmemory {limit};{line}"));
            assert_eq!(host.ask(0, "DBSIZE"), ":3\r\n", "{store} under {limit}");
            !reply.contains("-OOM")
        });
        assert!(matches!(refusals, Some(1..)), "{store}: {refusals:?}");
    }
}
