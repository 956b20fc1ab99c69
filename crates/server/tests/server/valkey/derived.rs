//! What is worked out from values: counts of sketches, places, sorting, subsequences and encodings.

use std::collections::BTreeMap;

use fastrand::Rng;
use sealkv_resp::Reply;

use super::collections::pick;
use super::{Pair, Valkey};
use crate::host::{replies, request, text};

/// Runs random requests, whose words in capitals are drawn by `fill`, and compares what comes back.
fn compare(templates: &[&str], rounds: usize, fill: impl Fn(&mut Rng, &str, u64) -> String) {
    let Some(valkey) = Valkey::start() else { return };
    let mut differences = BTreeMap::new();
    for seed in 0..4 {
        let (mut pair, mut rng) = (Pair::new(&valkey), Rng::with_seed(seed));
        pair.ask(&["HELLO", ["2", "3"][seed as usize % 2]]);
        if seed % 2 == 1 {
            let announce = ["CONFIG", "SET", "notify-keyspace-events", "EAn"];
            pair.assert_same(&[&announce[..], &["PSUBSCRIBE", "__key*"]]);
        }
        for _ in 0..rounds {
            let template = *rng.choice(templates).unwrap();
            let line: Vec<_> = template.split(' ').map(|word| fill(&mut rng, word, seed)).collect();
            let line = line.join(" ");
            let mut words: Vec<_> = line.split(' ').collect();
            match rng.u8(..40) {
                _ if words[0] == "command" => {}
                0 => words.truncate(rng.usize(1..=words.len())),
                1 => words.push(rng.choice(["x", "1", "count"]).unwrap()),
                _ => {}
            }
            // Valkey's error also names a shape that is newer than Redis 7.2.
            let [ours, theirs] = pair.exchange(&request(&words)).map(|wire| {
                text(&wire).replace(", BYBOX and BYPOLYGON", " and BYBOX").replace("\r\n", " ")
            });
            if ours != theirs {
                let text = format!(
                    "{:.200}\n  ours: {ours:.300}\ntheirs: {theirs:.300}\n",
                    words.join(" ")
                );
                differences.entry(template).or_insert(text);
                pair.ask(&["FLUSHALL"]);
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.into_values().collect::<String>());
}

#[test]
fn sketches_give_the_same_counts() {
    #[rustfmt::skip]
    let templates = [
        "pfadd K ELEMENTS", "pfadd K ELEMENTS", "pfadd K ELEMENT", "pfadd K ELEMENT ELEMENT", "pfadd K", "pfcount K",
        "pfcount K", "pfcount K K", "pfmerge K K K", "pfmerge K", "del K", "set other HYLL", "rpush other a",
        "expireat K 99999999999", "expiretime K",
    ];
    compare(&templates, 600, |rng, word, seed| match word {
        "K" if rng.u8(..20) == 0 => "other".into(),
        "K" => pick(rng, "a b c"),
        "ELEMENT" => (rng.u128(..) >> rng.u32(..128)).to_string(),
        "ELEMENTS" => {
            let count = rng.usize(1..10 << (3 * seed));
            Vec::from_iter((0..count).map(|_| rng.u32(..).to_string())).join(" ")
        }
        _ => word.into(),
    });
}

#[test]
fn sketches_move_both_ways_and_damaged_ones_are_refused() {
    let Some(valkey) = Valkey::start() else { return };
    let (mut pair, mut rng) = (Pair::new(&valkey), Rng::with_seed(1));
    for count in [0, 3, 200, 1500, 9000] {
        let elements = (0..count).map(|number| number.to_string());
        let add = Vec::from_iter(["PFADD".into(), "k".into()].into_iter().chain(elements));
        pair.assert_same(&[vec!["DEL".into(), "k".into()], add]);
        let [Reply::Bulk(ours), Reply::Bulk(theirs)] = pair.ask(&["GET", "k"]) else { panic!() };
        assert!(ours == theirs, "{count} elements");
        for _ in 0..200 {
            let mut sketch = ours.clone();
            let index = rng.usize(..sketch.len()) >> rng.u32(..8);
            match rng.u8(..4) {
                0 => sketch.truncate(index),
                1 => sketch.push(rng.u8(..0x40)),
                _ => sketch[index] = rng.u8(..),
            }
            pair.assert_same(&[&[&b"SET"[..], b"j", &sketch][..], &[b"PFCOUNT", b"j", b"k"]]);
            let added = pair.host.exchange(0, request(&["PFADD", "j", "x"]));
            assert_eq!(replies(&added).len(), 1);
        }
    }
}

#[test]
fn places_are_stored_and_found_alike() {
    #[rustfmt::skip]
    let templates = [
        "geoadd G POINT NAME POINT NAME POINT NAME", "geoadd G POINT NAME", "geoadd G FLAG FLAG POINT NAME",
        "geopos G NAME NAME", "geohash G NAME NAME", "geodist G NAME NAME", "geodist G NAME NAME UNIT",
        "geosearch G fromlonlat POINT byradius SIZE UNIT OPTION OPTION", "geosearch G frommember NAME bybox SIZE SIZE UNIT OPTION",
        "geosearch G bybox SIZE SIZE km fromlonlat POINT OPTION OPTION", "geosearch G frommember NAME fromlonlat POINT asc",
        "geosearchstore to G frommember NAME byradius SIZE UNIT OPTION", "georadius G POINT SIZE UNIT OPTION OPTION",
        "georadius G POINT SIZE UNIT store other store to OPTION", "georadius_ro G POINT SIZE UNIT OPTION",
        "georadiusbymember G NAME SIZE UNIT OPTION", "georadiusbymember_ro G NAME SIZE UNIT store to",
        "geosearchstore far G fromlonlat POINT byradius SIZE km storedist", "georadiusbymember G NAME SIZE km storedist far",
        "zrange far 0 -1", "zcount far 0 SIZE", "zrange to 0 -1 withscores", "set other v",
        "command getkeys georadius G 0 0 1 m count 1 store to",
    ];
    compare(&templates, 1500, |rng, word, seed| {
        let reach = [0.05, 1.0, 30.0, 180.0][seed as usize];
        match (word, rng.u8(..40)) {
            ("G", 0) => pick(rng, "other none"),
            ("G", _) => "places".into(),
            ("POINT", 0) => pick(rng, "181,0 0,-85.06 x,0 0,nan inf,0").replace(',', " "),
            ("POINT", _) => {
                let [east, north] = [(); 2].map(|()| (rng.f64() * 2.0 - 1.0) * reach);
                let centre = [(13.4, 52.5), (179.5, -70.0), (0.0, 60.0), (0.0, 0.0)][seed as usize];
                format!("{} {}", (centre.0 + east + 540.0) % 360.0 - 180.0, centre.1 + north * 0.47)
            }
            ("NAME", _) => format!("p{}", rng.u8(..60)),
            ("SIZE", 0) => pick(rng, "0 -1 x 1e9"),
            ("SIZE", _) => (rng.f64() * rng.f64() * reach * 200.0).to_string(),
            ("UNIT", _) => pick(rng, "km km KM mi mi m ft x"),
            ("FLAG", _) => pick(rng, "nx xx ch"),
            ("OPTION", _) => {
                pick(rng, "asc desc withdist withhash withcoord count,3 count,2,any any count,0")
                    .replace(',', " ")
            }
            _ => word.into(),
        }
    });
}

#[test]
fn elements_are_sorted_alike() {
    #[rustfmt::skip]
    let templates = [
        "rpush list N N", "sadd set N N", "zadd zset N N", "rpush words WORD", "set w_ID N", "hset h_ID f N", "del K",
        "sort K OPTION", "sort K OPTION OPTION", "sort K OPTION OPTION OPTION", "sort_ro K OPTION OPTION",
        "sort K alpha desc store to", "sort K alpha get w_* get #", "sort K by w_* alpha get w_*", "sort list by h_*->f alpha", "lrange to 0 -1",
        "command getkeys sort K get store store to",
    ];
    compare(&templates, 1000, |rng, word, _| match word {
        "K" => pick(rng, "list list set set zset zset words w_1 none"),
        "N" => rng.i8(-3..12).to_string(),
        "WORD" => pick(rng, "a b ab  1.5 1e3 inf"),
        "OPTION" => {
            let options = "asc desc desc by,w_* by,h_*->f by,nosort get,# get,w_* get,h_*->f get,h_*-> get,x \
                           store,to limit,0,-1 limit,-2,99 limit,99,1 limit,x,1";
            pick(rng, options).replace(',', " ")
        }
        _ => word.replace("ID", &rng.u8(..9).to_string()),
    });
    let templates =
        ["rpush list N", "zadd zset N N", "sort K limit N N ORDER", "sort K by x limit N N ORDER"];
    compare(&templates, 200, |rng, word, _| match word {
        "K" => pick(rng, "list zset"),
        "N" => rng.i8(-3..12).to_string(),
        "ORDER" => pick(rng, "asc desc"),
        _ => word.into(),
    });
}

#[test]
fn the_same_subsequences_are_chosen() {
    #[rustfmt::skip]
    let templates = [
        "mset a TEXT b TEXT", "lcs K K", "lcs a b len", "lcs a b idx", "lcs a b idx minmatchlen N withmatchlen",
        "lcs a b idx len", "rpush list a",
    ];
    compare(&templates, 400, |rng, word, seed| match word {
        "K" => pick(rng, "a a b b none list"),
        "N" => rng.i8(-1..5).to_string(),
        "TEXT" => (0..rng.usize(..5 << (2 * seed))).map(|_| rng.char('a'..='d')).collect(),
        _ => word.into(),
    });
}

#[test]
fn new_values_have_the_same_encodings() {
    let Some(valkey) = Valkey::start() else { return };
    let mut pair = Pair::new(&valkey);
    let shapes = [
        "SET k:#",
        "SET k:v#",
        "RPUSH k:v#",
        "SADD k:#",
        "SADD k:v#",
        "HSET k:f# v",
        "ZADD k:1 v#",
        "XADD k 1:f# v",
    ];
    for (command, each) in shapes.map(|shape| shape.split_once(':').unwrap()) {
        for (count, len) in
            [(1, 1), (1, 60), (1, 70), (1, 200), (128, 1), (129, 1), (513, 1), (600, 20)]
        {
            let each = (1..=count).map(|number| each.replace('#', &format!("{number:0len$}")));
            let line = format!("{command} {}", Vec::from_iter(each).join(" "));
            pair.assert_same(&[
                vec!["DEL", "k"],
                line.split(' ').collect(),
                vec!["OBJECT", "ENCODING", "k"],
                vec!["OBJECT", "REFCOUNT", "k"],
            ]);
        }
    }
}
