//! Random requests on streams and their groups.

use fastrand::Rng;
use sealkv_resp::Reply;

use super::collections::pick;
use super::{Pair, Valkey};
use crate::host::{replies, request, text};

/// A word in capitals is drawn by [`fill`]. An entry is idle either for no time or for days.
#[rustfmt::skip]
const TEMPLATES: &[&str] = &[
    "xadd X NEW f VALUE", "xadd X NEW f VALUE", "xadd X NEW f VALUE g VALUE", "xadd X nomkstream NEW f v",
    "xadd X maxlen SIGN LEN NEW f v", "xadd X minid ID limit INT NEW f v", "xadd X ID f v", "xlen X",
    "xrange X BOUND BOUND", "xrange X - + count INT", "xrevrange X BOUND BOUND count INT", "xdel X ID ID",
    "xtrim X maxlen SIGN LEN", "xtrim X minid = ID", "xtrim X maxlen ~ LEN limit LEN", "xtrim X maxlen LEN minid ID",
    "xtrim X limit INT", "xsetid X ID", "xsetid X NEW entriesadded LEN maxdeletedid ID", "xread streams X FROM",
    "xread count INT streams X X FROM FROM", "xread noack streams X 0", "xread block -1 streams X 0",
    "xgroup create X G FROM", "xgroup create X G FROM mkstream", "xgroup create X G 0 entriesread INT mkstream",
    "xgroup setid X G FROM", "xgroup setid X G BOUND entriesread INT", "xgroup destroy X G",
    "xgroup createconsumer X G C", "xgroup delconsumer X G C", "xreadgroup group G C count INT streams X >",
    "xreadgroup group G C count 2 streams X >", "xreadgroup count 1 noack group G C streams X >",
    "xreadgroup group G C streams X X > FROM", "xreadgroup group G C count INT streams X FROM",
    "xreadgroup count 1 count 1 streams X >", "xack X G ID ID ID", "xpending X G", "xpending X G BOUND BOUND LEN",
    "xpending X G idle IDLE - + LEN C", "xclaim X G C IDLE ID ID ID", "xclaim X G C IDLE ID ID force idle 999000000",
    "xclaim X G C 0 ID ID justid retrycount INT time 1000 force", "xclaim X G C 0 ID lastid ID",
    "xautoclaim X G C IDLE BOUND", "xautoclaim X G C IDLE - count INT justid", "xinfo stream X",
    "xinfo stream X full", "xinfo stream X full count INT", "xinfo groups X", "xinfo groups X", "xinfo consumers X G",
    "command getkeys xread count 1 streams X X 0 0", "OTHER",
];

const OTHERS: &[&str] =
    &["type X", "del X", "rename X X", "copy X X replace", "set other 1", "llen X", "get X"];

/// `top` is about the highest id so far.
fn fill(rng: &mut Rng, word: &str, top: &mut u64, reach: u64) -> String {
    match (word, rng.u8(..24)) {
        ("X", 0) => "other".into(),
        ("X", _) => pick(rng, "x0 x0 x0 x1"),
        ("G" | "C" | "VALUE", 0) => "long".repeat(rng.usize(..2) * 25 * reach.min(8) as usize / 8),
        ("G", _) => pick(rng, "g0 g0 g1"),
        ("C", _) => pick(rng, "c0 c1 streams"),
        ("VALUE", _) => rng.u8(..).to_string(),
        ("NEW", _) => {
            *top += u64::from(rng.bool());
            format!("{top}{}", pick(rng, "-* -* -* -1 "))
        }
        ("ID", 0) => pick(rng, "0 0-0 0-* - + x 1-x 1- -1 1-2-3 +1 01-01 18446744073709551616"),
        ("ID", _) => format!("{}{}", top.saturating_sub(rng.u64(..reach)), pick(rng, "-0 -1 ")),
        ("BOUND", 0..12) => {
            pick(rng, "- + - + (- ( (0-0 (18446744073709551615-18446744073709551615")
        }
        ("BOUND", _) => pick(rng, "( ") + &fill(rng, "ID", top, reach),
        ("FROM", 0..12) => pick(rng, "0 0 0 $ >"),
        ("FROM", _) => fill(rng, "ID", top, reach).replace('+', "0"),
        ("INT" | "LEN" | "IDLE", 0) => pick(rng, "9223372036854775807 -9223372036854775808 x -1"),
        ("INT", _) => rng.i32(-2..6).to_string(),
        ("LEN", _) => rng.u64(reach / 8..2 * reach).to_string(),
        ("IDLE", _) => pick(rng, "0 0 900000000"),
        ("SIGN", _) => pick(rng, "= ~"),
        _ => word.to_owned(),
    }
}

