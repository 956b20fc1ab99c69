//! The rows of the commands on sets.

use super::words::*;
use crate::collections::SET as KIND;
use crate::command::algebra::{self, Operation::*};
use crate::command::{collection, sampling, scan_elements, sets};

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    SET.command("sadd", -3, FAST_GROW, sets::sadd).keys(&[key(1, INSERTS)])
        .doc("key member ...", "Adds members."),
    SET.command("srem", -3, FAST_WRITE, |call| collection::remove(call, KIND, "srem")).keys(&[key(1, DELETES)])
        .doc("key member ...", "Removes members."),
    SET.command("scard", 2, FAST_READ, |call| collection::len(call, KIND)).keys(&[key(1, INSPECTS)])
        .doc("key", "Counts the members."),
    SET.command("sismember", 3, FAST_READ, sets::sismember).keys(&[key(1, INSPECTS)])
        .doc("key member", "Says whether something is a member."),
    SET.command("smismember", -3, FAST_READ, sets::smismember).keys(&[key(1, READS)])
        .doc("key member ...", "Says of several things whether they are members."),
    SET.command("smembers", 2, READ, sets::smembers).keys(&[key(1, READS)]).tips(&[UNORDERED])
        .doc("key", "Lists the members."),
    SET.command("smove", 4, FAST_WRITE, sets::smove).keys(&[key(1, TAKES), key(2, INSERTS)])
        .doc("key destination member", "Moves a member from one set to another."),
    SET.command("spop", -2, FAST_WRITE, sampling::spop).keys(&[key(1, TAKES)]).tips(&[VARIES])
        .doc("key [count]", "Takes members at random."),
    SET.command("srandmember", -2, READ, |call| sampling::sample(call, KIND))
        .keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key [count]", "Picks members at random."),
    SET.command("sscan", -3, READ, |call| scan_elements::scan(call, KIND))
        .keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key cursor [MATCH pattern] [COUNT count]", "Lists members, a few a call."),
    SET.command("sunion", -2, READ, |call| algebra::list_set(call, Union))
        .keys(&[every(1, READS)]).tips(&[UNORDERED])
        .doc("key ...", "Lists the members of any of the sets."),
    SET.command("sinter", -2, READ, |call| algebra::list_set(call, Intersection))
        .keys(&[every(1, READS)]).tips(&[UNORDERED])
        .doc("key ...", "Lists the members that all the sets have."),
    SET.command("sdiff", -2, READ, |call| algebra::list_set(call, Difference))
        .keys(&[every(1, READS)]).tips(&[UNORDERED])
        .doc("key ...", "Lists the members that only the first set has."),
    SET.command("sunionstore", -3, GROW, |call| algebra::store_set(call, Union, "sunionstore"))
        .keys(&[key(1, OVERWRITES), range(2, -1, 1, READS)])
        .doc("key source ...", "Stores a union."),
    SET.command("sinterstore", -3, GROW, |call| algebra::store_set(call, Intersection, "sinterstore"))
        .keys(&[key(1, OVERWRITES), range(2, -1, 1, READS)])
        .doc("key source ...", "Stores an intersection."),
    SET.command("sdiffstore", -3, GROW, |call| algebra::store_set(call, Difference, "sdiffstore"))
        .keys(&[key(1, OVERWRITES), range(2, -1, 1, READS)])
        .doc("key source ...", "Stores a difference."),
    SET.command("sintercard", -3, READ, algebra::sintercard).keys(&[counted(1, READS)])
        .doc("numkeys key ... [LIMIT count]", "Counts an intersection."),
];
