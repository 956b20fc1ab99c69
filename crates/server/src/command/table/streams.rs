//! The rows of the commands on streams.

use sealkv_store_core::Direction::{Backward, Forward};

use super::words::*;
use crate::command::introspection;
use crate::command::key_spec::KeySpec;
use crate::command::streams::{self, claims, groups, info, reads};

const fn after_streams(from: usize) -> KeySpec {
    after_keyword("STREAMS", from, READS).first_half().located_by(reads::locate_keys)
}

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    STREAM.command("xadd", -5, FAST_GROW, streams::xadd).keys(&[key(1, UPDATES)]).tips(&[VARIES])
        .doc("key [NOMKSTREAM] [<MAXLEN | MINID> [= | ~] threshold [LIMIT count]] <* | id> <field value> ...",
            "Adds an entry, and trims if asked."),
    STREAM.command("xlen", 2, FAST_READ, streams::xlen).keys(&[key(1, INSPECTS)])
        .doc("key", "Counts the entries."),
    STREAM.command("xrange", -4, READ, |call| streams::range(call, Forward)).keys(&[key(1, READS)])
        .doc("key first last [COUNT count]", "Reads a range of entries."),
    STREAM.command("xrevrange", -4, READ, |call| streams::range(call, Backward)).keys(&[key(1, READS)])
        .doc("key last first [COUNT count]", "Reads a range of entries, from the newest."),
    STREAM.command("xdel", -3, FAST_WRITE, streams::xdel).keys(&[key(1, DELETES)])
        .doc("key id ...", "Removes entries."),
    STREAM.command("xtrim", -4, WRITE, streams::xtrim).keys(&[key(1, DELETES)]).tips(&[VARIES])
        .doc("key <MAXLEN | MINID> [= | ~] threshold [LIMIT count]", "Removes the oldest entries."),
    STREAM.command("xsetid", -3, FAST_GROW, streams::xsetid).keys(&[key(1, UPDATES)])
        .doc("key last-id [ENTRIESADDED count] [MAXDELETEDID id]", "Sets what a stream remembers of its past."),
    STREAM.command("xread", -4, READ.and(Flags::BLOCKING), reads::xread).keys(&[after_streams(1)])
        .doc("[COUNT count] [BLOCK milliseconds] STREAMS <key ... id ...>",
            "Reads the entries after some ids, waiting for one if asked."),
    STREAM.command("xreadgroup", -7, WRITE.and(Flags::BLOCKING), reads::xreadgroup).keys(&[after_streams(4)])
        .doc("GROUP <group consumer> [COUNT count] [BLOCK milliseconds] [NOACK] STREAMS <key ... id ...>",
            "Gives a consumer new entries, waiting for one if asked, or its pending ones."),
    STREAM.command("xack", -4, FAST_WRITE, groups::xack).keys(&[key(1, UPDATES)])
        .doc("key group id ...", "Acknowledges pending entries."),
    STREAM.command("xpending", -3, READ, groups::xpending).keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key group [[IDLE milliseconds] first last count [consumer]]", "Sums up or lists pending entries."),
    STREAM.command("xclaim", -6, FAST_WRITE, claims::xclaim).keys(&[key(1, UPDATES)]).tips(&[VARIES])
        .doc("key group consumer min-idle-time id ... [IDLE milliseconds] [TIME unix-milliseconds] [RETRYCOUNT count] [FORCE] [JUSTID] [LASTID id]",
            "Gives pending entries to a consumer."),
    STREAM.command("xautoclaim", -6, FAST_WRITE, claims::xautoclaim).keys(&[key(1, DELETES)]).tips(&[VARIES])
        .doc("key group consumer min-idle-time first [COUNT count] [JUSTID]",
            "Finds idle pending entries and gives them to a consumer."),
    STREAM.container("xgroup").doc("", "Consumer groups.").subcommands(&[
        STREAM.command("xgroup|create", -5, GROW, groups::create).keys(&[key(2, INSERTS)])
            .doc("key group <id | $> [MKSTREAM] [ENTRIESREAD count]", "Makes a group."),
        STREAM.command("xgroup|setid", -5, WRITE, groups::setid).keys(&[key(2, UPDATES)])
            .doc("key group <id | $> [ENTRIESREAD count]", "Sets the id after which a group reads."),
        STREAM.command("xgroup|destroy", 4, WRITE, groups::destroy).keys(&[key(2, DELETES)])
            .doc("key group", "Removes a group."),
        STREAM.command("xgroup|createconsumer", 5, GROW, groups::createconsumer).keys(&[key(2, INSERTS)])
            .doc("key group consumer", "Makes a consumer."),
        STREAM.command("xgroup|delconsumer", 5, WRITE, groups::delconsumer).keys(&[key(2, DELETES)])
            .doc("key group consumer", "Removes a consumer with its pending entries."),
        STREAM.command("xgroup|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),
    STREAM.container("xinfo").doc("", "What a stream holds.").subcommands(&[
        STREAM.command("xinfo|stream", -3, READ, info::stream).keys(&[key(2, READS)])
            .doc("key [FULL [COUNT count]]", "Describes a stream."),
        STREAM.command("xinfo|groups", 3, READ, info::groups).keys(&[key(2, READS)])
            .doc("key", "Describes a stream's groups."),
        STREAM.command("xinfo|consumers", 4, READ, info::consumers).keys(&[key(2, READS)]).tips(&[VARIES])
            .doc("key group", "Describes a group's consumers."),
        STREAM.command("xinfo|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),
];
