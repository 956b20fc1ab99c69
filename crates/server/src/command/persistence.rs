//! Redis's commands for snapshots. A snapshot also compacts the log, so they all mean one job.

use sealkv_journal::{Job, Journal};

use super::call::is;
use super::{Call, Failure, Outcome};
use crate::connection::Wait;

fn journal<'c>(call: &Call<'c, '_>) -> Result<&'c Journal, Failure> {
    call.shared.journal().ok_or(Failure::NO_FOLDER)
}

pub(super) fn save(call: &mut Call) -> Outcome {
    call.session.wait = Some(Wait::Job(call.shared.request(Job::Snapshot)?));
    Ok(())
}

pub(super) fn bgsave(call: &mut Call) -> Outcome {
    match call.arguments {
        [_] if call.shared.is_saving() => {
            Err(Failure::new("ERR Background save already in progress"))
        }
        [_] => in_background(call, "Background saving"),
        [_, option] if is(option, "schedule") => in_background(call, "Background saving"),
        _ => Err(Failure::SYNTAX),
    }
}

pub(super) fn bgrewriteaof(call: &mut Call) -> Outcome {
    in_background(call, "Background append only file rewriting")
}

fn in_background(call: &mut Call, what: &str) -> Outcome {
    let must_wait = call.shared.is_saving() || journal(call)?.status().progress.is_some();
    call.shared.request(Job::Snapshot)?;
    call.reply.simple(format!("{what} {}", if must_wait { "scheduled" } else { "started" }));
    Ok(())
}

pub(super) fn lastsave(call: &mut Call) -> Outcome {
    call.reply.integer((journal(call)?.status().snapshot_time.0 / 1000) as i64);
    Ok(())
}
