//! Random requests on hashes, lists, sets and sorted sets, small and large.

use fastrand::Rng;
use sealkv_resp::Reply;

use super::{Pair, Valkey};
use crate::host::{replies, request};

/// A word in capitals is drawn by [`fill`], and one that ends in `+` many times. Requests that are
/// joined by `;` are never damaged, so that none of them waits.
#[rustfmt::skip]
const TEMPLATES: &[&str] = &[
    "hset H NAME,VALUE+", "hset H NAME,VALUE+", "hmset H NAME,VALUE+", "hsetnx H NAME VALUE", "hget H NAME",
    "hmget H NAME+", "hgetall H", "hkeys H", "hvals H", "hdel H NAME+", "hlen H", "hexists H NAME",
    "hstrlen H NAME", "hincrby H NAME INT", "hincrbyfloat H NAME SCORE", "hrandfield H 9999 withvalues",
    "hrandfield H 0", "hscan H 0 count 9999 match *1*", "hscan H 0 novalues count 9999",
    "lpush L VALUE+", "rpush L VALUE+", "lpushx L VALUE+", "rpushx L NAME+", "lpop L", "rpop L", "lpop L INT",
    "rpop L INT", "lmpop 2 L L END", "lmpop INT L END count INT", "lmpop 1 L END count INT", "lmove L L END END",
    "rpoplpush L L", "llen L", "lindex L INT", "lrange L INT INT", "lrange L 0 -1", "lpos L VALUE",
    "lpos L VALUE rank INT count INT", "lpos L VALUE count 0 maxlen INT", "lset L SCORE VALUE",
    "linsert L before VALUE VALUE", "linsert L after VALUE VALUE", "lrem L INT VALUE", "ltrim L INT INT",
    "rpush l0 a;blpop none l0 0", "rpush l0 a;brpop l0 l1 1.5", "rpush l1 a;blmpop 0 2 none l1 END count 2",
    "rpush l0 a;blmove l0 L END END 0", "rpush l0 a;brpoplpush l0 L 0", "ping;blpop L -1", "ping;blmove L L END END x",
    "sadd S NAME+", "sadd S NAME+", "sadd S INT+", "srem S NAME+", "scard S", "sismember S NAME", "smismember S NAME+",
    "smembers S", "smove S S NAME", "spop S 0", "ping;spop S 9999", "srandmember S 9999", "sscan S 0 count 9999",
    "sunion S+", "sinter S S", "sdiff S+", "sdiff S none none none none none none none none S", "sunionstore K S S",
    "sinterstore K S S", "sdiffstore K S S", "sintercard 2 S S limit INT", "sintercard INT S S",
    "zadd Z SCORE,NAME+", "zadd Z INT,NAME+", "zadd Z INT,NAME+", "zadd Z FLAG FLAG SCORE NAME", "zadd Z FLAG ch INT,NAME+",
    "zincrby Z SCORE NAME", "zrem Z NAME+", "zcard Z", "zscore Z NAME", "zmscore Z NAME+", "zrank Z NAME",
    "zrevrank Z NAME withscore", "zcount Z BOUND BOUND", "zrange Z INT INT", "zrange Z 0 -1 withscores",
    "zrange Z INT INT rev limit INT -1", "zrange Z BOUND BOUND byscore limit OFFSET INT", "zrevrange Z INT INT withscores",
    "zrange Z BOUND BOUND byscore rev withscores", "zrangebyscore Z BOUND BOUND withscores",
    "zrevrangebyscore Z BOUND BOUND limit OFFSET INT", "zrangestore K Z INT INT", "zrangestore K Z BOUND BOUND byscore rev",
    "zremrangebyrank Z INT INT", "zremrangebyscore Z BOUND BOUND", "zpopmin Z", "zpopmax Z INT", "zmpop 2 Z Z min",
    "zmpop 1 Z max count INT", "zadd z0 1 a;bzpopmin none z0 0", "zadd z0 1 a;bzpopmax z0 0",
    "zadd z1 1 a;bzmpop 0 1 z1 min count 3", "zrandmember Z 9999 withscores", "zscan Z 0 count 9999",
    "zunion 2 Z S withscores", "zunion 2 Z Z weights SCORE SCORE aggregate HOW withscores", "zunion INT Z Z",
    "zinter 2 Z Z weights SCORE SCORE aggregate HOW withscores", "zdiff 2 Z S withscores", "zunionstore K 2 Z Z",
    "zinterstore K 2 Z S aggregate HOW", "zdiffstore K 2 Z Z", "zintercard 2 Z Z limit INT",
    "ping;zadd flat 0,NAME+", "zlexcount flat LEX LEX", "zrangebylex flat LEX LEX", "zremrangebylex flat LEX LEX",
    "zrevrangebylex flat LEX LEX limit OFFSET INT", "zrange flat LEX LEX bylex rev",
    "type K", "del K", "set K 1", "get K", "mget K K", "append K 1", "incr K", "getset K 1", "setrange K 0 1",
    "incrbyfloat K 1", "getdel K", "rename K K", "renamenx K K", "copy K K", "copy K K replace", "move K 1",
    "ping;expireat K 99999999999", "expiretime K", "scan 0 count 9999 type zset", "del K", "del K",
];

