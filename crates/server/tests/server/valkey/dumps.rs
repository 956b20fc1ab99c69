//! Payloads move between sealkv and Valkey, and no damaged one does harm.

use sealkv_resp::Reply;

use super::{Pair, Valkey, sorted};
use crate::host::{Host, replies, request};

/// Keys of every type, small and large, with strings at the edges of each encoding.
fn samples() -> Vec<Vec<String>> {
    let mut edges: Vec<_> = [0, 63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379, 16_384]
        .map(|len| "e".repeat(len))
        .into();
    let numbers = [7, 12, 13, 15, 23, 31, 62]
        .into_iter()
        .flat_map(|bits| [-1, 0].map(|off| (1_i64 << bits) + off));
    edges.extend(
        numbers
            .flat_map(|it| [it, -it - 1])
            .map(|it| it.to_string())
            .chain(["007".into(), "-0".into()]),
    );
    let mut lines = vec![
        "XADD empty MAXLEN 0 7-7 a b".to_owned(),
        "ZADD scores inf a -inf b 1e-300 c 0.1 d".into(),
    ];
    for (at, edge) in edges.iter().enumerate() {
        let size = if edge.len() > 64 { "large" } else { "small" };
        lines.extend([
            format!("SET string{at} {edge}"),
            format!("RPUSH list{size} {edge}"),
            format!("SADD set{size} {edge}"),
            format!("HSET hash{size} {edge} {edge}"),
            format!("ZADD zset{size} {at}.5 {edge}"),
        ]);
    }
    for at in 1..400_usize {
        let (edge, field) = (&edges[at % edges.len()], at / 7 % 2);
        lines.extend([
            format!("XADD stream {}-{} f{field} {edge} g {at}", at * at * 99_999, 500 - at),
            format!("SADD integers {}", at * 77),
        ]);
    }
    lines.extend(
        [
            "XGROUP CREATE stream one 0",
            "XGROUP CREATE stream two $",
            "XGROUP CREATECONSUMER stream two idle",
            "XREADGROUP GROUP one ann COUNT 3 STREAMS stream >",
            "XREADGROUP GROUP one bob COUNT 2 STREAMS stream >",
            "XDEL stream 399996-498",
        ]
        .map(String::from),
    );
    lines.iter().map(|line| line.split(' ').map(String::from).collect()).collect()
}

/// Whole values, and what a stream knows of its groups.
fn assert_alike(pair: &mut Pair, key: &str) {
    for reader in [
        "GET K",
        "LRANGE K 0 -1",
        "ZRANGE K 0 -1 WITHSCORES",
        "XRANGE K - +",
        "XINFO GROUPS K",
        "XPENDING K one",
    ] {
        pair.assert_same(&[reader
            .replace(" K", &format!(" {key}"))
            .split(' ')
            .collect::<Vec<_>>()]);
    }
    for reader in ["SMEMBERS", "HGETALL"] {
        let [ours, theirs] = pair.ask(&[reader, key]).map(sorted);
        assert_eq!(ours, theirs, "{reader} {key}");
    }
}

#[test]
fn each_side_restores_the_dumps_of_the_other() {
    let Some(valkey) = Valkey::start() else { return };
    let mut pair = Pair::new(&valkey);
    samples().chunks(50).for_each(|part| pair.assert_same(part));
    let [Reply::Array(keys), _] = pair.ask(&["KEYS", "*"]) else { panic!("no keys") };
    assert!(keys.len() > 50);
    for key in keys {
        let Reply::Bulk(key) = key else { panic!("no key") };
        let key = String::from_utf8(key).unwrap();
        for dump in pair.ask(&["DUMP", &key]) {
            let Reply::Bulk(dump) = dump else { panic!("{dump:?}") };
            let [ours, theirs] =
                pair.exchange(&request(&[&b"RESTORE"[..], b"copy", b"0", &dump, b"REPLACE"]));
            assert!(ours.starts_with(b"+OK") && ours == theirs, "{key}: {}", theirs.escape_ascii());
            assert_alike(&mut pair, "copy");
            let [original, copy] = [&key, "copy"].map(|key| pair.ask(&["DUMP", key]));
            // Valkey's own dump of a stream has the times at which it ran the commands.
            assert!(
                key == "stream"
                    || original[0] == copy[0]
                    || key.starts_with("set")
                    || key.starts_with("hash"),
                "{key}"
            );
        }
    }
}

