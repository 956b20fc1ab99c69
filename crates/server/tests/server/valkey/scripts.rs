//! Scripts and functions.

use sealkv_resp::{Reply, split_inline};

use super::generator::Generator;
use super::{Pair, Valkey};
use crate::host::{replies, request, text};

#[test]
fn scripts_get_the_same_replies() {
    let Some(valkey) = Valkey::start() else { return };
    let (mut pair, mut differences) = (Pair::new(&valkey), Vec::new());
    let lines = include_str!("scripts.txt").lines().filter(|line| !line.starts_with('#'));
    let wire = |line: &str| match line.strip_prefix(':') {
        Some(inline) => request(&split_inline(inline.as_bytes()).unwrap()),
        None => request(&["EVAL", line, "0"]),
    };
    for version in ["2", "3"] {
        pair.ask(&["HELLO", version]);
        let mut lines = lines.clone();
        while let Some(line) = lines.next() {
            let mut requests = wire(line);
            if line == ":multi" {
                requests.extend(lines.by_ref().take_while(|&line| line != ":exec").flat_map(wire));
                requests.extend(wire(":exec"));
            }
            let [ours, theirs] = pair.exchange(&requests).map(|it| it.escape_ascii().to_string());
            if ours != theirs {
                let same = ours.bytes().zip(theirs.bytes()).take_while(|(a, b)| a == b).count();
                let [ours, theirs] = [&ours, &theirs].map(|it| &it[same.saturating_sub(40)..]);
                differences.push(format!("{line}\n  ours: {ours:.200}\ntheirs: {theirs:.200}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn commands_give_scripts_the_same_values() {
    let Some(valkey) = Valkey::start() else { return };
    let (mut pair, mut generator) = (Pair::new(&valkey), Generator::new(11));
    let script = "redis.setresp(KEYS[1]) local reply = redis.pcall(unpack(ARGV)) \
                  if type(reply) == 'table' and (reply.map or reply.set) then return 1 end return reply";
    for round in 0..3000 {
        if round % 500 == 0 {
            pair.ask(&["HELLO", if round % 1000 == 0 { "2" } else { "3" }]);
        }
        let start = ["EVAL", script, "1", if generator.rng.bool() { "2" } else { "3" }];
        pair.assert_same(&[[start.map(String::from).into(), generator.request()].concat()]);
    }
}

#[test]
fn each_side_restores_the_others_functions() {
    let Some(valkey) = Valkey::start() else { return };
    let mut pair = Pair::new(&valkey);
    let library = |name: &str, function: &str| {
        let padding = "-".repeat(200);
        format!(
            "#!lua name={name}\nredis.register_function('{function}', function() return 7 end) {padding}"
        )
    };
    pair.assert_same(&[
        ["FUNCTION", "LOAD", &library("a", "f")],
        ["FUNCTION", "LOAD", &library("b", "g")],
    ]);
    for dump in pair.ask(&["FUNCTION", "DUMP"]) {
        let Reply::Bulk(dump) = dump else { panic!("{dump:?}") };
        let restore =
            |policy: &str| request(&[b"FUNCTION", &b"RESTORE"[..], &dump, policy.as_bytes()]);
        let wire = [
            b"FUNCTION DELETE a\r\n".into(),
            restore("APPEND"),
            b"FCALL f 0\r\n".into(),
            restore("REPLACE"),
            b"FCALL f 0\r\nFUNCTION DELETE a\r\n".into(),
            request(&["FUNCTION", "LOAD", &library("c", "f")]),
            restore("REPLACE"),
            restore("FLUSH"),
            b"FUNCTION STATS\r\nFUNCTION LIST WITHCODE LIBRARYNAME a\r\n".into(),
        ];
        let [ours, theirs] = pair.exchange(&wire.concat());
        assert_eq!(text(&ours), text(&theirs));
        assert_eq!(replies(&ours)[4], Reply::Integer(7));
    }
}