const UNORDERED: &str = "hgetall hkeys hvals hrandfield hscan smembers spop srandmember sscan sunion \
    sinter sdiff zrandmember zscan scan";

pub(super) fn pick(rng: &mut Rng, choices: &str) -> String {
    rng.choice(choices.split(' ').collect::<Vec<_>>()).unwrap().to_owned()
}

fn fill(rng: &mut Rng, word: &str, names: u32) -> String {
    match (word, rng.u8(..24)) {
        ("K", _) | ("H" | "L" | "S" | "Z", 0) => pick(rng, "h0 h1 l0 l1 s0 s1 z0 z1 other"),
        ("H" | "L" | "S" | "Z", _) => format!("{}{}", word.to_lowercase(), rng.u8(..2)),
        ("NAME" | "VALUE", 0) if names > 20 => {
            "long".repeat(rng.usize(0..4) * 300) + &pick(rng, "a b")
        }
        ("NAME" | "VALUE", 1..12) => format!("n{}", rng.u32(..names)),
        ("NAME" | "VALUE", _) => rng.u32(..names).to_string(),
        ("INT", 0) => pick(rng, "9223372036854775807 -9223372036854775808 1000 -1000 x 1.5"),
        ("SCORE", 0..6) => pick(rng, "inf -inf +inf nan 1e400 0.1 2.5e-9 x 0"),
        ("INT" | "SCORE", _) => rng.i32(-4..9).to_string(),
        ("BOUND", _) => pick(rng, "( ") + &fill(rng, "SCORE", names),
        ("LEX", 0..6) => pick(rng, "- + - + x [ ("),
        ("LEX", _) => pick(rng, "( [") + &fill(rng, "NAME", names),
        ("OFFSET", _) => rng.u8(..6).to_string(),
        ("END", _) => pick(rng, "left RIGHT"),
        ("FLAG", _) => pick(rng, "nx xx gt lt ch incr"),
        ("HOW", _) => pick(rng, "sum min max"),
        _ => word.to_owned(),
    }
}

