//! Warm restarts.

use super::rig::{Arenas, Machine, Store};
use crate::{Fsync, Origin};

fn stopped() -> Machine {
    let machine = Machine { arenas: Some(Arenas::default()), ..Machine::with(Fsync::Always) };
    let store = machine.start();
    store.fill(50);
    store.put("token", b"unspent").unwrap();
    store.close().unwrap();
    machine
}

fn started(machine: &Machine, origin: Origin, token: &[u8]) -> Store {
    let store = machine.start();
    assert_eq!((store.status().origin, store.data().len()), (origin, 51));
    assert_eq!(store.get("token").unwrap(), token);
    store
}

#[test]
fn a_clean_stop_gives_a_warm_start_and_a_crash_a_cold_one() {
    let machine = stopped();
    started(&machine, Origin::Warm, b"unspent").put("token", b"spent").unwrap();
    assert!(!machine.names().contains(&"warm".into()));
    started(&machine, Origin::Cold, b"spent");
}

#[test]
fn a_warm_state_and_its_arena_serve_only_once() {
    let machine = stopped();
    let arenas = machine.arenas.clone().unwrap();
    let (state, arena, folder) =
        (machine.folder.files()["warm"].clone(), arenas.bytes(), machine.fork());
    started(&machine, Origin::Warm, b"unspent").put("token", b"spent").unwrap();

    arenas.put_back(&arena);
    assert!(Machine { arenas: Some(arenas), ..folder }.refusal().is_tampering());
    machine.folder.put("warm", &state);
    started(&machine, Origin::Cold, b"spent");
}

#[test]
fn an_older_arena_or_a_damaged_state_gives_a_cold_start() {
    let machine = stopped();
    let arenas = machine.arenas.clone().unwrap();
    let older = arenas.bytes();
    let store = started(&machine, Origin::Warm, b"unspent");
    store.put("token", b"spent").unwrap();
    store.close().unwrap();
    arenas.put_back(&older);
    started(&machine, Origin::Cold, b"spent").close().unwrap();

    started(
        &machine.edited(|files| files.get_mut("warm").unwrap()[300] ^= 1),
        Origin::Cold,
        b"spent",
    );
}

#[test]
fn any_number_of_restarts_stay_warm() {
    let machine = stopped();
    for _ in 0..40 {
        let store = started(&machine, Origin::Warm, b"unspent");
        (0..2).for_each(|_| store.pass_time());
        store.close().unwrap();
    }
    assert!(machine.names().len() < 34);
}

#[test]
fn files_that_a_warm_start_did_not_read_are_checked_and_replaced() {
    let machine = stopped().edited(|files| files.get_mut("log-00000001").unwrap()[1000] ^= 1);
    let store = started(&machine, Origin::Warm, b"unspent");
    (0..2).for_each(|_| store.pass_time());
    assert!(machine.has_noticed("log-00000001 is damaged"));
    started(&machine, Origin::Cold, b"unspent");
}
