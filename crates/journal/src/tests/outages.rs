//! A disk or a witness that fails for a while.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use sealkv_store_core::{Growth, Keyspace, MAX_VALUE_LEN};

use super::rig::{Machine, ROW};
use crate::simulation::Fault;
use crate::{Fsync, Job, State};

#[test]
fn while_the_witness_is_away_writes_fail_and_untouched_keys_are_settled() {
    let machine = Machine::with(Fsync::Always);
    let store = machine.start();
    store.put("old", b"1").unwrap();
    machine.witness.set_away(true);
    assert!(store.put("new", b"2").unwrap_err().to_string().contains("witness is away"));
    assert!(matches!(store.state(), State::Outage(_)));
    assert_eq!(
        [Some(&b"old"[..]), Some(b"new"), None].map(|key| store.is_settled(key)),
        [true, false, false]
    );

    machine.witness.set_away(false);
    store.pass_time();
    store.put("newer", b"3").unwrap();
    assert!(store.is_settled(None) && machine.has_noticed("accepted again"));
}

#[test]
fn without_fsync_only_snapshots_need_the_witness() {
    let machine = Machine::with(Fsync::No);
    let store = machine.start();
    machine.witness.set_away(true);
    for second in 1..20 {
        store.tick(store.time(), second * 1000);
        store.put("key", &vec![0; 5 << 20]).unwrap();
    }
    assert!(store.run(Job::Snapshot).is_err() && store.is_serving());
}

#[test]
fn everysec_is_witnessed_within_a_second() {
    let machine = Machine::with(Fsync::EverySec);
    let store = machine.start();
    let calls = machine.witness.calls();
    store.fill(100);
    assert_eq!(machine.witness.calls(), calls);
    store.pass_time();
    assert_eq!(store.status().unwitnessed_bytes, 0);
    machine.folder.lose_power(&mut |_| 0);
    assert_eq!(machine.start().data().len(), 100);
}

#[test]
fn everysec_is_capped_in_bytes_when_the_clock_stands_still() {
    let machine = Machine::with(Fsync::EverySec);
    let store = machine.start();
    machine.witness.set_away(true);
    let acknowledged = (0..100).take_while(|_| store.put("key", &[0; 1 << 20]).is_ok()).count();
    assert!((1..=16).contains(&acknowledged), "{acknowledged} MiB");
}

#[test]
fn a_full_disk_loses_nothing_acknowledged_at_any_level() {
    for fsync in [Fsync::Always, Fsync::EverySec, Fsync::No] {
        let machine = Machine::with(fsync);
        machine.folder.set_capacity(Some(3 << 20));
        let store = machine.start();
        let acknowledged =
            (0..1000).take_while(|n| store.put(&n.to_string(), &[1; 10_000]).is_ok()).count();
        assert!((200..315).contains(&acknowledged), "{fsync}: {acknowledged}");
        assert!(matches!(store.state(), State::Outage(cause) if cause.contains("No space left")));

        let after_a_crash = Machine { witness: Default::default(), ..machine.fork() };
        after_a_crash.witness.set_record(machine.witness.record());
        after_a_crash.folder.set_capacity(None);
        assert!(after_a_crash.start().data().len() >= acknowledged, "{fsync}");

        machine.folder.set_capacity(None);
        store.pass_time();
        store.put("more", b"room").unwrap();
    }
}

#[test]
fn a_transaction_larger_than_the_disk_and_the_queue_is_healed_by_a_snapshot() {
    let machine = Machine::with(Fsync::Always);
    let store = machine.start();
    machine.folder.set_capacity(Some(1 << 20));
    assert!(store.put("large", &vec![7; 20 << 20]).is_err());
    machine.folder.set_capacity(None);
    (0..3).for_each(|_| store.pass_time());
    store.put("small", b"1").unwrap();
    assert!(machine.start().data() == store.data());
}

#[test]
fn a_log_whose_sync_failed_is_never_trusted_again() {
    let machine = Machine::with(Fsync::Always);
    let store = machine.start();
    let fails = Arc::new(AtomicBool::new(true));
    machine.folder.set_faults(move |call| {
        if call == "sync" && fails.swap(false, Relaxed) { Fault::During } else { Fault::None }
    });
    assert!(store.put("first", b"1").unwrap_err().to_string().contains("cannot sync"));
    assert!(store.put("second", b"2").is_err());
    store.pass_time();
    store.put("third", b"3").unwrap();
    machine.folder.lose_power(&mut |_| 0);
    assert_eq!(machine.start().get("third").unwrap(), b"3");
}

#[test]
fn an_outage_names_its_latest_cause() {
    let machine = Machine::with(Fsync::Always);
    let store = machine.start();
    machine.folder.set_full(true);
    assert!(store.put("key", b"value").unwrap_err().to_string().contains("No space"));
    machine.folder.set_full(false);
    machine.witness.set_away(true);
    store.pass_time();
    assert!(store.trouble().to_string().contains("witness is away"));
}

#[test]
fn a_snapshot_replaces_a_log_that_cannot_grow() {
    let machine = Machine::with(Fsync::Always);
    let store = machine.start();
    let is_stuck = Arc::new(AtomicBool::new(true));
    machine.folder.set_faults(move |call| {
        is_stuck.fetch_and(call != "create", Relaxed);
        if call == "write" && is_stuck.load(Relaxed) { Fault::Before } else { Fault::None }
    });
    assert!(store.put("key", b"value").is_err());
    store.run(Job::Snapshot).unwrap();
    store.put("more", b"room").unwrap();
}

#[test]
fn files_that_are_removed_under_a_running_store_are_written_anew() {
    for (name, closes) in [("log-00000001", false), ("snapshot-00000001", true)] {
        let machine = Machine::with(Fsync::Always);
        let store = machine.start();
        crate::Storage::remove(&machine.folder, name).unwrap();
        store.put("key", b"value").unwrap();
        if closes {
            store.close().unwrap()
        } else {
            store.pass_time()
        }
        assert_eq!(machine.start().get("key").unwrap(), b"value");
    }
}

#[test]
fn a_new_route_ends_an_outage_of_the_old_one() {
    let machine = Machine::with(Fsync::Always);
    let (store, renewed) = (machine.start(), crate::simulation::MemoryWitness::default());
    machine.witness.set_away(true);
    assert!(
        store.put("key", b"value").is_err() && store.reroute(Box::new(renewed.clone())).is_err()
    );
    renewed.set_record(machine.witness.record());
    store.reroute(Box::new(renewed)).unwrap();
    store.amend(machine.terms.clone(), None).unwrap();
    assert!(store.is_serving());
}

#[test]
fn effects_that_are_retracted_never_come_back() {
    for len in [10, 1 << 20] {
        let machine = Machine::with(Fsync::Always);
        let store = machine.start();
        let key = store.engine().key(Keyspace(0), b"row").unwrap();
        let ticket = store.change(|all| {
            let edited = all.edit(&key, ROW, Growth::NONE, |row| {
                row.splice(0..0, Some((b"", &vec![0; len])))?;
                row.splice(0..0, Some((b"", &vec![0; MAX_VALUE_LEN + 1])))
            });
            assert!(edited.is_err());
            Ok(())
        });
        assert_eq!(store.wait(ticket).is_ok(), len == 10);
        store.pass_time();
        store.put("later", b"value").unwrap();
        assert_eq!(machine.start().data().len(), 1);
    }
}
