//! Backups, restores and moves.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Locks, NoEffects};

use super::operations::chartered;
use super::rig::{Machine, Owner, START, Store, config};
use crate::simulation::{Fault, MemoryFolder, MemoryWitness};
use crate::{
    BACKUP_NAME, Cause, Fsync, Job, Refusal, Restore, Restored, State, Stored, fingerprint,
};

/// A store that has been given to an owner, with a witness of the owner's.
fn owned() -> (Machine, Store) {
    let unowned = Machine::default();
    let (store, before, mut effects) = (unowned.start(), unowned.fork(), NoEffects);
    let terms = chartered(b"owned", Fsync::Always);
    let machine = Machine { witness: MemoryWitness::default(), terms: terms.clone(), ..unowned };
    let paused = store.pause();
    let mut all = store.engine().lock(Locks::ALL, START, &mut effects);
    all.start_afresh(&machine.surroundings().seed().unwrap()).unwrap();
    paused.adopt(&mut all, terms, Box::new(machine.witness.clone())).unwrap();
    drop(all);
    assert_eq!(before.refusal(), Cause::Older);
    store.put("token", b"unspent").unwrap();
    (machine, store)
}

fn backup(store: &Store) -> MemoryFolder {
    store.run(Job::Snapshot).unwrap();
    let (mut export, mut bytes) = (store.export().unwrap(), Vec::new());
    while let Some(piece) = export.next_piece().unwrap() {
        bytes.extend_from_slice(piece);
    }
    assert_eq!(bytes.len() as u64, export.size());
    let folder = MemoryFolder::default();
    folder.put(BACKUP_NAME, &bytes);
    folder
}

/// Restores `source` on another machine, which has `target`'s witness.
fn restore(
    source: &MemoryFolder,
    target: &Machine,
    former: Option<&Machine>,
    allow_rollback: bool,
) -> Result<Restored, Refusal> {
    let surroundings = Machine { folder: source.clone(), ..target.clone() }.surroundings();
    assert_eq!(Stored::read(surroundings.clone()).err().unwrap().cause, Cause::WrongKey);
    assert_eq!(
        Stored::recover(surroundings.clone(), &Owner(2)).err().unwrap().cause,
        Cause::WrongKey
    );
    let stored = Stored::recover(surroundings, &Owner(1))?;
    assert_eq!((stored.fingerprint(), stored.charter()), (fingerprint(source)?, &b"owned"[..]));
    let order = Restore {
        target: target.surroundings(),
        terms: target.terms.clone(),
        witness: Box::new(target.witness.clone()),
        former_witness: former.map(|former| Box::new(former.witness.clone()) as _),
        allow_rollback,
    };
    stored.restore(order, &config(), &mut HeapSource)
}

fn elsewhere(machine: &Machine) -> Machine {
    Machine { folder: MemoryFolder::default(), sealer: machine.sealer.at(9, 0), ..machine.clone() }
}

#[test]
fn a_restored_backup_fences_the_old_store() {
    let (machine, store) = owned();
    let (backup, target) = (backup(&store), elsewhere(&machine));
    store.put("token", b"spent").unwrap();
    assert_eq!(restore(&backup, &target, None, false).unwrap_err().cause, Cause::Older);
    assert!(target.names().is_empty() && store.put("still", b"serving").is_ok());

    assert!(!restore(&backup, &target, None, true).unwrap().report.is_current);
    assert!(store.put("no", b"more").is_err() && store.state() == State::Fenced);
    assert!(machine.refusal().is_tampering());
    assert_eq!(target.start().get("token").unwrap(), b"unspent");
    assert_eq!(restore(&backup, &target, None, true).unwrap_err().cause, Cause::Occupied);
}

#[test]
fn a_current_folder_moves_to_another_machine_and_witness_with_nothing_lost() {
    let (machine, store) = owned();
    let older = machine.folder.copy();
    store.put("token", b"spent").unwrap();
    let target = Machine { witness: MemoryWitness::default(), ..elsewhere(&machine) };
    assert_eq!(restore(&older, &target, Some(&machine), false).unwrap_err().cause, Cause::Older);
    assert_eq!(restore(&machine.folder, &target, None, false).unwrap_err().cause, Cause::Older);

    assert!(restore(&machine.folder, &target, Some(&machine), false).unwrap().report.is_current);
    assert_eq!(target.start().get("token").unwrap(), b"spent");
    assert_eq!(machine.refusal(), Cause::Older);
}

#[test]
fn a_backup_is_not_restored_over_another_stores_witness() {
    let ((machine, store), other) = (owned(), Machine::default());
    drop(Machine { sealer: machine.sealer.clone(), ..other.clone() }.start());
    let target = Machine { witness: other.witness, ..elsewhere(&machine) };
    assert_eq!(restore(&backup(&store), &target, None, true).unwrap_err().cause, Cause::Foreign);
}

