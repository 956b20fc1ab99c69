//! The rows of the commands on lists.

use super::words::*;
use crate::collections::LIST as KIND;
use crate::command::{
    collection,
    lists::{self, LEFT, RIGHT},
};

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    LIST.command("lpush", -3, FAST_GROW, |call| lists::push(call, LEFT)).keys(&[key(1, INSERTS)])
        .doc("key element ...", "Adds elements at the left end."),
    LIST.command("rpush", -3, FAST_GROW, |call| lists::push(call, RIGHT)).keys(&[key(1, INSERTS)])
        .doc("key element ...", "Adds elements at the right end."),
    LIST.command("lpushx", -3, FAST_GROW, |call| lists::push_if_exists(call, LEFT)).keys(&[key(1, INSERTS)])
        .doc("key element ...", "Adds elements at the left end of a list that exists."),
    LIST.command("rpushx", -3, FAST_GROW, |call| lists::push_if_exists(call, RIGHT)).keys(&[key(1, INSERTS)])
        .doc("key element ...", "Adds elements at the right end of a list that exists."),
    LIST.command("lpop", -2, FAST_WRITE, |call| lists::pop(call, LEFT)).keys(&[key(1, TAKES)])
        .doc("key [count]", "Takes elements from the left end."),
    LIST.command("rpop", -2, FAST_WRITE, |call| lists::pop(call, RIGHT)).keys(&[key(1, TAKES)])
        .doc("key [count]", "Takes elements from the right end."),
    LIST.command("lmpop", -4, WRITE, |call| lists::multi_pop(call, None)).keys(&[counted(1, TAKES)])
        .doc("numkeys key ... <LEFT | RIGHT> [COUNT count]",
            "Takes elements from the first list that exists."),
    LIST.command("lmove", 5, GROW, |call| lists::lmove(call, None)).keys(&[key(1, TAKES), key(2, INSERTS)])
        .doc("key destination <LEFT | RIGHT> <LEFT | RIGHT>", "Moves an element from one list to another."),
    LIST.command("rpoplpush", 3, GROW, |call| lists::transfer(call, RIGHT, LEFT, None))
        .keys(&[key(1, TAKES), key(2, INSERTS)])
        .doc("key destination", "The older form of LMOVE RIGHT LEFT."),
    LIST.command("blpop", -3, WRITE.and(Flags::BLOCKING), |call| lists::blocking_pop(call, LEFT))
        .keys(&[range(1, -2, 1, TAKES)])
        .doc("key ... wait-seconds", "Takes a leftmost element, waiting for one."),
    LIST.command("brpop", -3, WRITE.and(Flags::BLOCKING), |call| lists::blocking_pop(call, RIGHT))
        .keys(&[range(1, -2, 1, TAKES)])
        .doc("key ... wait-seconds", "Takes a rightmost element, waiting for one."),
    LIST.command("blmpop", -5, WRITE.and(Flags::BLOCKING), |call| lists::multi_pop(call, Some(1)))
        .keys(&[counted(2, TAKES)])
        .doc("wait-seconds numkeys key ... <LEFT | RIGHT> [COUNT count]", "Like LMPOP, but waits for a list."),
    LIST.command("blmove", 6, GROW.and(Flags::BLOCKING), |call| lists::lmove(call, Some(5)))
        .keys(&[key(1, TAKES), key(2, INSERTS)])
        .doc("key destination <LEFT | RIGHT> <LEFT | RIGHT> wait-seconds",
            "Like LMOVE, but waits for an element."),
    LIST.command("brpoplpush", 4, GROW.and(Flags::BLOCKING), |call| lists::transfer(call, RIGHT, LEFT, Some(3)))
        .keys(&[key(1, TAKES), key(2, INSERTS)])
        .doc("key destination wait-seconds", "The older form of BLMOVE RIGHT LEFT."),
    LIST.command("llen", 2, FAST_READ, |call| collection::len(call, KIND)).keys(&[key(1, INSPECTS)])
        .doc("key", "Counts the elements."),
    LIST.command("lindex", 3, READ, lists::lindex).keys(&[key(1, READS)])
        .doc("key index", "Reads an element."),
    LIST.command("lrange", 4, READ, lists::lrange).keys(&[key(1, READS)])
        .doc("key start end", "Reads a range of elements."),
    LIST.command("lpos", -3, READ, lists::lpos).keys(&[key(1, READS)])
        .doc("key element [RANK rank] [COUNT count] [MAXLEN length]", "Finds the indexes of an element."),
    LIST.command("lset", 4, GROW, lists::lset).keys(&[key(1, UPDATES)])
        .doc("key index element", "Replaces an element."),
    LIST.command("linsert", 5, GROW, lists::linsert).keys(&[key(1, INSERTS)])
        .doc("key <BEFORE | AFTER> pivot element", "Adds an element beside another."),
    LIST.command("lrem", 4, WRITE, lists::lrem).keys(&[key(1, DELETES)])
        .doc("key count element", "Removes the elements that equal one."),
    LIST.command("ltrim", 4, WRITE, lists::ltrim).keys(&[key(1, DELETES)])
        .doc("key start end", "Keeps only a range of elements."),
];
