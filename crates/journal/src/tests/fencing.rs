//! Clones of one store.

use std::thread;

use super::rig::{Machine, START, Store};
use crate::{Cause, Fsync, Job, State, Stored};

#[test]
fn a_start_fences_the_instance_before_it() {
    let machine = Machine::with(Fsync::Always);
    let first = machine.start();
    first.put("token", b"unspent").unwrap();
    let second = machine.fork().start();
    assert_eq!(second.status().term, first.status().term + 1);

    second.put("token", b"spent by the second").unwrap();
    assert!(first.put("token", b"spent by the first").unwrap_err().to_string().contains("fenced"));
    assert_eq!(first.state(), State::Fenced);
    assert!(machine.refusal().is_tampering());
}

#[test]
fn an_idle_instance_learns_that_it_is_fenced_at_any_level() {
    for fsync in [Fsync::Always, Fsync::EverySec, Fsync::No] {
        let machine = Machine::with(fsync);
        let first = machine.start();
        drop(machine.fork().start());
        first.pass_time();
        assert_eq!(first.state(), State::Fenced);
    }
}

#[test]
fn of_two_starts_that_judged_the_same_record_only_one_serves() {
    let machine = Machine::with(Fsync::Always);
    machine.start().fill(3);
    let clones = [machine.fork(), machine.fork()];
    let open = |it: &Machine| {
        it.open(Stored::read(it.surroundings()).unwrap(), it.witness.clone()).unwrap()
    };
    let [first, second] = clones.each_ref().map(open);
    first.load(START).unwrap();
    assert_eq!(second.load(START).unwrap_err().cause, Cause::Older);
    assert_eq!(clones[1].folder.files(), machine.folder.files());
}

#[test]
fn strict_reads_ask_the_witness_and_others_do_not() {
    for (fsync, strict_reads) in
        [Fsync::Always, Fsync::No].into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let mut machine = Machine::with(fsync);
        machine.terms.strict_reads = strict_reads;
        let store = machine.start();
        store.wait(store.ticket()).unwrap();
        drop(machine.fork().start());
        assert_eq!(store.wait(store.ticket()).is_err(), strict_reads);
    }
}

/// The clone's snapshot is of a moment that the surviving history never had.
#[test]
fn a_fenced_clones_snapshot_does_not_mix_with_the_surviving_log() {
    let machine = Machine::with(Fsync::Always);
    let loser = machine.start();
    loser.put("token", b"unspent").unwrap();

    let (clone, drafts) = (std::sync::Arc::new(std::sync::Mutex::new(None)), machine.clone());
    let (slot, source, writer) = (clone.clone(), machine.clone(), loser.clone());
    // The write falls between the new log file and the snapshot's moment, and is never written.
    machine.folder.set_faults(move |call| {
        if call == "sync folder" && slot.lock().unwrap().is_none() {
            *slot.lock().unwrap() = Some(source.fork());
            writer.submit("token", b"forked!");
        }
        crate::simulation::Fault::None
    });
    loser.run(Job::Snapshot).unwrap();
    let snapshot = drafts.folder.files().remove("snapshot-00000002").unwrap();

    let clone: Machine = clone.lock().unwrap().take().unwrap();
    let witnessed_before = Machine { witness: Default::default(), ..clone };
    let record = crate::chain::Record::decode(&machine.witness.record().unwrap()).unwrap();
    let stored = Stored::read(witnessed_before.surroundings()).unwrap();
    let trace =
        crate::start::trace::Trace::follow(&witnessed_before.folder, stored.files().unwrap(), None);
    let record = crate::chain::Record { head: trace.unwrap().end.head(), ..record };
    witnessed_before.witness.set_record(Some(record.encode()));
    witnessed_before.start().put("token", b"spent, and a longer value").unwrap();

    let mixed =
        witnessed_before.edited(|files| drop(files.insert("snapshot-00000002".into(), snapshot)));
    assert_eq!(mixed.refusal(), Cause::Cut);
}

#[test]
fn threads_share_commits_and_lose_none() {
    let machine = Machine::with(Fsync::Always);
    let store = machine.start();
    let write = |store: &Store, thread: usize| {
        for number in 0..150 {
            let len = if number % 50 == 0 { 3 << 20 } else { 10 };
            store.put(&format!("{thread}:{}", number % 60), &vec![number as u8; len]).unwrap();
            if number % 40 == thread {
                store.request([Job::Snapshot, Job::Rotate][thread % 2]);
            }
        }
    };
    let data = thread::scope(|scope| {
        scope.spawn(|| store.run_writer());
        scope.spawn(|| store.run_keeper());
        let writers: Vec<_> = (0..4)
            .map(|thread| (thread, &store))
            .map(|(thread, store)| scope.spawn(move || write(store, thread)))
            .collect();
        let ends: Vec<_> = writers.into_iter().map(|writer| writer.join().is_ok()).collect();
        let data = store.data();
        store.close().unwrap();
        assert_eq!(ends, [true; 4]);
        data
    });
    assert_eq!(data.len(), 240);
    assert!(machine.start().data() == data);
}