#[test]
fn options_and_errors_are_the_same() {
    let Some(valkey) = Valkey::start() else { return };
    let mut pair = Pair::new(&valkey);
    pair.assert_same(&[["SET", "a", "10"], ["RPUSH", "b", "x"]]);
    let [Reply::Bulk(good), _] = pair.ask(&["DUMP", "a"]) else { panic!("no dump") };
    let sealed = |body: &[u8]| [body, &sealkv_rdb::payload::trailer(body)].concat();
    let payloads = [
        good.clone(),
        good[1..].to_vec(),
        vec![],
        sealed(b"\x01\x00"),
        sealed(b"\x01\x02\x01x"),
        sealed(b"\x63"),
    ];
    for payload in &payloads {
        for key in ["b", "new"] {
            for rest in [
                "0",
                "-1",
                "x",
                "1 ABSTTL REPLACE",
                "99999999 replace",
                "0 IDLETIME -1",
                "0 IDLETIME 5 FREQ 1",
                "0 FREQ 256",
                "0 FREQ",
                "0 FREQ 3 REPLACE",
            ] {
                let mut words: Vec<&[u8]> = ["RESTORE", key]
                    .into_iter()
                    .chain(rest.split(' '))
                    .map(str::as_bytes)
                    .collect();
                words.insert(3, payload);
                pair.assert_same(&[
                    words,
                    vec![b"TYPE", key.as_bytes()],
                    vec![b"TTL", key.as_bytes()],
                    vec![b"DEL", b"b", b"new"],
                    vec![b"RPUSH", b"b", b"x"],
                ]);
            }
        }
    }
}

#[test]
fn a_damaged_payload_is_refused_or_gives_a_sound_value() {
    let Some(valkey) = Valkey::start() else { return };
    let (mut pair, mut host, mut rng) =
        (Pair::new(&valkey), Host::default(), fastrand::Rng::with_seed(5));
    let short = samples().into_iter().filter(|words| words.iter().all(|word| word.len() < 64));
    let (groups, others): (Vec<_>, Vec<_>) =
        short.partition(|words| words[0].starts_with('X') && words[0] != "XADD");
    pair.assert_same(&[&others[..230], &groups].concat());
    let (mut taken, mut refused) = (0, 0);
    for key in
        ["stream", "empty", "scores", "integers", "listsmall", "setsmall", "hashsmall", "zsetsmall"]
    {
        for dump in pair.ask(&["DUMP", key]) {
            let Reply::Bulk(dump) = dump else { panic!("{key}: {dump:?}") };
            for _ in 0..250 {
                let mut body = dump[..dump.len() - 10].to_vec();
                let at = rng.usize(..body.len());
                body[at] = [body[at] ^ 1 << rng.u8(..8), 0, 0xff][rng.usize(..3)];
                body.extend(sealkv_rdb::payload::trailer(&body));
                let wire = [
                    request(&["SET", "k", "kept"]),
                    request(&[&b"RESTORE"[..], b"k", b"0", &body, b"REPLACE"]),
                    request(&["DUMP", "k"]),
                ];
                let [_, outcome, Reply::Bulk(again)] =
                    &replies(&host.exchange(0, wire.concat()))[..]
                else {
                    panic!("no dump")
                };
                if let Reply::Error(_) = outcome {
                    assert!(again.starts_with(b"\0\x04kept"));
                    refused += 1;
                } else {
                    assert_eq!(
                        host.exchange(
                            0,
                            request(&[&b"RESTORE"[..], b"k", b"0", again, b"REPLACE"])
                        ),
                        b"+OK\r\n"
                    );
                    taken += 1;
                }
            }
        }
    }
    assert!(taken > 500 && refused > 500, "{taken} and {refused}");
}

/// A stream without entries, whose nodes are compressed and name `fields` fields each.
fn hollow_stream(nodes: u64, fields: usize) -> Vec<u8> {
    let counts = [&b"\0\x01\0\x01\xf3"[..], &(fields as u32 + 1).to_le_bytes(), b"\x05\0\x01"];
    let len = 6 + counts.concat().len() + 2 * fields + 3;
    let head = [&(len as u32).to_le_bytes()[..], b"\xff\xff", &counts.concat()].concat();
    // Each copy repeats the last name 132 times.
    let copies = b"\xe0\xff\x01".repeat(fields / 132);
    let packed = [&[head.len() as u8 - 1][..], &head, &copies, b"\x02\0\x01\xff"].concat();
    let mut out = sealkv_rdb::Writer(vec![15]);
    out.length(nodes);
    for _ in 0..nodes {
        out.string(&[0; 16]);
        out.0.push(0xc3);
        [packed.len(), len].into_iter().for_each(|len| out.length(len as u64));
        out.0.extend(&packed);
    }
    out.0.extend([0; 4]);
    out.0.extend(sealkv_rdb::payload::trailer(&out.0));
    out.0
}

#[test]
fn what_a_payload_expands_to_counts_even_if_nothing_comes_of_it() {
    let mut host = Host::default();
    let mut restore = |nodes| {
        let payload = hollow_stream(nodes, 132_000);
        host.exchange(0, request(&[&b"RESTORE"[..], b"k", b"0", &payload, b"REPLACE"]))
    };
    assert_eq!(restore(2), b"+OK\r\n");
    assert!(restore(300).starts_with(b"-ERR the payload expands beyond the limit"));
}
