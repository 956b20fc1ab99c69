//! What a host can do to the files of a stopped store.

use super::rig::{Machine, Store};
use crate::chain::sha256;
use crate::{Cause, Fsync, Job, Stored};

/// A snapshot, and two log files after it.
fn stopped() -> Machine {
    let machine = Machine::with(Fsync::Always);
    let store = machine.start();
    store.fill(5);
    store.run(Job::Snapshot).unwrap();
    store.put("token", b"unspent").unwrap();
    store.close().unwrap();
    let store = machine.start();
    store.put("token", b"spent").unwrap();
    store.close().unwrap();
    assert_eq!(machine.names(), ["log-00000002", "log-00000003", "snapshot-00000002"]);
    machine
}

#[test]
fn every_changed_byte_is_refused() {
    let machine = stopped();
    for (name, bytes) in machine.folder.files() {
        for at in 0..bytes.len() {
            let changed =
                machine.edited(|files| files.get_mut(&name).unwrap()[at] ^= 1 << (at % 8));
            let cause = changed.refusal();
            assert!(matches!(cause, Cause::Damaged | Cause::Cut), "{name} at {at}: {cause:?}");
            let verified = Stored::read(changed.surroundings())
                .and_then(|stored| stored.verify(Some(&mut changed.witness.clone())));
            assert_eq!(verified.unwrap_err().cause, cause);
        }
    }
    assert_eq!(machine.start().get("token").unwrap(), b"spent");
}

#[test]
fn every_cut_is_refused() {
    let machine = stopped();
    for (name, bytes) in machine.folder.files() {
        for len in 0..bytes.len() {
            let cause =
                machine.edited(|files| files.get_mut(&name).unwrap().truncate(len)).refusal();
            assert!(matches!(cause, Cause::Damaged | Cause::Cut), "{name} at {len}: {cause:?}");
        }
    }
}

#[test]
fn a_header_that_is_changed_with_its_checksum_is_refused() {
    let machine = stopped();
    let len = |bytes: &[u8]| u32::from_le_bytes(bytes[12..16].try_into().unwrap()) as usize;
    for (name, bytes) in machine.folder.files() {
        let end = len(&bytes) - 8;
        for at in (8..12).chain(16..end) {
            let changed = machine.edited(|files| {
                let bytes = files.get_mut(&name).unwrap();
                bytes[at] ^= 2;
                let checksum = sha256(&[&bytes[..end]]);
                bytes[end..end + 8].copy_from_slice(&checksum[..8]);
            });
            assert_eq!(changed.refusal() == Cause::NewerFormat, at < 12);
        }
    }
}

#[test]
fn every_missing_file_is_refused() {
    let machine = stopped();
    let causes = machine
        .names()
        .into_iter()
        .map(|name| machine.edited(|files| drop(files.remove(&name))).refusal());
    assert_eq!(causes.collect::<Vec<_>>(), [Cause::Missing, Cause::Older, Cause::Missing]);
}

#[test]
fn an_emptied_folder_is_refused() {
    assert_eq!(stopped().edited(|files| files.clear()).refusal(), Cause::Emptied);
}

#[test]
fn an_older_folder_is_refused_whatever_happened_since() {
    let events: [fn(&Machine, Store); 4] = [
        |_, store| store.put("token", b"again").unwrap(),
        |_, store| store.run(Job::Snapshot).unwrap(),
        |_, store| store.close().unwrap(),
        |machine, _| drop(machine.start()),
    ];
    let causes = events.map(|event| {
        let machine = stopped();
        let (store, older) = (machine.start(), machine.fork());
        event(&machine, store);
        older.refusal()
    });
    assert_eq!(causes, [Cause::Cut, Cause::Older, Cause::Cut, Cause::Older]);
}

#[test]
fn a_file_of_another_store_is_refused_under_any_name() {
    let (machine, mut other) = (stopped(), Machine::default());
    other.sealer = machine.sealer.clone();
    let mut foreign = std::collections::BTreeMap::new();
    for _ in 0..5 {
        other.start().run(Job::Snapshot).unwrap();
        foreign.extend(other.folder.files());
        drop(other.start());
        foreign.extend(other.folder.files());
    }
    for (name, bytes) in foreign {
        let cause = machine.edited(|files| drop(files.insert(name.clone(), bytes))).refusal();
        assert_eq!(cause, Cause::Foreign, "{name}");
    }
    assert_eq!(Machine { folder: other.folder, ..machine }.refusal(), Cause::Foreign);
}

#[test]
fn files_that_are_swapped_are_refused() {
    let machine = stopped();
    let swapped = machine.edited(|files| {
        let second = files.insert("log-00000003".into(), files["log-00000002"].clone()).unwrap();
        files.insert("log-00000002".into(), second);
    });
    assert_eq!(swapped.refusal(), Cause::Damaged);
}

#[test]
fn a_wrong_key_is_refused() {
    let machine = stopped();
    assert_eq!(Machine { sealer: machine.sealer.at(1, 0), ..machine }.refusal(), Cause::WrongKey);
}

#[test]
fn a_lost_or_older_witness_is_refused() {
    let machine = Machine::default();
    drop(machine.start());
    let first = machine.witness.record();
    machine.witness.set_record(None);
    assert_eq!(machine.refusal(), Cause::WitnessBehind);

    machine.witness.set_record(first.clone());
    let store = machine.start();
    store.put("key", b"value").unwrap();
    store.sync().unwrap();
    let latest = machine.witness.record();
    machine.witness.set_record(first.clone());
    assert_eq!(machine.refusal(), Cause::WitnessBehind);
    assert!(store.sync().is_ok() && store.trouble().to_string().contains("older record"));

    machine.witness.set_record(latest);
    store.run(Job::Snapshot).unwrap();
    machine.witness.set_record(first);
    assert_eq!(machine.refusal(), Cause::WitnessBehind);
}

#[test]
fn an_absent_witness_is_refused() {
    let machine = stopped();
    machine.witness.set_away(true);
    assert_eq!(machine.refusal(), Cause::WitnessAway);
}

#[test]
fn a_torn_tail_is_repaired() {
    let machine = stopped();
    let whole = machine.folder.files()["log-00000003"].clone();
    let torn = machine.edited(|files| files.get_mut("log-00000003").unwrap().extend([9; 70]));
    assert_eq!(torn.start().get("token").unwrap(), b"spent");
    assert_eq!(torn.folder.files()["log-00000003"], whole);
    assert!(torn.has_noticed("torn tail of 70 bytes"));
}

#[test]
fn other_files_in_the_folder_are_left_alone() {
    let machine = stopped().edited(|files| drop(files.insert("log-1".into(), b"mine".into())));
    machine.start().run(Job::Snapshot).unwrap();
    assert_eq!(machine.folder.files()["log-1"], b"mine");
}
