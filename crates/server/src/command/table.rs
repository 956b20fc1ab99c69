//! Every command. Dispatch, `COMMAND`, the `HELP` subcommands and the list in `docs/commands.md`
//! all come from here.

use super::spec::{Categories, Command, Flags, Group, KeySpec, Scope};
use super::{
    client, config, connection, expiry, info, introspection, keys, login, numbers, owner,
    persistence, scan, strings,
};

const STRING: Group = Group("string", Categories::STRING);
const GENERIC: Group = Group("generic", Categories::KEYSPACE);
const CONNECTION: Group = Group("connection", Categories::CONNECTION);
const SERVER: Group = Group("server", Categories::NONE);

const READ: Flags = Flags::READONLY;
const FAST_READ: Flags = READ.and(Flags::FAST);
const WRITE: Flags = Flags::WRITE;
const FAST_WRITE: Flags = WRITE.and(Flags::FAST);
const GROW: Flags = WRITE.and(Flags::DENY_OOM);
const FAST_GROW: Flags = GROW.and(Flags::FAST);
const ANY_TIME: Flags = Flags::LOADING.and(Flags::STALE);
const FAST_ANY_TIME: Flags = ANY_TIME.and(Flags::FAST);
const UNSCRIPTED: Flags = ANY_TIME.and(Flags::NO_SCRIPT);
const SET_UP: Flags = UNSCRIPTED.and(Flags::ALLOW_BUSY);
const HANDSHAKE: Flags = SET_UP.and(Flags::FAST).and(Flags::NO_AUTH);
const OWNERS: Flags = Flags::ADMIN.and(Flags::NO_SCRIPT).and(Flags::NO_AUTH).and(Flags::NO_MULTI);
const SAVES: Flags = Flags::ADMIN.and(Flags::NO_SCRIPT).and(Flags::NO_ASYNC_LOADING);

const RISKY_KEYSPACE: Categories = Categories::KEYSPACE.and(Categories::DANGEROUS);

const fn key(first: usize, usage: &'static [&'static str]) -> KeySpec {
    KeySpec { first, step: None, usage }
}

const fn every(step: usize, usage: &'static [&'static str]) -> KeySpec {
    KeySpec { first: 1, step: Some(step), usage }
}

const INSPECTS: &[&str] = &["RO"];
const READS: &[&str] = &["RO", "access"];
const UPDATES: &[&str] = &["RW", "update"];
pub(super) const EXCHANGES: &[&str] = &["RW", "access", "update"];
const TAKES: &[&str] = &["RW", "access", "delete"];
const CREATES: &[&str] = &["OW", "insert"];
pub(super) const OVERWRITES: &[&str] = &["OW", "update"];
const REMOVES: &[&str] = &["RM", "delete"];
/// [`EXCHANGES`] with the `GET` option, and [`OVERWRITES`] without.
pub(super) const SETS: &[&str] = &["RW", "access", "update", "variable_flags"];

const VARIES: &str = "nondeterministic_output";
const UNORDERED: &str = "nondeterministic_output_order";
const BY_KEY: &str = "request_policy:multi_shard";
const TO_SHARDS: &str = "request_policy:all_shards";
const TO_NODES: &str = "request_policy:all_nodes";
const ALL_OK: &str = "response_policy:all_succeeded";
const SUM: &str = "response_policy:agg_sum";
const MIN: &str = "response_policy:agg_min";
const SPECIAL: &str = "response_policy:special";

