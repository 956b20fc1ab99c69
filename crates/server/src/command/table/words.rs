//! The words in which rows are written. A file of rows imports them all.

pub(in crate::command) use crate::command::key_spec::{
    after_keyword, counted, every, key, range, unknown,
};
pub(in crate::command) use crate::command::spec::{Categories, Command, Flags, Group, Scope};

pub const STRING: Group = Group("string", Categories::STRING);
pub const GENERIC: Group = Group("generic", Categories::KEYSPACE);
pub const HASH: Group = Group("hash", Categories::HASH);
pub const LIST: Group = Group("list", Categories::LIST);
pub const SET: Group = Group("set", Categories::SET);
pub const SORTED_SET: Group = Group("sorted-set", Categories::SORTED_SET);
pub const STREAM: Group = Group("stream", Categories::STREAM);
pub const BITMAP: Group = Group("bitmap", Categories::BITMAP);
pub const HYPERLOGLOG: Group = Group("hyperloglog", Categories::HYPERLOGLOG);
pub const GEO: Group = Group("geo", Categories::GEO);
pub const PUBSUB: Group = Group("pubsub", Categories::NONE);
pub const TRANSACTIONS: Group = Group("transactions", Categories::TRANSACTION);
pub const SCRIPTING: Group = Group("scripting", Categories::SCRIPTING);
pub const CONNECTION: Group = Group("connection", Categories::CONNECTION);
pub const SERVER: Group = Group("server", Categories::NONE);

pub const READ: Flags = Flags::READONLY;
pub const FAST_READ: Flags = READ.and(Flags::FAST);
pub const WRITE: Flags = Flags::WRITE;
pub const FAST_WRITE: Flags = WRITE.and(Flags::FAST);
pub const GROW: Flags = WRITE.and(Flags::DENY_OOM);
pub const FAST_GROW: Flags = GROW.and(Flags::FAST);
pub const ANY_TIME: Flags = Flags::LOADING.and(Flags::STALE);
pub const FAST_ANY_TIME: Flags = ANY_TIME.and(Flags::FAST);
pub const UNSCRIPTED: Flags = ANY_TIME.and(Flags::NO_SCRIPT);
pub const ADMINISTERS: Flags = UNSCRIPTED.and(Flags::ADMIN);
pub const SET_UP: Flags = UNSCRIPTED.and(Flags::ALLOW_BUSY);
pub const HANDSHAKE: Flags = SET_UP.and(Flags::FAST).and(Flags::NO_AUTH);
pub const OWNERS: Flags =
    Flags::ADMIN.and(Flags::NO_SCRIPT).and(Flags::NO_AUTH).and(Flags::NO_MULTI);
pub const SAVES: Flags = Flags::ADMIN.and(Flags::NO_SCRIPT).and(Flags::NO_ASYNC_LOADING);

pub const RISKY_KEYSPACE: Categories = Categories::KEYSPACE.and(Categories::DANGEROUS);

pub const INSPECTS: &[&str] = &["RO"];
pub const READS: &[&str] = &["RO", "access"];
pub const UPDATES: &[&str] = &["RW", "update"];
pub const INSERTS: &[&str] = &["RW", "insert"];
pub const DELETES: &[&str] = &["RW", "delete"];
pub const EXCHANGES: &[&str] = &["RW", "access", "update"];
pub const TAKES: &[&str] = &["RW", "access", "delete"];
pub const CREATES: &[&str] = &["OW", "insert"];
pub const OVERWRITES: &[&str] = &["OW", "update"];
pub const REMOVES: &[&str] = &["RM", "delete"];
/// For `SET`, [`EXCHANGES`] with the `GET` option and [`OVERWRITES`] without. For `BITFIELD`,
/// [`READS`] if it only reads and otherwise [`EXCHANGES`].
pub const SETS: &[&str] = &["RW", "access", "update", "variable_flags"];

pub const VARIES: &str = "nondeterministic_output";
pub const UNORDERED: &str = "nondeterministic_output_order";
pub const BY_KEY: &str = "request_policy:multi_shard";
pub const TO_SHARDS: &str = "request_policy:all_shards";
pub const TO_NODES: &str = "request_policy:all_nodes";
pub const ALL_OK: &str = "response_policy:all_succeeded";
pub const SUM: &str = "response_policy:agg_sum";
pub const MIN: &str = "response_policy:agg_min";
pub const SPECIAL: &str = "response_policy:special";
