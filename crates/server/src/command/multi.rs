//! Refusing transactions whole.
//!
//! Clients send `MULTI`, the commands and `EXEC` before they read a reply. If `MULTI` alone were
//! refused, the commands would run while the client reports a failure, and a retry would repeat them.

use super::Failure;
use super::call::is;
use crate::connection::Session;

/// The error for a command that starts or is part of a transaction.
#[cold]
pub(super) fn refusal(name: &[u8], session: &mut Session) -> Option<Failure> {
    let leaves = is(name, "reset") || is(name, "quit");
    let inside = (session.in_refused_multi || is(name, "multi")) && !leaves;
    session.in_refused_multi = inside && !is(name, "exec") && !is(name, "discard");
    inside.then_some(Failure::new(
        "ERR this version has no transactions, so nothing from MULTI to EXEC or DISCARD is run; \
         in redis-py use pipeline(transaction=False)",
    ))
}
