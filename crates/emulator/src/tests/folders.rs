//! False answers about files and the witness, and a disk that hangs.

use std::path::Path;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use sealkv_actors::control::{Answer, Call, FileCall, FolderCall, Start, WitnessCall};
use sealkv_actors::{Actor, ConnectionId, ToTrusted};

use super::answers::POINTERS;
use super::rig::{Lie, NOW, PATIENCE, Rig, settings};

const CLIENT: ConnectionId = ConnectionId(1);

fn send(rig: &mut Rig, request: &str) {
    let address = settings().address;
    rig.tick(NOW, 0);
    rig.worker.deliver(ToTrusted::Opened { connection: CLIENT, peer: address, local: address });
    rig.worker.deliver(ToTrusted::Received { connection: CLIENT, bytes: request.as_bytes() });
}

/// The clock stands still, so only the enclave's alarm lets a tick through to a resting worker.
fn await_reply(rig: &mut Rig) -> String {
    let deadline = Instant::now() + PATIENCE;
    loop {
        assert!(Instant::now() < deadline, "a wake-up was lost");
        rig.tick(NOW, 0);
        match rig.settle(CLIENT) {
            reply if reply.is_empty() => std::thread::yield_now(),
            reply => return reply,
        }
    }
}

/// The refusal of a copy of the store in `home`. A rig keeps its folder locked for good.
fn refusal(home: &Path, lie: impl Lie) -> String {
    let copy = tempfile::tempdir().unwrap();
    std::fs::create_dir(copy.path().join("data")).unwrap();
    let beside = ["data.key", "data.witness"].map(|name| home.join(name));
    for file in
        home.join("data").read_dir().unwrap().map(|entry| entry.unwrap().path()).chain(beside)
    {
        std::fs::copy(&file, copy.path().join(file.strip_prefix(home).unwrap())).unwrap();
    }
    Rig::start_in(&copy.path().join("data"), lie).err().expect("it started")
}

#[test]
fn every_held_reply_is_woken_for_without_the_clock() {
    let home = tempfile::tempdir().unwrap();
    let mut rig = Rig::start_in(&home.path().join("data"), |_, answer, _| answer).unwrap();
    send(&mut rig, "INCR n\r\n");
    for count in 1..200 {
        assert_eq!(await_reply(&mut rig), format!(":{count}\r\n"));
        rig.worker.deliver(ToTrusted::Received { connection: CLIENT, bytes: b"INCR n\r\n" });
    }
}

#[test]
fn a_sync_that_hangs_holds_up_no_other_call() {
    let home = tempfile::tempdir().unwrap();
    let (disk, (seen, calls)) = (Arc::new(Mutex::new(())), channel());
    let slow_disk = Arc::clone(&disk);
    let lie = move |call: &Call, answer, _: &_| {
        let _ = seen.send(call.clone());
        if matches!(call, Call::File(_, FileCall::Sync)) {
            drop(slow_disk.lock());
        }
        answer
    };
    let mut rig = Rig::start_in(&home.path().join("data"), lie).unwrap();
    let (hang, _) = (disk.lock(), calls.try_iter().count());
    send(&mut rig, "SET first 1\r\n");
    assert_eq!(rig.settle(CLIENT), "");
    while !matches!(calls.recv_timeout(PATIENCE).unwrap(), Call::File(_, FileCall::Sync)) {}
    rig.worker
        .deliver(ToTrusted::Received { connection: CLIENT, bytes: b"SETRANGE large 400000 x\r\n" });
    assert_eq!(rig.settle(CLIENT), "");
    assert!(calls.try_iter().any(|call| matches!(call, Call::Grow { .. })));
    drop(hang);
    assert!(await_reply(&mut rig).starts_with("+OK"));
}

#[test]
fn false_answers_about_a_folder_are_refusals() {
    let home = tempfile::tempdir().unwrap();
    let home = home.path();
    let mut rig = Rig::start_in(&home.join("data"), |_, answer, _| answer).unwrap();
    send(&mut rig, "SET key value\r\n");
    assert_eq!(await_reply(&mut rig), "+OK\r\n");

    for pointer in POINTERS {
        let reason = refusal(home, move |call, answer, inside| match (call, answer) {
            (Call::Buffer, Answer::Memory { address, len }) => {
                Answer::Memory { address: pointer(address, inside), len }
            }
            (_, answer) => answer,
        });
        assert!(reason.contains("not in aligned memory outside the enclave"), "{reason}");
    }
    type Case = (fn(&Call) -> bool, Answer, &'static str);
    let is_listing = |call: &Call| matches!(call, Call::Folder(_, FolderCall::List));
    let is_witness = |call: &Call| matches!(call, Call::Witness(WitnessCall::Read(_)));
    let forged = Answer::Refused(std::io::ErrorKind::Other, "one\r\n+line".into());
    let cases: [Case; 7] = [
        (is_listing, Answer::Bytes(Vec::new()), "is empty, but its witness"),
        (is_listing, Answer::Bytes(vec![0xff]), "does not fit"),
        (|call| matches!(call, Call::File(_, FileCall::Size)), Answer::Number(0), "damaged"),
        (|call| matches!(call, Call::File(_, FileCall::Read(..))), forged, "one+line"),
        (is_witness, Answer::Bytes(vec![0; 5000]), "does not fit"),
        (is_witness, Answer::Done, "witness is missing"),
        (|call| *call == Call::FolderFlags, Answer::Bytes(vec![0xff; 8]), "does not fit"),
    ];
    for (is_meant, lie, cause) in cases {
        let reason =
            refusal(home, move |call, honest, _| if is_meant(call) { lie.clone() } else { honest });
        assert!(reason.contains(cause), "{reason}");
    }
    // No port is opened here: the enclave is only told of one.
    let reason = refusal(home, |_, answer, _| match answer {
        Answer::Start(start) => Answer::Start(Start { address: ([0; 4], 1).into(), ..start }),
        answer => answer,
    });
    assert!(reason.contains("loopback only"), "{reason}");
}
