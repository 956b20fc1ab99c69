//! The rows of the commands on transactions.

use super::words::*;
use crate::command::multi;

const QUICK: Flags = SET_UP.and(Flags::FAST);

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    TRANSACTIONS.command("multi", 1, QUICK.and(Flags::NO_MULTI), multi::multi).scope(Scope::Session)
        .doc("", "Starts to queue commands."),
    TRANSACTIONS.command("exec", 1, UNSCRIPTED.and(Flags::SKIP_COMMANDLOG), multi::exec).scope(Scope::Queue)
        .doc("", "Runs the queued commands as one, unless a watched key has changed."),
    TRANSACTIONS.command("discard", 1, QUICK, multi::discard).scope(Scope::Session)
        .doc("", "Drops the queued commands and the watches."),
    TRANSACTIONS.command("watch", -2, QUICK.and(Flags::NO_MULTI), multi::watch).keys(&[every(1, INSPECTS)])
        .doc("key ...", "Makes the next EXEC depend on these keys staying as they are."),
    TRANSACTIONS.command("unwatch", 1, QUICK, multi::unwatch)
        .doc("", "Drops the watches."),
];
