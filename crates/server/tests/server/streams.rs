//! What a comparison with Valkey cannot show of streams: waiting, the clock and limits.

use sealkv_server::Settings;
use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Config, MemoryLimit};

use crate::host::{Host, MIB, request, server_on, two_workers};

/// A reply without its framing.
fn words(reply: &str) -> String {
    reply.lines().filter(|line| !line.starts_with(['*', '$'])).collect::<Vec<_>>().join(" ")
}

#[test]
fn ids_follow_the_clock_and_never_fall() {
    let mut host = Host::default();
    assert_eq!(words(&host.ask(0, "XADD s * f v;XADD s * f v")), "1800000000000-0 1800000000000-1");
    host.advance(5);
    assert_eq!(words(&host.ask(0, "XADD s * f v")), "1800000000005-0");
    host.ask(0, "XSETID s 1900000000000-18446744073709551615");
    assert_eq!(words(&host.ask(0, "XADD s * f v")), "1900000000001-0");
    host.ask(0, "XSETID s 18446744073709551615-18446744073709551615");
    assert!(host.ask(0, "XADD s * f v").contains("exhausted"));
}

#[test]
fn every_reader_gets_what_was_added_after_it_began_to_wait() {
    let [mut here, mut there] = two_workers();
    let second = there.connect();
    here.ask(0, "XADD s 1 f old");
    let early = there.ask(0, "XREAD BLOCK 0 STREAMS none s $ $")
        + &there.ask(second, "XREAD BLOCK 0 STREAMS s 2");
    here.ask(0, "XDEL s 1;DEL s;XADD s 2 f new");
    assert_eq!(early + &words(&there.read(0)) + &there.read(second), "s 2-0 f new");
    there.ask(0, "XREAD BLOCK 0 STREAMS s $");
    here.ask(0, "XADD s 3 f v");
    assert_eq!([0, second].map(|client| words(&there.read(client))), ["s 3-0 f v"; 2]);
    assert_eq!(there.ask(0, "XREAD BLOCK 50 STREAMS s $"), "");
    there.advance(100);
    assert_eq!(there.read(0), "*-1\r\n");
    assert!(here.ask(0, "MULTI;XREAD BLOCK 0 STREAMS s $;EXEC").ends_with("*1\r\n*-1\r\n"));
}

#[test]
fn an_entry_goes_to_the_consumer_that_has_waited_longest() {
    let [mut here, mut there] = two_workers();
    let second = there.connect();
    here.ask(0, "XGROUP CREATE s g $ MKSTREAM");
    there.ask(0, "XREADGROUP GROUP g a BLOCK 0 STREAMS s >");
    there.ask(second, "XREADGROUP GROUP g b BLOCK 0 STREAMS s >");
    assert_eq!(words(&here.ask(0, "XADD s 1 f v;XPENDING s g")), "1-0 :1 1-0 1-0 a 1");
    assert_eq!(words(&there.read(0)) + &there.read(second), "s 1-0 f v");
    here.ask(0, "XACK s g 1;XADD s 2 f w");
    assert_eq!(words(&there.read(second)), "s 2-0 f w");
}

#[test]
fn a_waiting_consumer_learns_that_its_group_is_gone() {
    let ends = ["DEL s", "XGROUP DESTROY s g", "RENAME s t", "FLUSHDB", "FLUSHALL", "SET s v"];
    for end in ends {
        let [mut here, mut there] = two_workers();
        here.ask(0, "XGROUP CREATE s g $ MKSTREAM;XGROUP CREATE other g $ MKSTREAM");
        there.ask(0, "XREADGROUP GROUP g a BLOCK 0 STREAMS other s > >");
        here.ask(0, end);
        let code = if end == "SET s v" { "-WRONGTYPE" } else { "-NOGROUP" };
        assert!(there.read(0).starts_with(code), "{end}");
    }
}

#[test]
fn idle_times_decide_what_is_claimed() {
    let mut host = Host::default();
    host.ask(
        0,
        "XADD s 1 f v;XADD s 2 f v;XGROUP CREATE s g 0;XREADGROUP GROUP g a COUNT 1 STREAMS s >",
    );
    host.advance(300);
    host.ask(0, "XREADGROUP GROUP g a STREAMS s >");
    host.advance(200);
    assert_eq!(words(&host.ask(0, "XPENDING s g - + 9")), "1-0 a :500 :1 2-0 a :200 :1");
    assert_eq!(words(&host.ask(0, "XAUTOCLAIM s g b 201 0;XCLAIM s g c 201 1 2")), "0-0 1-0 f v");
    host.advance(100);
    assert_eq!(
        words(&host.ask(0, "XREADGROUP GROUP g a STREAMS s >;XINFO CONSUMERS s g")),
        "name a pending :1 idle :0 inactive :300 name b pending :1 idle :100 inactive :100 \
         name c pending :0 idle :100 inactive :-1"
    );
}

#[test]
fn long_names_and_values_come_back_whole() {
    let mut host = Host::default();
    let [group, consumer, value] = ["g", "c", "v"].map(|letter| letter.repeat(20_000));
    host.exchange(0, request(&["XADD", "s", "1", "f", &value]));
    host.ask(0, &format!("XGROUP CREATE s {group} 0"));
    let read = host.ask(0, &format!("XREADGROUP GROUP {group} {consumer} STREAMS s >"));
    assert_eq!(words(&read), format!("s 1-0 f {value}"));
    let full = host.ask(0, "XINFO STREAM s FULL");
    assert_eq!([group, consumer, value].map(|text| full.matches(&text).count()), [1, 2, 1]);
}

#[test]
fn a_reply_that_the_budget_cannot_hold_delivers_nothing() {
    let mut host = Host::with_budget(16 * MIB);
    host.ask(0, "XADD a 1 f v;XGROUP CREATE a g 0;XGROUP CREATE b g 0 MKSTREAM");
    for _ in 0..20 {
        host.exchange(0, request(&["XADD", "b", "*", "f", &"v".repeat(MIB)]));
    }
    assert!(host.ask(0, "XREADGROUP GROUP g c NOACK STREAMS a b > >").contains("buffer budget"));
    assert_eq!(words(&host.ask(0, "XREADGROUP GROUP g c STREAMS a >")), "a 1-0 f v");
}

#[test]
fn at_the_memory_limit_a_stream_can_be_drained() {
    let limit = MemoryLimit { max_bytes: Some(4 * MIB as u64), ..MemoryLimit::default() };
    let config = Config { limit, ..Config::default() };
    let mut host = Host::new(server_on(&config, &mut HeapSource, Settings::default()).worker());
    host.ask(0, "XGROUP CREATE s g 0 MKSTREAM;XGROUP CREATECONSUMER s g c");
    let add = format!("XADD s 1-* f {}", "x".repeat(500));
    let added = (0..20_000).take_while(|_| host.ask(0, &add).starts_with('$')).count();
    assert!(host.ask(0, "XREADGROUP GROUP g c STREAMS s >").starts_with("-OOM"));
    assert!(
        words(&host.ask(0, "XREADGROUP GROUP g c COUNT 1 NOACK STREAMS s >")).starts_with("s 1-0")
    );
    assert_eq!(host.ask(0, "XTRIM s MAXLEN 0"), format!(":{added}\r\n"));
    assert!(host.ask(0, &add).starts_with('$'));
}