#[test]
fn a_backup_never_starts_as_a_folder() {
    let (machine, store) = owned();
    let (folder, older) = (backup(&store), machine.folder.files());
    assert_eq!(Machine { folder, ..machine.clone() }.refusal(), Cause::Settings);
    let snapshot_alone =
        machine.edited(|files| files.retain(|name, _| name.starts_with("snapshot")));
    assert_eq!((older.len(), snapshot_alone.refusal()), (2, Cause::Missing));
}

fn with_new_witness(machine: &Machine) -> Machine {
    Machine { witness: MemoryWitness::default(), ..elsewhere(machine) }
}

#[test]
fn a_backup_from_before_a_move_is_restored_only_where_the_store_is_now() {
    let (machine, store) = owned();
    let (backup, moved) = (backup(&store), with_new_witness(&machine));
    restore(&machine.folder, &moved, Some(&machine), false).unwrap();
    let live = moved.start();
    for (target, former) in
        [(elsewhere(&machine), None), (with_new_witness(&machine), Some(&machine))]
    {
        assert_eq!(restore(&backup, &target, former, true).unwrap_err().cause, Cause::Foreign);
    }
    assert!(restore(&backup, &elsewhere(&moved), Some(&machine), true).unwrap().has_fenced);
    assert!(live.put("no", b"more").is_err());
}

#[test]
fn a_store_that_moves_back_retires_the_witness_between() {
    let (machine, _store) = owned();
    let moved = with_new_witness(&machine);
    restore(&machine.folder, &moved, Some(&machine), false).unwrap();
    let back = Machine { sealer: machine.sealer.at(8, 0), ..elsewhere(&machine) };
    restore(&moved.folder, &back, Some(&moved), false).unwrap();
    assert_eq!((moved.refusal(), back.start().data().len()), (Cause::Older, 1));
}

#[test]
fn a_rollback_goes_no_further_than_the_owners_copy() {
    let (machine, store) = owned();
    store.fill(50);
    let changed = machine.edited(|files| files.get_mut("log-00000002").unwrap()[1500] ^= 1);
    assert_eq!(fingerprint(&changed.folder), fingerprint(&machine.folder));
    let refusal = restore(&changed.folder, &elsewhere(&machine), None, true).unwrap_err();
    assert_eq!(refusal.cause, Cause::Damaged);
}

/// The host stops the restore at one step, with the former witness or the disk too gone from there on, and
/// keeps every file that it has seen.
#[test]
fn a_move_that_stops_at_any_step_leaves_one_store_and_can_be_done_again() {
    let mut steps = 1;
    for (step, witnesses_only) in (0..).flat_map(|step| [(step, false), (step, true)]) {
        if step == steps {
            break;
        }
        let (machine, _store) = owned();
        let (target, calls) = (with_new_witness(&machine), Arc::new(AtomicUsize::new(0)));
        let kept = Arc::new(Mutex::new(std::collections::BTreeMap::new()));
        let (counter, seen, folder) =
            (Arc::clone(&calls), Arc::clone(&kept), target.folder.clone());
        let former = machine.witness.clone();
        target.folder.set_faults(move |_| {
            seen.lock().unwrap().extend(folder.files());
            let has_stopped = counter.fetch_add(1, Relaxed) >= step;
            former.set_away(has_stopped);
            if has_stopped && !witnesses_only { Fault::Before } else { Fault::None }
        });
        let outcome = restore(&machine.folder, &target, Some(&machine), false);
        steps = steps.max(calls.load(Relaxed));
        target.folder.set_faults(|_| Fault::None);
        machine.witness.set_away(false);

        let from_drafts = target.edited(|files| {
            let kept = std::mem::take(&mut *kept.lock().unwrap());
            files.extend(kept.into_iter().map(|(name, bytes)| (name.replace(".new", ""), bytes)));
        });
        // An empty folder would be a new store.
        let has_drafts = !from_drafts.names().is_empty();
        let started =
            [has_drafts.then(|| from_drafts.try_start().ok()).flatten(), machine.try_start().ok()];
        let serving = started.iter().flatten().filter(|store| store.put("a", b"1").is_ok()).count();
        assert!(serving <= 1, "two stores after step {step}");
        assert!(outcome.is_err() || started[1].is_none());
        if started[0].is_none() && (target.names().is_empty() || target.try_start().is_err()) {
            let again = elsewhere(&target);
            restore(&machine.folder, &again, Some(&machine), false).unwrap();
            assert_eq!(again.start().get("token").unwrap(), b"unspent");
            assert!(machine.try_start().is_err());
        }
    }
    assert!(steps > 10);
}
