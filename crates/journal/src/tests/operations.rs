//! Snapshots, rotation, upgrades and changes of terms.

use std::sync::Arc;

use sealkv_store_core::{Keyspace, Locks, NoEffects, UnixMillis};

use super::rig::{Arenas, Machine, Owner, START};
use crate::simulation::{Fault, MemoryWitness};
use crate::{Cause, Failure, Fsync, Job, Stored, Terms};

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

pub fn chartered(charter: &[u8], fsync: Fsync) -> Terms {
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

#[test]
fn a_check_halfway_to_a_new_owner_raises_no_alarm() {
    let machine = Machine::default();
    let (store, mut effects) = (machine.start(), NoEffects);
    machine.folder.set_faults(|call| if call == "rename" { Fault::Before } else { Fault::None });
    let paused = store.pause();
    let mut all = store.engine().lock(Locks::ALL, START, &mut effects);
    let adopted = paused.adopt(&mut all, Terms::default(), Box::new(MemoryWitness::default()));
    drop(all);
    assert!(matches!(adopted, Err(Failure::Unconfirmed(_))));
    assert!(matches!(store.run(Job::Verify), Err(Failure::Unavailable(_))));
}

#[test]
fn a_change_of_terms_that_failed_cannot_be_brought_back() {
    let machine = Machine::with(Fsync::Always);
    let (store, kept) = (machine.start(), Arc::new(std::sync::Mutex::new(None)));
    let (slot, folder) = (Arc::clone(&kept), machine.folder.clone());
    machine.folder.set_faults(move |call| match folder.files().remove("log-00000002.new") {
        Some(header) if call == "sync" => {
            slot.lock().unwrap().replace(header).map_or(Fault::Before, |_| Fault::None)
        }
        _ => Fault::None,
    });
    assert!(matches!(
        store.amend(chartered(b"lax", Fsync::No), None),
        Err(Failure::Unavailable(_))
    ));
    machine.folder.put("log-00000002", &kept.lock().unwrap().take().unwrap());
    assert_eq!(machine.refusal(), Cause::Forked);
}
