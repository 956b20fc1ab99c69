//! The rows of the commands on strings.

use super::words::*;
use crate::command::{numbers, strings, subsequence};

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    STRING.command("get", 2, FAST_READ, strings::get).keys(&[key(1, READS)])
        .doc("key", "Reads a value."),
    STRING.command("set", -3, GROW, strings::set).keys(&[key(1, SETS)])
        .doc("key value [NX | XX] [GET] [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | KEEPTTL]",
            "Writes a value, on a condition and with an expiry if asked."),
    STRING.command("setnx", 3, FAST_GROW, strings::setnx).keys(&[key(1, CREATES)])
        .doc("key value", "Writes a value if the key is new."),
    STRING.command("setex", 4, GROW, strings::setex).keys(&[key(1, OVERWRITES)])
        .doc("key seconds value", "Writes a value that expires after some seconds."),
    STRING.command("psetex", 4, GROW, strings::psetex).keys(&[key(1, OVERWRITES)])
        .doc("key milliseconds value", "Writes a value that expires after some milliseconds."),
    STRING.command("getset", 3, FAST_GROW, strings::getset).keys(&[key(1, EXCHANGES)])
        .doc("key value", "Writes a value and answers the one before."),
    STRING.command("getdel", 2, FAST_WRITE, strings::getdel).keys(&[key(1, TAKES)])
        .doc("key", "Reads a value and removes its key."),
    STRING.command("getex", -2, FAST_WRITE, strings::getex).keys(&[key(1, EXCHANGES)])
        .doc("key [EX seconds | PX milliseconds | EXAT unix-seconds | PXAT unix-milliseconds | PERSIST]",
            "Reads a value and changes its expiry."),
    STRING.command("mget", -2, FAST_READ, strings::mget).keys(&[every(1, READS)]).tips(&[BY_KEY])
        .doc("key ...", "Reads several values at one instant."),
    STRING.command("mset", -3, GROW, strings::mset).keys(&[every(2, OVERWRITES)]).tips(&[BY_KEY, ALL_OK])
        .doc("<key value> ...", "Writes several values, all or none."),
    STRING.command("msetnx", -3, GROW, strings::msetnx).keys(&[every(2, CREATES)])
        .doc("<key value> ...", "Writes several values if all their keys are new."),
    STRING.command("append", 3, FAST_GROW, strings::append).keys(&[key(1, INSERTS)])
        .doc("key value", "Adds bytes at the end of a value."),
    STRING.command("strlen", 2, FAST_READ, strings::strlen).keys(&[key(1, INSPECTS)])
        .doc("key", "Answers a value's length."),
    STRING.command("setrange", 4, GROW, strings::setrange).keys(&[key(1, UPDATES)])
        .doc("key offset value", "Overwrites part of a value, filling any gap with zeros."),
    STRING.command("getrange", 4, READ, strings::getrange).keys(&[key(1, READS)])
        .doc("key start end", "Reads part of a value."),
    STRING.command("substr", 4, READ, strings::getrange).keys(&[key(1, READS)])
        .doc("key start end", "The older name of GETRANGE."),
    STRING.command("incr", 2, FAST_GROW, numbers::incr).keys(&[key(1, EXCHANGES)])
        .doc("key", "Adds one to an integer."),
    STRING.command("decr", 2, FAST_GROW, numbers::decr).keys(&[key(1, EXCHANGES)])
        .doc("key", "Takes one from an integer."),
    STRING.command("incrby", 3, FAST_GROW, numbers::incrby).keys(&[key(1, EXCHANGES)])
        .doc("key increment", "Adds to an integer."),
    STRING.command("decrby", 3, FAST_GROW, numbers::decrby).keys(&[key(1, EXCHANGES)])
        .doc("key decrement", "Takes from an integer."),
    STRING.command("incrbyfloat", 3, FAST_GROW, numbers::incrbyfloat).keys(&[key(1, EXCHANGES)])
        .doc("key amount", "Adds to a floating-point number."),
    STRING.command("lcs", -3, READ, subsequence::lcs).keys(&[range(1, 1, 1, READS)])
        .doc("key other [LEN] [IDX] [MINMATCHLEN length] [WITHMATCHLEN]", "Finds the longest common subsequence of two values."),
];