#[rustfmt::skip]
pub(super) static COMMANDS: &[Command] = &[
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
    STRING.command("append", 3, FAST_GROW, strings::append).keys(&[key(1, &["RW", "insert"])])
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

    GENERIC.command("del", -2, WRITE, keys::del).keys(&[every(1, REMOVES)]).tips(&[BY_KEY, SUM])
        .doc("key ...", "Removes keys."),
    GENERIC.command("unlink", -2, FAST_WRITE, keys::del).keys(&[every(1, REMOVES)]).tips(&[BY_KEY, SUM])
        .doc("key ...", "Removes keys, as DEL does."),
    GENERIC.command("exists", -2, FAST_READ, keys::exists).keys(&[every(1, INSPECTS)]).tips(&[BY_KEY, SUM])
        .doc("key ...", "Counts the keys that exist."),
    GENERIC.command("touch", -2, FAST_READ, keys::touch).keys(&[every(1, INSPECTS)]).tips(&[BY_KEY, SUM])
        .doc("key ...", "Marks keys as used, for eviction."),
    GENERIC.command("type", 2, FAST_READ, keys::kind).keys(&[key(1, INSPECTS)])
        .doc("key", "Names the type of a value."),
    GENERIC.command("rename", 3, WRITE, keys::rename).keys(&[key(1, TAKES), key(2, OVERWRITES)])
        .doc("key newkey", "Gives a value another key."),
    GENERIC.command("renamenx", 3, FAST_WRITE, keys::renamenx).keys(&[key(1, TAKES), key(2, CREATES)])
        .doc("key newkey", "Gives a value another key, if that one is new."),
    GENERIC.command("copy", -3, GROW, keys::copy).keys(&[key(1, READS), key(2, OVERWRITES)]).scope(Scope::Store)
        .doc("key newkey [DB index] [REPLACE]", "Copies a value with its expiry."),
    GENERIC.command("move", 3, FAST_WRITE, keys::move_key).keys(&[key(1, EXCHANGES)]).scope(Scope::Store)
        .doc("key index", "Moves a key to another database."),
    GENERIC.command("keys", 2, READ, scan::keys).scope(Scope::Store).acl(RISKY_KEYSPACE).tips(&[TO_SHARDS, UNORDERED])
        .doc("pattern", "Lists all keys that match."),
    GENERIC.command("scan", -2, READ, scan::scan).scope(Scope::Store).tips(&[VARIES, "request_policy:special", SPECIAL])
        .doc("cursor [MATCH pattern] [COUNT count] [TYPE type]", "Lists keys, a few a call."),
    GENERIC.command("randomkey", 1, READ, scan::randomkey).scope(Scope::Store).tips(&[TO_SHARDS, SPECIAL, VARIES])
        .doc("", "Picks a key at random."),
    GENERIC.command("expire", -3, FAST_WRITE, expiry::expire).keys(&[key(1, UPDATES)])
        .doc("key seconds [NX | XX | GT | LT]", "Makes a key expire after some seconds."),
    GENERIC.command("pexpire", -3, FAST_WRITE, expiry::pexpire).keys(&[key(1, UPDATES)])
        .doc("key milliseconds [NX | XX | GT | LT]", "Makes a key expire after some milliseconds."),
    GENERIC.command("expireat", -3, FAST_WRITE, expiry::expireat).keys(&[key(1, UPDATES)])
        .doc("key unix-seconds [NX | XX | GT | LT]", "Makes a key expire at a time in seconds."),
    GENERIC.command("pexpireat", -3, FAST_WRITE, expiry::pexpireat).keys(&[key(1, UPDATES)])
        .doc("key unix-milliseconds [NX | XX | GT | LT]", "Makes a key expire at a time in milliseconds."),
    GENERIC.command("ttl", 2, FAST_READ, expiry::ttl).keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key", "Answers the seconds until a key expires."),
    GENERIC.command("pttl", 2, FAST_READ, expiry::pttl).keys(&[key(1, READS)]).tips(&[VARIES])
        .doc("key", "Answers the milliseconds until a key expires."),
    GENERIC.command("expiretime", 2, FAST_READ, expiry::expiretime).keys(&[key(1, READS)])
        .doc("key", "Answers when a key expires, in seconds."),
    GENERIC.command("pexpiretime", 2, FAST_READ, expiry::pexpiretime).keys(&[key(1, READS)])
        .doc("key", "Answers when a key expires, in milliseconds."),
    GENERIC.command("persist", 2, FAST_WRITE, expiry::persist).keys(&[key(1, UPDATES)])
        .doc("key", "Takes away a key's expiry."),
    GENERIC.command("wait", 3, Flags::BLOCKING, connection::wait).acl(Categories::CONNECTION).tips(&[TO_SHARDS, MIN])
        .doc("replicas timeout", "Waits for replicas, of which there are none."),
    GENERIC.command("waitaof", 4, Flags::BLOCKING, connection::waitaof).scope(Scope::Alone).acl(Categories::CONNECTION).tips(&[TO_SHARDS, MIN])
        .doc("local replicas timeout", "Waits until the log is synced and witnessed."),

    CONNECTION.command("ping", -1, Flags::FAST, connection::ping).tips(&[TO_SHARDS, ALL_OK])
        .doc("[message]", "Answers PONG, or the message."),
    CONNECTION.command("echo", 2, FAST_ANY_TIME, connection::echo)
        .doc("message", "Answers the message."),
    CONNECTION.command("hello", -1, HANDSHAKE, connection::hello).scope(Scope::Session)
        .doc("[version [AUTH username password] [SETNAME name]]", "Chooses RESP2 or RESP3 and describes the server."),
    CONNECTION.command("auth", -2, HANDSHAKE, login::auth).scope(Scope::Session)
        .doc("[username] password", "Logs in, as the user default if none is named."),
    CONNECTION.command("select", 2, FAST_ANY_TIME.and(Flags::ALLOW_BUSY), connection::select).scope(Scope::Session)
        .doc("index", "Chooses one of the 16 databases."),
    CONNECTION.command("quit", -1, HANDSHAKE, connection::quit)
        .doc("", "Closes the connection after its replies."),
    CONNECTION.command("reset", 1, HANDSHAKE, connection::reset).scope(Scope::Session)
        .doc("", "Returns the connection to its first state."),
    CONNECTION.container("client").doc("", "Settings of this connection.").subcommands(&[
        CONNECTION.command("client|id", 2, SET_UP, client::id)
            .doc("", "Answers the connection's number."),
        CONNECTION.command("client|setname", 3, SET_UP, client::setname).scope(Scope::Settings).tips(&[TO_NODES, ALL_OK])
            .doc("name", "Names the connection."),
        CONNECTION.command("client|getname", 2, SET_UP, client::getname)
            .doc("", "Answers the connection's name."),
        CONNECTION.command("client|setinfo", 4, SET_UP, client::setinfo).scope(Scope::Settings).tips(&[TO_NODES, ALL_OK])
            .doc("<LIB-NAME name | LIB-VER release>", "Records which client library is in use."),
        CONNECTION.command("client|capa", -3, SET_UP, client::capa).scope(Scope::Settings)
            .doc("capability ...", "Records what the client can handle."),
        CONNECTION.command("client|info", 2, UNSCRIPTED, client::info).tips(&[VARIES])
            .doc("", "Describes the connection."),
        CONNECTION.command("client|reply", 3, SET_UP.and(Flags::NO_MULTI), client::reply).scope(Scope::Settings)
            .doc("<ON | OFF | SKIP>", "Turns replies on or off, or skips the next."),
        CONNECTION.command("client|no-touch", 3, SET_UP, client::no_touch).scope(Scope::Settings)
            .doc("<ON | OFF>", "Keeps this connection's reads from counting for eviction."),
        CONNECTION.command("client|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),

    SERVER.command("dbsize", 1, FAST_READ, keys::dbsize).scope(Scope::Store).acl(Categories::KEYSPACE).tips(&[TO_SHARDS, SUM])
        .doc("", "Counts the keys of the database."),
    SERVER.command("flushdb", -1, WRITE, keys::flushdb).scope(Scope::Store).acl(RISKY_KEYSPACE).tips(&[TO_SHARDS, ALL_OK])
        .doc("[ASYNC | SYNC]", "Empties the database."),
    SERVER.command("flushall", -1, WRITE, keys::flushall).scope(Scope::Store).acl(RISKY_KEYSPACE).tips(&[TO_SHARDS, ALL_OK])
        .doc("[ASYNC | SYNC]", "Empties all databases."),
    SERVER.command("save", 1, SAVES.and(Flags::NO_MULTI), persistence::save)
        .doc("", "Writes a snapshot. Only this connection waits for it."),
    SERVER.command("bgsave", -1, SAVES, persistence::bgsave)
        .doc("[SCHEDULE]", "Starts a snapshot."),
    SERVER.command("bgrewriteaof", 1, SAVES, persistence::bgrewriteaof)
        .doc("", "Starts a snapshot, which compacts the log."),
    SERVER.command("lastsave", 1, FAST_ANY_TIME, persistence::lastsave).acl(Categories::ADMIN.and(Categories::DANGEROUS)).tips(&[VARIES])
        .doc("", "Answers the time of the last snapshot, in seconds."),
    SERVER.command("time", 1, FAST_ANY_TIME, info::time).tips(&[VARIES])
        .doc("", "Reads the trusted clock."),
    SERVER.command("info", -1, ANY_TIME, info::info).scope(Scope::Store).acl(Categories::DANGEROUS).tips(&[VARIES, TO_SHARDS, SPECIAL])
        .doc("[section] ...", "Reports the server's state and figures."),
    SERVER.container("config").doc("", "Settings of the server.").subcommands(&[
        SERVER.command("config|get", -3, UNSCRIPTED.and(Flags::ADMIN), config::get).scope(Scope::Store)
            .doc("pattern ...", "Reads the settings that match."),
        SERVER.command("config|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),
    SERVER.container("acl").doc("", "Users, whom the owner's policy defines.").subcommands(&[
        SERVER.command("acl|whoami", 2, UNSCRIPTED, login::whoami)
            .doc("", "Names the connection's user."),
        SERVER.command("acl|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),
    SERVER.container("sealkv").doc("", "The owner's commands, which the `sealkv` program sends.").subcommands(&[
        SERVER.command("sealkv|init", -3, OWNERS, owner::init).scope(Scope::Alone)
            .doc("policy [recovery-public-key]", "Gives an empty store an owner, and answers its id, its CA and the credential."),
        SERVER.command("sealkv|policy", -3, OWNERS, owner::policy).scope(Scope::Alone)
            .doc("credential [policy [expected-hash]]", "Answers the policy, or replaces it."),
        SERVER.command("sealkv|rotate", -2, OWNERS, owner::rotate).scope(Scope::Alone)
            .doc("[credential]", "Seals all data under new keys."),
        SERVER.command("sealkv|verify", -2, OWNERS, owner::verify).scope(Scope::Alone)
            .doc("[credential]", "Checks the whole arena and all files."),
        SERVER.command("sealkv|backup", -2, OWNERS, owner::backup).scope(Scope::Alone)
            .doc("[credential]", "Writes a snapshot for this connection to fetch, and answers its size."),
        SERVER.command("sealkv|fetch", 2, OWNERS, owner::fetch).scope(Scope::Alone)
            .doc("", "Answers the next piece of the backup, or null after the last."),
        SERVER.command("sealkv|restore", -3, OWNERS, owner::restore).scope(Scope::Alone)
            .doc("fingerprint [CREDENTIAL credential] [RECOVERY-KEY secret] [POLICY policy] [ALLOW-ROLLBACK] [ABANDON-WITNESS]",
                "Restores what the server was started with by --restore-from."),
        SERVER.command("sealkv|progress", -2, OWNERS.and(ANY_TIME), owner::progress).scope(Scope::Alone)
            .doc("[credential]", "Answers the running job's name, how much is done and the total, or null."),
        SERVER.command("sealkv|clock", -3, OWNERS, owner::clock).scope(Scope::Alone)
            .doc("RESET [credential]", "Sets the trusted clock to the host's, even backwards, and answers it in milliseconds."),
        SERVER.command("sealkv|help", 2, ANY_TIME, introspection::help)
            .doc("", "Lists the subcommands."),
    ]),
    SERVER.command("command", -1, ANY_TIME, introspection::info).acl(Categories::CONNECTION).tips(&[UNORDERED])
        .doc("", "Describes all commands.").subcommands(&[
        SERVER.command("command|count", 2, ANY_TIME, introspection::count).acl(Categories::CONNECTION)
            .doc("", "Counts the commands."),
        SERVER.command("command|info", -2, ANY_TIME, introspection::info).acl(Categories::CONNECTION).tips(&[UNORDERED])
            .doc("[name] ...", "Gives the arity, flags and key positions of commands."),
        SERVER.command("command|docs", -2, ANY_TIME, introspection::docs).acl(Categories::CONNECTION).tips(&[UNORDERED])
            .doc("[name] ...", "Gives the summary and arguments of commands."),
        SERVER.command("command|list", -2, ANY_TIME, introspection::list).acl(Categories::CONNECTION).tips(&[UNORDERED])
            .doc("[FILTERBY <MODULE name | ACLCAT category | PATTERN pattern>]", "Names the commands."),
        SERVER.command("command|getkeys", -3, ANY_TIME, introspection::getkeys).acl(Categories::CONNECTION)
            .doc("command [argument] ...", "Picks the keys out of a request."),
        SERVER.command("command|getkeysandflags", -3, ANY_TIME, introspection::getkeysandflags).acl(Categories::CONNECTION)
            .doc("command [argument] ...", "Picks the keys out of a request, with what it does to each."),
        SERVER.command("command|help", 2, ANY_TIME, introspection::help).acl(Categories::CONNECTION)
            .doc("", "Lists the subcommands."),
    ]),
];

const SLOTS: usize = 1024;

/// [`COMMANDS`] by the hash of their names, with linear probing.
static BY_NAME: [Option<&Command>; SLOTS] = {
    assert!(COMMANDS.len() <= SLOTS / 2);
    let mut slots = [None; SLOTS];
    let mut index = 0;
    while index < COMMANDS.len() {
        let mut slot = home_slot(COMMANDS[index].name.as_bytes());
        while slots[slot].is_some() {
            slot = (slot + 1) % SLOTS;
        }
        slots[slot] = Some(&COMMANDS[index]);
        index += 1;
    }
    slots
};

/// Takes the same time for a name of any length, and ignores letter case.
#[inline]
const fn home_slot(name: &[u8]) -> usize {
    let [first, second, .., last] = name else { return 0 };
    let sample = u32::from_le_bytes([*first, *second, *last, name.len() as u8]) | 0x0020_2020;
    (sample.wrapping_mul(0x9e37_79b1) >> (u32::BITS - SLOTS.ilog2())) as usize
}

/// The command of this name, in any letter case.
#[inline]
pub(super) fn find(name: &[u8]) -> Option<&'static Command> {
    let mut slot = home_slot(name);
    loop {
        let command = BY_NAME[slot]?;
        if name.eq_ignore_ascii_case(command.name.as_bytes()) {
            return Some(command);
        }
        slot = (slot + 1) % SLOTS;
    }
}
