//! Snapshots, rotation, upgrades, backups and changes of terms.

use std::sync::Arc;

use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Keyspace, Locks, NoEffects, UnixMillis};

use super::rig::{Arenas, Machine, Owner, START, Store, config};
use crate::simulation::{MemoryFolder, MemoryWitness};
use crate::{
    BACKUP_NAME, Cause, Failure, Fsync, Job, Refusal, Report, Restore, State, Stored, Terms,
    fingerprint,
};

#[test]
fn the_log_is_compacted_without_being_asked() {
    let machine = Machine::with(Fsync::No);
    let store = machine.start();
    for _ in 0..200 {
        store.put("key", &[1; 1 << 20]).unwrap();
        store.pass_time();
        assert!(store.status().log_bytes < 66 << 20);
    }
    assert_eq!((store.status().snapshots, machine.names().len()), (3, 2));
    let on_disk: usize = machine.folder.files().values().map(Vec::len).sum();
    assert_eq!(on_disk as u64, store.status().log_bytes + store.status().snapshot_bytes);
}

#[test]
fn an_entry_replayed_during_a_snapshot_never_reaches_the_disk_and_a_restart_repairs_it() {
    let arenas = Arenas::default();
    let machine = Machine { arenas: Some(arenas.clone()), ..Machine::with(Fsync::Always) };
    let store = machine.start();
    store.fill(2000);
    let older = arenas.bytes();
    (0..2000).for_each(|n| store.put(&format!("key:{n}"), b"next value").unwrap());
    let (data, mut steps) = (store.data(), 0);
    *machine.watcher.interlude.lock().unwrap() = Some(Box::new(move || {
        steps += 1;
        if steps == 2 {
            arenas.put_back(&older);
        }
    }));
    assert!(matches!(store.run(Job::Snapshot), Err(Failure::Integrity(_))));
    assert_eq!(machine.names(), ["log-00000001", "log-00000002", "snapshot-00000001"]);
    store.close().unwrap();
    assert!(machine.start().data() == data);
}

#[test]
fn no_file_holds_plaintext() {
    let mut machine = Machine { arenas: Some(Arenas::default()), ..Machine::default() };
    machine.terms.charter = b"secret charter".to_vec().into();
    let store = machine.start();
    store.amend(machine.terms.clone(), None).unwrap();
    store.put("secret key", &b"secret value".repeat(1000)).unwrap();
    store.run(Job::Snapshot).unwrap();
    store.put("secret key 2", b"secret value").unwrap();
    store.close().unwrap();
    assert_eq!(machine.names().len(), 3);
    assert!(
        machine.folder.files().values().all(|bytes| !bytes.windows(6).any(|it| it == b"secret"))
    );
}

#[test]
fn a_rotation_leaves_no_older_file_no_older_key_and_no_deleted_data() {
    let machine = Machine::default();
    let store = machine.start();
    store.fill(100);
    let key = store.engine().key(Keyspace(5), b"flushed").unwrap();
    store.change(|all| all.write_at(&key, 0, &[1; 1 << 20]).map(drop));
    store.run(Job::Snapshot).unwrap();
    store.change(|all| all.flush(Keyspace(5)));
    let before = machine.folder.files().into_values().collect::<Vec<_>>().concat();

    store.run(Job::Rotate).unwrap();
    assert_eq!(store.engine().retired_keys(), 0);
    let after = machine.folder.files().into_values().collect::<Vec<_>>().concat();
    assert!(after.len() < 10_000);
    let older: std::collections::HashSet<_> = before.chunks(32).collect();
    // The store's id, and the bytes around it, are all that the files share.
    assert!(
        after.windows(32).filter(|it| older.contains(it) && !it.starts_with(b"sealkv")).count()
            == 0
    );
    assert_eq!(machine.start().data().len(), 100);
}

#[test]
fn after_an_upgrade_the_older_version_opens_nothing() {
    let old = Machine { arenas: Some(Arenas::default()), ..Machine::default() };
    let store = old.start();
    store.fill(10);
    store.close().unwrap();
    let before = old.names();

    let new = Machine { sealer: old.sealer.at(0, 1), ..old.clone() };
    assert_eq!(new.start().data().len(), 10);
    assert!(new.names().iter().all(|name| !before.contains(name)));
    assert_eq!(old.refusal(), Cause::WrongKey);
    assert_eq!(new.start().data().len(), 10);
}

#[test]
fn time_never_runs_backwards_across_starts_unless_it_is_reset() {
    let machine = Machine::default();
    let (store, later) = (machine.start(), UnixMillis(START.0 + 5000));
    store.tick(later, 0);
    store.close().unwrap();
    let store = machine.start();
    assert_eq!(store.time(), later);
    store.reset_time(START);
    store.sync().unwrap();
    assert_eq!(machine.start().time(), START);
}

fn chartered(charter: &[u8], fsync: Fsync) -> Terms {
    Terms {
        fsync,
        charter: charter.to_vec().into(),
        escrow: Some(Arc::new(Owner(1))),
        ..Terms::default()
    }
}

#[test]
fn a_change_of_terms_cannot_be_rolled_back_and_takes_effect_at_once() {
    let machine = Machine::with(Fsync::No);
    let store = machine.start();
    store.fill(1);
    let older = machine.fork();
    store.amend(chartered(b"strict", Fsync::Always), None).unwrap();
    assert!(store.submit("key", b"value") > store.released());
    assert_eq!(Stored::read(machine.surroundings()).unwrap().charter(), b"strict");
    assert_eq!(older.refusal(), Cause::Older);
}

#[test]
fn a_change_of_terms_cannot_name_another_witness() {
    let machine = Machine::default();
    let (store, mirror) = (machine.start(), MemoryWitness::default());
    mirror.set_record(machine.witness.record());
    let refused = store.amend(chartered(b"moved", Fsync::No), Some(Box::new(mirror)));
    assert!(matches!(refused, Err(Failure::Unavailable(text)) if text.contains("another witness")));
    assert_eq!(Stored::read(machine.surroundings()).unwrap().charter(), b"");
}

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
) -> Result<Report, Refusal> {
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

    assert!(!restore(&backup, &target, None, true).unwrap().is_current);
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

    assert!(restore(&machine.folder, &target, Some(&machine), false).unwrap().is_current);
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

#[test]
fn a_snapshot_that_was_changed_is_not_exported_and_a_check_replaces_it() {
    let machine = Machine::default();
    let store = machine.start();
    store.fill(100);
    store.run(Job::Snapshot).unwrap();
    store.run(Job::Verify).unwrap();
    let mut bytes = machine.folder.files().remove("snapshot-00000002").unwrap();
    bytes[2000] ^= 1;
    machine.folder.put("snapshot-00000002", &bytes);

    let mut export = store.export().unwrap();
    export.next_piece().unwrap();
    assert!(matches!(export.next_piece(), Err(Failure::Integrity(_))));
    assert!(matches!(store.run(Job::Verify), Err(Failure::Integrity(_))));
    store.run(Job::Verify).unwrap();
    assert_eq!(machine.start().data().len(), 100);
}