/// Blanks what depends on the clock, and the sizes of Valkey's tree.
fn timeless(reply: &mut Reply) {
    let varies = |name: &Reply| {
        let names =
            ["idle", "inactive", "seen-time", "active-time", "radix-tree-keys", "radix-tree-nodes"];
        matches!(name, Reply::Bulk(name) if names.contains(&&*text(name)))
    };
    let blank = |reply: &mut Reply| {
        if let Reply::Integer(number @ 0..) = reply {
            *number = 0;
        }
    };
    match reply {
        Reply::Array(elements) => {
            if let [Reply::Bulk(_), .., time, Reply::Integer(_)] = &mut elements[..] {
                blank(time);
            }
            for index in 1..elements.len() {
                if varies(&elements[index - 1]) {
                    blank(&mut elements[index]);
                }
            }
            elements.iter_mut().for_each(timeless);
        }
        Reply::Map(pairs) => pairs
            .iter_mut()
            .for_each(|(name, value)| if varies(name) { blank(value) } else { timeless(value) }),
        _ => {}
    }
}

#[test]
fn random_requests_get_the_same_replies_and_notifications() {
    let Some(valkey) = Valkey::start() else { return };
    let mut differences = std::collections::BTreeMap::new();
    for (seed, reach) in [4, 4, 12, 12, 300].into_iter().enumerate() {
        let (mut pair, mut rng, mut top) = (Pair::new(&valkey), Rng::with_seed(seed as u64), 0);
        pair.ask(&["HELLO", ["2", "3"][seed % 2]]);
        if seed % 2 == 1 {
            let announce = ["CONFIG", "SET", "notify-keyspace-events", "EAn"];
            pair.assert_same(&[&announce[..], &["PSUBSCRIBE", "__key*"]]);
        }
        for round in 0..6000 {
            let template = match *rng.choice(TEMPLATES).unwrap() {
                _ if reach > 100 && round % 1000 < 600 => "xadd x0 NEW f v",
                "OTHER" => rng.choice(OTHERS).unwrap(),
                template => template,
            };
            let mut words: Vec<_> =
                template.split(' ').map(|word| fill(&mut rng, word, &mut top, reach)).collect();
            match rng.u8(..40) {
                0 if words[0] != "command" => words.truncate(rng.usize(1..=words.len())),
                1 if words[0] != "command" => words.push(pick(&mut rng, "x 1 count")),
                _ => {}
            }
            let wires = pair.exchange(&request(&words));
            let mut both = wires.each_ref().map(|wire| replies(wire));
            let has_times = matches!(&*words[0], "xinfo" | "xpending");
            both.iter_mut().flatten().for_each(timeless);
            if wires[0] != wires[1] && !(has_times && both[0] == both[1]) {
                let [ours, theirs] = wires.map(|wire| text(&wire).replace("\r\n", " "));
                let text = format!(
                    "{:.200}\n  ours: {ours:.500}\ntheirs: {theirs:.500}\n",
                    words.join(" ")
                );
                differences.entry(template).or_insert(text);
                pair.ask(&["FLUSHALL"]);
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.into_values().collect::<String>());
}
