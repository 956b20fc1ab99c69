//! The rows of the commands on hashes.

use super::words::*;
use crate::collections::HASH as KIND;
use crate::command::{collection, hashes, sampling, scan_elements};

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    HASH.command("hset", -4, FAST_GROW, hashes::hset).keys(&[key(1, UPDATES)])
        .doc("key <field value> ...", "Writes fields, and counts the new ones."),
    HASH.command("hmset", -4, FAST_GROW, hashes::hmset).keys(&[key(1, UPDATES)])
        .doc("key <field value> ...", "The older form of HSET."),
    HASH.command("hsetnx", 4, FAST_GROW, hashes::hsetnx).keys(&[key(1, INSERTS)])
        .doc("key field value", "Writes a field if it is new."),
    HASH.command("hget", 3, FAST_READ, hashes::hget).keys(&[key(1, READS)])
        .doc("key field", "Reads a field."),
    HASH.command("hmget", -3, FAST_READ, hashes::hmget).keys(&[key(1, READS)])
        .doc("key field ...", "Reads several fields."),
    HASH.command("hgetall", 2, READ, hashes::hgetall).keys(&[key(1, READS)]).tips(&[UNORDERED])
        .doc("key", "Reads all fields with their values."),
    HASH.command("hkeys", 2, READ, hashes::hkeys).keys(&[key(1, READS)]).tips(&[UNORDERED])
        .doc("key", "Lists the fields."),
    HASH.command("hvals", 2, READ, hashes::hvals).keys(&[key(1, READS)]).tips(&[UNORDERED])
        .doc("key", "Lists the values."),
    HASH.command("hdel", -3, FAST_WRITE, |call| collection::remove(call, KIND, "hdel")).keys(&[key(1, DELETES)])
        .doc("key field ...", "Removes fields."),
    HASH.command("hlen", 2, FAST_READ, |call| collection::len(call, KIND)).keys(&[key(1, INSPECTS)])
        .doc("key", "Counts the fields."),
    HASH.command("hexists", 3, FAST_READ, hashes::hexists).keys(&[key(1, INSPECTS)])
        .doc("key field", "Says whether a field exists."),
    HASH.command("hstrlen", 3, FAST_READ, hashes::hstrlen).keys(&[key(1, INSPECTS)])
        .doc("key field", "Answers the length of a field's value."),
    HASH.command("hincrby", 4, FAST_GROW, hashes::hincrby).keys(&[key(1, EXCHANGES)])
        .doc("key field increment", "Adds to an integer in a field."),
    HASH.command("hincrbyfloat", 4, FAST_GROW, hashes::hincrbyfloat).keys(&[key(1, EXCHANGES)])
        .doc("key field amount", "Adds to a floating-point number in a field."),
    HASH.command("hrandfield", -2, READ, |call| sampling::sample(call, KIND))
        .keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key [count [WITHVALUES]]", "Picks fields at random."),
    HASH.command("hscan", -3, READ, |call| scan_elements::scan(call, KIND))
        .keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key cursor [MATCH pattern] [COUNT count] [NOVALUES]", "Lists fields, a few a call."),
];
