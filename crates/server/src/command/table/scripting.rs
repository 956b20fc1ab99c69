//! The rows of the commands on scripts and functions.

use super::words::*;
use crate::command::{functions, introspection, script_host, scripts};

const PLAIN: Flags = Flags::NO_SCRIPT;
const CACHES: Flags = PLAIN.and(Flags::STALE);
const RUNS: Flags = CACHES.and(Flags::SKIP_MONITOR).and(Flags::NO_MANDATORY_KEYS);
const URGENT: Flags = PLAIN.and(Flags::ALLOW_BUSY);

const ONE_OK: &str = "response_policy:one_succeeded";

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    SCRIPTING.command("eval", -3, RUNS, scripts::eval::<false>).scope(Scope::Script).keys(&[counted(2, EXCHANGES)])
        .doc("script numkeys [key] ... [arg] ...", "Runs a Lua script, and caches it."),
    SCRIPTING.command("eval_ro", -3, RUNS.and(READ), scripts::eval::<true>).scope(Scope::Script).keys(&[counted(2, READS)])
        .doc("script numkeys [key] ... [arg] ...", "Runs a script that may not write."),
    SCRIPTING.command("evalsha", -3, RUNS, scripts::evalsha::<false>).scope(Scope::Script).keys(&[counted(2, EXCHANGES)])
        .doc("sha1 numkeys [key] ... [arg] ...", "Runs a cached script."),
    SCRIPTING.command("evalsha_ro", -3, RUNS.and(READ), scripts::evalsha::<true>).scope(Scope::Script).keys(&[counted(2, READS)])
        .doc("sha1 numkeys [key] ... [arg] ...", "Runs a cached script that may not write."),
    SCRIPTING.command("fcall", -3, RUNS, functions::fcall::<false>).scope(Scope::Script).keys(&[counted(2, EXCHANGES)])
        .doc("function numkeys [key] ... [arg] ...", "Runs a function of a library."),
    SCRIPTING.command("fcall_ro", -3, RUNS.and(READ), functions::fcall::<true>).scope(Scope::Script).keys(&[counted(2, READS)])
        .doc("function numkeys [key] ... [arg] ...", "Runs a function that has the flag no-writes."),
    SCRIPTING.container("script").doc("", "The cache of scripts.").subcommands(&[
        SCRIPTING.command("script|load", 3, CACHES, scripts::load).tips(&[TO_NODES, ALL_OK])
            .doc("script", "Caches a script, and answers its SHA-1."),
        SCRIPTING.command("script|exists", -3, CACHES, scripts::exists).tips(&[TO_SHARDS, "response_policy:agg_logical_and"])
            .doc("sha1 ...", "Tells which scripts are cached."),
        SCRIPTING.command("script|flush", -2, CACHES, scripts::flush).tips(&[TO_NODES, ALL_OK])
            .doc("[ASYNC|SYNC]", "Empties the cache."),
        SCRIPTING.command("script|kill", 2, URGENT, script_host::kill::<false>).tips(&[TO_SHARDS, ONE_OK])
            .doc("", "Ends a script that runs on another thread and has not written."),
        SCRIPTING.command("script|debug", -3, PLAIN, scripts::debug)
            .doc("NO", "Leaves the debugger off. There is none to turn on."),
        SCRIPTING.command("script|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),
    SCRIPTING.container("function").doc("", "The libraries of functions.").subcommands(&[
        SCRIPTING.command("function|load", -3, PLAIN.and(GROW), functions::load).scope(Scope::Script).tips(&[TO_SHARDS, ALL_OK])
            .doc("[REPLACE] code", "Stores a library, and answers its name."),
        SCRIPTING.command("function|delete", 3, PLAIN.and(WRITE), functions::delete).scope(Scope::Script).tips(&[TO_SHARDS, ALL_OK])
            .doc("library", "Removes a library."),
        SCRIPTING.command("function|flush", -2, PLAIN.and(WRITE), functions::flush).scope(Scope::Script).tips(&[TO_SHARDS, ALL_OK])
            .doc("[ASYNC|SYNC]", "Removes all libraries."),
        SCRIPTING.command("function|list", -2, PLAIN, functions::list).scope(Scope::Script).tips(&[UNORDERED])
            .doc("[LIBRARYNAME pattern] [WITHCODE]", "Describes the libraries and their functions."),
        SCRIPTING.command("function|dump", 2, PLAIN, functions::dump).scope(Scope::Script)
            .doc("", "Answers all libraries as one payload."),
        SCRIPTING.command("function|restore", -3, PLAIN.and(GROW), functions::restore).scope(Scope::Script).tips(&[TO_SHARDS, ALL_OK])
            .doc("payload [FLUSH|APPEND|REPLACE]", "Stores the libraries of a payload."),
        SCRIPTING.command("function|stats", 2, URGENT, functions::stats).scope(Scope::Script).tips(&[VARIES, TO_SHARDS, SPECIAL])
            .doc("", "Counts libraries and functions, once no script runs."),
        SCRIPTING.command("function|kill", 2, URGENT, script_host::kill::<true>).tips(&[TO_SHARDS, ONE_OK])
            .doc("", "Ends a function that runs on another thread and has not written."),
        SCRIPTING.command("function|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),
];
