//! The rows of the commands on strings that are bitmaps or HyperLogLog sketches.

use super::words::*;
use crate::command::{bitfields, bitmaps, sketches};

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    BITMAP.command("getbit", 3, FAST_READ, bitmaps::getbit).keys(&[key(1, READS)])
        .doc("key offset", "Reads a bit."),
    BITMAP.command("setbit", 4, GROW, bitmaps::setbit).keys(&[key(1, EXCHANGES)])
        .doc("key offset bit", "Writes a bit, and answers the one before."),
    BITMAP.command("bitcount", -2, READ, bitmaps::bitcount).keys(&[key(1, READS)])
        .doc("key [start [end [BYTE | BIT]]]", "Counts the bits that are set."),
    BITMAP.command("bitpos", -3, READ, bitmaps::bitpos).keys(&[key(1, READS)])
        .doc("key bit [start [end [BYTE | BIT]]]", "Finds the first bit that is 0, or 1."),
    BITMAP.command("bitop", -4, GROW, bitmaps::bitop).keys(&[key(2, OVERWRITES), range(3, -1, 1, READS)])
        .doc("<AND | OR | XOR | NOT> key source ...", "Stores a bitwise combination of strings."),
    BITMAP.command("bitfield", -2, GROW, |call| bitfields::bitfield(call, true)).keys(&[key(1, SETS)])
        .doc("key [GET <type place> | SET <type place value> | INCRBY <type place increment> | OVERFLOW <WRAP | SAT | FAIL>] ...",
            "Reads, writes and adds to integers of any width at any bit."),
    BITMAP.command("bitfield_ro", -2, FAST_READ, |call| bitfields::bitfield(call, false)).keys(&[key(1, READS)])
        .doc("key [GET <type place>] ...", "Like BITFIELD, but only reads."),
    HYPERLOGLOG.command("pfadd", -2, FAST_GROW, sketches::pfadd).keys(&[key(1, INSERTS)])
        .doc("key [element] ...", "Adds elements to a sketch."),
    HYPERLOGLOG.command("pfcount", -2, READ, sketches::pfcount).keys(&[every(1, &["RW", "access"])])
        .doc("key ...", "Estimates how many distinct elements were added to some sketches."),
    HYPERLOGLOG.command("pfmerge", -2, GROW, sketches::pfmerge)
        .keys(&[key(1, &["RW", "access", "insert"]), range(2, -1, 1, READS)])
        .doc("key [source] ...", "Adds sketches to another."),
];
