//! Taking a store over.
//!
//! A start publishes a log file of its own, and then swaps the very record that it judged the folder
//! by for one with the next term and that file's head. The header is random, so from then on no copy
//! of the folder leads to the witness's head, and no older instance can move the witness.

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use super::stored::{Files, Stored};
use super::trace::Trace;
use crate::chain::{Point, Record};
use crate::journal::{Core, lock};
use crate::log::writer::Writer;
use crate::names::Name;
use crate::{Cause, Failure, MAX_TRANSFER, Refusal, Storage, witness};

const SWAP_TRIES: usize = 4;

/// `end` is where the engine's data ends. A warm start has no `trace`, and nothing to repair.
pub(super) fn take(
    core: &Core,
    stored: &Stored,
    end: Point,
    trace: Option<&Trace>,
) -> Result<(), Refusal> {
    let (storage, files) = (&*core.surroundings.storage, stored.files()?);
    // They are of no use, and may be what fills the disk.
    stored.listing.unfinished.iter().for_each(|name| drop(storage.remove(name)));
    if let Some(trace) = trace {
        let name = Name::Log(end.file);
        settle(storage, files, trace).map_err(|error| Failure::disk("sync", name, &error))?;
    }

    let mut writer = lock(&core.writer);
    let (terms, number) = (writer.terms.clone(), files.next_log());
    lock(&core.queue).position = end.position;
    core.set_base(files.snapshot.clone(), files.snapshot_len, 0);
    core.log_bytes.store(files.log_bytes, Relaxed);
    core.log_files.store(files.logs.len() as u64, Relaxed);
    writer.former = files.lineage.former;
    writer.owes_witness =
        files.lineage.founding.is_some() && trace.is_some_and(|it| it.last_used.is_none());
    writer.begin_segment(core, &terms, (number, end.position, end.link), 0)?;
    swap(core, &mut writer, files, end).inspect_err(|refusal| {
        // Unless a swap may yet arrive, nothing leads to the new file.
        if refusal.cause != Cause::WitnessAway {
            let _ = storage.remove(&Name::Log(number).to_string());
        }
    })?;
    drop(writer);

    if let Some(trace) = trace {
        cut_torn_tails(core, files, trace);
    }
    core.remove_obsolete_files();
    Ok(())
}

/// Makes what was read survive a loss of power. The last instance may have died before its sync, or
/// after a failed one, which leaves bytes that can be read and that no later sync would write.
fn settle(storage: &dyn Storage, files: &Files, trace: &Trace) -> io::Result<()> {
    if let Some((log, &(len, size))) = files.logs.last().zip(trace.lens.last()) {
        let file = storage.open(&log.name.to_string())?;
        // This frees what it had reserved.
        file.truncate(size)?;
        let witnessed =
            trace.found.filter(|found| found.0 == log.number).map_or(log.len, |found| found.1);
        let mut bytes = Vec::new();
        for offset in (witnessed..len).step_by(MAX_TRANSFER) {
            bytes.resize((len - offset).min(MAX_TRANSFER as u64) as usize, 0);
            file.read_at(offset, &mut bytes)?;
            file.write_at(offset, &bytes)?;
        }
        file.sync()?;
    }
    storage.sync()
}

fn swap(core: &Core, writer: &mut Writer, files: &Files, end: Point) -> Result<(), Refusal> {
    let head = writer.segment.as_ref().ok_or_else(|| core.trouble())?.start.head();
    let mut cause = String::from("the witness refuses every swap");
    for _ in 0..SWAP_TRIES {
        writer.claim.term = writer.record.map_or(1, |record| record.claim.term.saturating_add(1));
        let new = Record { claim: writer.claim, head };
        let swapped = witness::swap(&mut *writer.witness, writer.record.as_ref(), &new);
        let now = match swapped {
            Ok(true) => Some(new),
            _ => witness::read(&mut *writer.witness).map_err(Refusal::witness_away)?,
        };
        if now == Some(new) {
            writer.record = now;
            return Ok(());
        } else if now != writer.record {
            // The last instance's final swap came late, or it is still alive.
            let trace = Trace::follow(&*core.surroundings.storage, files, now.map(|it| it.head))?;
            trace.judge(files, now.as_ref())?;
            if trace.end != end {
                let text = "the log changed while the store was starting; stop whatever writes to the folder";
                return Err(Refusal::new(Cause::Forked, text));
            }
            writer.record = now;
        }
        cause = swapped.err().unwrap_or(cause);
    }
    Err(Refusal::witness_away(cause))
}

/// A tail that stays does no harm, since the next file says where this one ends.
fn cut_torn_tails(core: &Core, files: &Files, trace: &Trace) {
    for (log, &(len, size)) in
        files.logs.iter().zip(&trace.lens).filter(|(_, (len, size))| len < size)
    {
        let file = core.surroundings.storage.open(&log.name.to_string());
        if file.and_then(|file| file.truncate(len)).is_ok() {
            core.surroundings.observer.notice(&format!(
                "removed a torn tail of {} bytes from {}; nothing witnessed was in it",
                size - len,
                log.name
            ));
        }
    }
}
