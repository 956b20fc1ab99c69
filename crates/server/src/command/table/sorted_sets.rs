//! The rows of the commands on sorted sets.

use sealkv_store_core::Direction::{Backward, Forward};

use super::words::*;
use crate::collections::SORTED_SET as KIND;
use crate::command::algebra::{self, Fate::*, Operation::*};
use crate::command::sorted_sets::ranges::{self, By};
use crate::command::{collection, sampling, scan_elements, sorted_sets};

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    SORTED_SET.command("zadd", -4, FAST_GROW, |call| sorted_sets::add(call, false)).keys(&[key(1, UPDATES)])
        .doc("key [NX | XX] [GT | LT] [CH] [INCR] <score member> ...",
            "Adds members or changes their scores."),
    SORTED_SET.command("zincrby", 4, FAST_GROW, |call| sorted_sets::add(call, true)).keys(&[key(1, EXCHANGES)])
        .doc("key amount member", "Adds to a member's score."),
    SORTED_SET.command("zrem", -3, FAST_WRITE, |call| collection::remove(call, KIND, "zrem"))
        .keys(&[key(1, DELETES)])
        .doc("key member ...", "Removes members."),
    SORTED_SET.command("zcard", 2, FAST_READ, |call| collection::len(call, KIND)).keys(&[key(1, INSPECTS)])
        .doc("key", "Counts the members."),
    SORTED_SET.command("zscore", 3, FAST_READ, sorted_sets::zscore).keys(&[key(1, READS)])
        .doc("key member", "Reads a score."),
    SORTED_SET.command("zmscore", -3, FAST_READ, sorted_sets::zmscore).keys(&[key(1, READS)])
        .doc("key member ...", "Reads several scores."),
    SORTED_SET.command("zrank", -3, FAST_READ, |call| sorted_sets::rank(call, Forward)).keys(&[key(1, READS)])
        .doc("key member [WITHSCORE]", "Answers a member's index, from the lowest score."),
    SORTED_SET.command("zrevrank", -3, FAST_READ, |call| sorted_sets::rank(call, Backward))
        .keys(&[key(1, READS)])
        .doc("key member [WITHSCORE]", "Answers a member's index, from the highest score."),
    SORTED_SET.command("zcount", 4, FAST_READ, |call| ranges::count(call, By::Score)).keys(&[key(1, READS)])
        .doc("key min max", "Counts the members in a range of scores."),
    SORTED_SET.command("zlexcount", 4, FAST_READ, |call| ranges::count(call, By::Name)).keys(&[key(1, READS)])
        .doc("key min max", "Counts the members in a range of names."),
    SORTED_SET.command("zrange", -4, READ, |call| ranges::list(call, None)).keys(&[key(1, READS)])
        .doc("key first last [BYSCORE | BYLEX] [REV] [LIMIT <offset count>] [WITHSCORES]",
            "Reads a range of indexes, scores or names."),
    SORTED_SET.command("zrangestore", -5, GROW, ranges::zrangestore).keys(&[key(1, OVERWRITES), key(2, READS)])
        .doc("key source first last [BYSCORE | BYLEX] [REV] [LIMIT <offset count>]", "Stores a range."),
    SORTED_SET.command("zrevrange", -4, READ, |call| ranges::list(call, Some((By::Rank, Backward))))
        .keys(&[key(1, READS)])
        .doc("key start end [WITHSCORES]", "The older form of ZRANGE REV."),
    SORTED_SET.command("zrangebyscore", -4, READ, |call| ranges::list(call, Some((By::Score, Forward))))
        .keys(&[key(1, READS)])
        .doc("key min max [WITHSCORES] [LIMIT <offset count>]", "The older form of ZRANGE BYSCORE."),
    SORTED_SET.command("zrevrangebyscore", -4, READ, |call| ranges::list(call, Some((By::Score, Backward))))
        .keys(&[key(1, READS)])
        .doc("key max min [WITHSCORES] [LIMIT <offset count>]", "The older form of ZRANGE BYSCORE REV."),
    SORTED_SET.command("zrangebylex", -4, READ, |call| ranges::list(call, Some((By::Name, Forward))))
        .keys(&[key(1, READS)])
        .doc("key min max [LIMIT <offset count>]", "The older form of ZRANGE BYLEX."),
    SORTED_SET.command("zrevrangebylex", -4, READ, |call| ranges::list(call, Some((By::Name, Backward))))
        .keys(&[key(1, READS)])
        .doc("key max min [LIMIT <offset count>]", "The older form of ZRANGE BYLEX REV."),
    SORTED_SET.command("zremrangebyrank", 4, WRITE, |call| ranges::remove(call, By::Rank, "zremrangebyrank"))
        .keys(&[key(1, DELETES)])
        .doc("key start end", "Removes a range of indexes."),
    SORTED_SET.command("zremrangebyscore", 4, WRITE, |call| ranges::remove(call, By::Score, "zremrangebyscore"))
        .keys(&[key(1, DELETES)])
        .doc("key min max", "Removes a range of scores."),
    SORTED_SET.command("zremrangebylex", 4, WRITE, |call| ranges::remove(call, By::Name, "zremrangebylex"))
        .keys(&[key(1, DELETES)])
        .doc("key min max", "Removes a range of names."),
    SORTED_SET.command("zpopmin", -2, FAST_WRITE, |call| sorted_sets::pop(call, Forward)).keys(&[key(1, TAKES)])
        .doc("key [count]", "Takes the members with the lowest scores."),
    SORTED_SET.command("zpopmax", -2, FAST_WRITE, |call| sorted_sets::pop(call, Backward))
        .keys(&[key(1, TAKES)])
        .doc("key [count]", "Takes the members with the highest scores."),
    SORTED_SET.command("zmpop", -4, WRITE, |call| sorted_sets::multi_pop(call, None)).keys(&[counted(1, TAKES)])
        .doc("numkeys key ... <MIN | MAX> [COUNT count]",
            "Takes members from the first sorted set that exists."),
    SORTED_SET.command("bzpopmin", -3, FAST_WRITE.and(Flags::BLOCKING), |call| sorted_sets::blocking_pop(call, Forward))
        .keys(&[range(1, -2, 1, TAKES)])
        .doc("key ... wait-seconds", "Takes a member with the lowest score, waiting for one."),
    SORTED_SET.command("bzpopmax", -3, FAST_WRITE.and(Flags::BLOCKING), |call| sorted_sets::blocking_pop(call, Backward))
        .keys(&[range(1, -2, 1, TAKES)])
        .doc("key ... wait-seconds", "Takes a member with the highest score, waiting for one."),
    SORTED_SET.command("bzmpop", -5, WRITE.and(Flags::BLOCKING), |call| sorted_sets::multi_pop(call, Some(1)))
        .keys(&[counted(2, TAKES)])
        .doc("wait-seconds numkeys key ... <MIN | MAX> [COUNT count]",
            "Like ZMPOP, but waits for a sorted set."),
    SORTED_SET.command("zrandmember", -2, READ, |call| sampling::sample(call, KIND))
        .keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key [count [WITHSCORES]]", "Picks members at random."),
    SORTED_SET.command("zscan", -3, READ, |call| scan_elements::scan(call, KIND))
        .keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key cursor [MATCH pattern] [COUNT count] [NOSCORES]", "Lists members, a few a call."),
    SORTED_SET.command("zunion", -3, READ, |call| algebra::combine(call, Union, Listed, "zunion"))
        .keys(&[counted(1, READS)])
        .doc("numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>] [WITHSCORES]",
            "Lists a union, with its scores combined."),
    SORTED_SET.command("zinter", -3, READ, |call| algebra::combine(call, Intersection, Listed, "zinter"))
        .keys(&[counted(1, READS)])
        .doc("numkeys key ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>] [WITHSCORES]",
            "Lists an intersection, with its scores combined."),
    SORTED_SET.command("zdiff", -3, READ, |call| algebra::combine(call, Difference, Listed, "zdiff"))
        .keys(&[counted(1, READS)])
        .doc("numkeys key ... [WITHSCORES]", "Lists the members that only the first key has."),
    SORTED_SET.command("zunionstore", -4, GROW, |call| algebra::combine(call, Union, Stored, "zunionstore"))
        .keys(&[key(1, OVERWRITES), counted(2, READS)])
        .doc("key numkeys source ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>]", "Stores a union."),
    SORTED_SET.command("zinterstore", -4, GROW, |call| algebra::combine(call, Intersection, Stored, "zinterstore"))
        .keys(&[key(1, OVERWRITES), counted(2, READS)])
        .doc("key numkeys source ... [WEIGHTS weight ...] [AGGREGATE <SUM | MIN | MAX>]",
            "Stores an intersection."),
    SORTED_SET.command("zdiffstore", -4, GROW, |call| algebra::combine(call, Difference, Stored, "zdiffstore"))
        .keys(&[key(1, OVERWRITES), counted(2, READS)])
        .doc("key numkeys source ...", "Stores a difference."),
    SORTED_SET.command("zintercard", -3, READ, |call| algebra::combine(call, Intersection, Counted, "zintercard"))
        .keys(&[counted(1, READS)])
        .doc("numkeys key ... [LIMIT count]", "Counts an intersection."),
];
