//! Transactions, subscriptions and keyspace notifications, beside Valkey's.

use super::Pair;
use super::generator::{Generator, KEYS};
use super::process::Valkey;

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(String::from).collect()
}

/// A request that leaves the connection's mode alone.
fn plain_request(generator: &mut Generator) -> Vec<String> {
    let is_plain =
        |words: &Vec<String>| !["client", "hello", "reset"].contains(&&*words[0].to_lowercase());
    std::iter::repeat_with(|| generator.request()).find(is_plain).unwrap()
}

#[test]
fn random_transactions_get_the_same_replies() {
    let Some(valkey) = Valkey::start() else { return };
    let (mut pair, mut generator) = (Pair::new(&valkey), Generator::new(5));
    let odd =
        ["multi", "watch a", "unwatch", "exec", "exec x", "discard", "save", "wait 1 0", "reset"];
    for _ in 0..3000 {
        pair.ask(&["HELLO", if generator.rng.bool() { "2" } else { "3" }]);
        let mut requests = vec![vec!["watch".into(), generator.rng.choice(KEYS).unwrap().into()]];
        requests.extend((0..generator.rng.usize(..3)).map(|_| plain_request(&mut generator)));
        requests.push(words("multi"));
        requests.extend((0..generator.rng.usize(..6)).map(|_| plain_request(&mut generator)));
        requests.extend(odd.get(generator.rng.usize(..40)).map(|line| words(line)));
        requests.push(words("exec"));
        pair.assert_same(&requests);
    }
}

#[test]
fn random_subscriptions_get_the_same_replies_and_messages() {
    let Some(valkey) = Valkey::start() else { return };
    let (mut pair, mut rng) = (Pair::new(&valkey), fastrand::Rng::with_seed(6));
    // With two names of one kind, the order of some replies would be Valkey's own.
    #[rustfmt::skip]
    let lines = [
        "subscribe a", "subscribe a a", "psubscribe a*", "ssubscribe a", "subscribe", "unsubscribe",
        "unsubscribe a b", "punsubscribe", "punsubscribe a*", "sunsubscribe", "sunsubscribe b a",
        "publish a m", "publish ab m", "spublish a m", "ping", "ping m", "get k", "nothing", "multi x",
        "pubsub channels", "pubsub channels b*", "pubsub channels a b", "pubsub numsub a b",
        "pubsub numpat", "pubsub shardchannels", "pubsub shardnumsub a", "pubsub numsub",
        "command getkeys spublish a m", "client unblock 0", "client unblock x", "client unblock 0 x",
    ];
    for _ in 0..1000 {
        pair.ask(&["HELLO", if rng.bool() { "2" } else { "3" }]);
        let chosen = (0..rng.usize(1..12)).map(|_| rng.choice(lines).unwrap());
        pair.assert_same(&chosen.chain(["reset"]).map(words).collect::<Vec<_>>());
    }
}

#[test]
fn random_commands_send_the_same_notifications() {
    let Some(valkey) = Valkey::start() else { return };
    let (mut pair, mut generator) = (Pair::new(&valkey), Generator::new(7));
    pair.ask(&["HELLO", "3"]);
    pair.assert_same(&[["PSUBSCRIBE", "__key*"]]);
    for classes in ["KEAn", "K$", "Egn", "A"] {
        pair.assert_same(&[["CONFIG", "SET", "notify-keyspace-events", classes]]);
        for _ in 0..2500 {
            pair.assert_same(&[plain_request(&mut generator)]);
        }
    }
}

#[test]
fn settings_are_read_and_refused_alike() {
    let Some(valkey) = Valkey::start() else { return };
    let mut pair = Pair::new(&valkey);
    let names = [
        "notify-keyspace-events",
        "hash-max-ziplist-entries",
        "ZSET-max-listpack-value",
        "list-max-listpack-size",
        "list-compress-depth",
        "set-max-listpack-value",
        "databases",
        "nothing",
    ];
    for name in names {
        for value in ["7", "-3", "1kb", "x", "4294967296", "mEKg$lshzxetd", "Elg", "nKg", "AnE"] {
            pair.assert_same(&[&["CONFIG", "GET", name][..], &["CONFIG", "SET", name, value]]);
        }
        pair.assert_same(&[
            &["CONFIG", "SET", name, "1", name, "2"][..],
            &["CONFIG", "SET", name, "1", "x"],
        ]);
    }
}