fn requests(rng: &mut Rng, names: u32) -> Vec<Vec<String>> {
    let template = *rng.choice(TEMPLATES).unwrap();
    let expand = |line: &str| {
        let mut words = Vec::new();
        for word in line.split(' ') {
            let most = if rng.u8(..4) == 0 && word != "S+" { names / 2 } else { 3 };
            let times = if word.ends_with('+') { rng.u32(1..=most) } else { 1 };
            for word in (0..times).flat_map(|_| word.trim_end_matches('+').split(',')) {
                // One bad number would have nearly every long request refused.
                let is_plain = word == "INT" && times > 3;
                words.push(if is_plain {
                    rng.i32(-9..300).to_string()
                } else {
                    fill(rng, word, names)
                });
            }
        }
        // Cut short, these would answer at random.
        if !template.contains(';') && !template.contains("9999") && !template.ends_with(" 0") {
            match rng.u8(..30) {
                0 => words.truncate(rng.usize(1..=words.len())),
                1 => words.push(pick(rng, "x 1 withscores limit count")),
                _ => {}
            }
        }
        words
    };
    template.split(';').map(expand).collect()
}

fn unordered(reply: Reply) -> Reply {
    let sort = |elements: Vec<Reply>| {
        let mut elements: Vec<_> = elements.into_iter().map(unordered).collect();
        elements.sort();
        elements
    };
    match reply {
        Reply::Array(elements) => Reply::Array(sort(elements)),
        Reply::Set(elements) => Reply::Set(sort(elements)),
        Reply::Map(mut pairs) => {
            pairs.sort();
            Reply::Map(pairs)
        }
        other => other,
    }
}

#[test]
fn random_requests_get_the_same_replies_and_notifications() {
    let Some(valkey) = Valkey::start() else { return };
    let mut differences = std::collections::BTreeMap::new();
    for (seed, names) in [8, 8, 20, 60, 300, 1500].into_iter().enumerate() {
        let (mut pair, mut rng) = (Pair::new(&valkey), Rng::with_seed(seed as u64));
        pair.ask(&["HELLO", ["2", "3"][seed % 2]]);
        if seed % 2 == 1 {
            let announce = ["CONFIG", "SET", "notify-keyspace-events", "EAn"];
            pair.assert_same(&[&announce[..], &["PSUBSCRIBE", "__key*"]]);
        }
        for words in (0..5000).flat_map(|_| requests(&mut rng, names)) {
            let wires = pair.exchange(&request(&words));
            let [ours, theirs] = wires
                .each_ref()
                .map(|wire| Vec::from_iter(replies(wire).into_iter().map(unordered)));
            let may_differ = UNORDERED.split(' ').any(|name| name == words[0]);
            if wires[0] != wires[1] && !(may_differ && ours == theirs) {
                let [ours, theirs] = wires.map(|wire| wire.escape_ascii().to_string());
                let text = format!(
                    "{:.200}\n  ours: {ours:.200}\ntheirs: {theirs:.200}\n",
                    words.join(" ")
                );
                differences.entry(words[0].clone()).or_insert(text);
                pair.ask(&["FLUSHALL"]);
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.into_values().collect::<String>());
}

#[test]
fn small_hashes_and_sets_keep_valkeys_order() {
    let Some(valkey) = Valkey::start() else { return };
    Pair::new(&valkey).assert_same(&[
        &["HSET", "h", "z", "1", "a", "2", "m", "3", "z", "4"][..],
        &["HGETALL", "h"],
        &["SADD", "s", "10", "-3", "7"],
        &["SMEMBERS", "s"],
        &["SADD", "s", "b", "1", "a"],
        &["SSCAN", "s", "0", "COUNT", "1"],
    ]);
}

#[test]
fn scores_are_read_and_printed_alike() {
    let Some(valkey) = Valkey::start() else { return };
    let (mut pair, mut rng) = (Pair::new(&valkey), Rng::with_seed(5));
    for _ in 0..20_000 {
        let score = match rng.u8(..4) {
            0 => format!("{:e}", f64::from_bits(rng.u64(..))),
            1 => format!("{:e}", f64::from_bits(rng.u64(1..2047) << 52)),
            2 => format!("{}", rng.f64() * 2e9),
            _ => format!("{}e{}", rng.i64(..) >> rng.u32(..64), rng.i32(-25..25)),
        };
        pair.assert_same(&[&["ZADD", "z", &score, "m"][..], &["ZSCORE", "z", "m"]]);
    }
}
