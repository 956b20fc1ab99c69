//! Starts with `--arena-file`.

use std::fs;

use rustix::process::Signal;

use super::{assert_filled, assert_says};
use crate::harness::{Client, Home, bulk, error_code};

const ARENA: &str = "--arena-file arena --fsync always";

#[test]
fn a_clean_stop_gives_a_warm_start_and_a_crash_a_cold_one() {
    let home = Home::default();
    home.fill(ARENA, 1000);
    for (flags, count, signal) in
        [("--threads 3", 1000, Signal::TERM), ("--trusted-memory 1mb", 20_000, Signal::KILL)]
    {
        let server = home.start(&format!("{ARENA} {flags}"));
        assert_says(&server, "Warm start");
        assert_filled(&server, count);
        server.client().fill(20_000);
        server.stop(signal);
    }
    let server = home.start(ARENA);
    assert_says(&server, "It was not warm");
    assert_filled(&server, 20_000);
}

#[test]
fn an_old_emptied_or_absent_arena_file_gives_a_cold_start_with_the_latest_data() {
    let home = Home::default();
    home.fill(ARENA, 1000);
    let old = fs::read(home.path("arena")).unwrap();
    for (count, bytes) in [(1100, Some(old)), (1200, Some(Vec::new())), (1300, None)] {
        home.fill(ARENA, count);
        let flags =
            bytes.map_or("", |bytes| fs::write(home.path("arena"), bytes).map(|()| ARENA).unwrap());
        let server = home.start(flags);
        assert_says(&server, "Cold start");
        assert_filled(&server, count);
    }
}

#[test]
fn an_arena_that_was_changed_at_rest_gives_no_wrong_answer_and_a_restart_repairs_it() {
    let home = Home::default();
    home.fill(ARENA, 5000);
    let mut bytes = fs::read(home.path("arena")).unwrap();
    let end = bytes.len() - 4096;
    bytes[4096..end]
        .iter_mut()
        .filter(|byte| **byte != 0)
        .step_by(9001)
        .for_each(|byte| *byte ^= 1);
    fs::write(home.path("arena"), bytes).unwrap();
    let server = home.start_logged(ARENA);
    for (number, reply) in server.client().get_all(5000).into_iter().enumerate() {
        assert!(reply == bulk(Client::value(number)) || error_code(&reply) == Some("INTEGRITY"));
    }
    server.stop(Signal::TERM);
    assert_filled(&home.start(ARENA), 5000);
}

#[test]
fn an_old_folder_is_refused_even_with_its_own_arena_file() {
    let home = Home::default();
    home.fill(ARENA, 100);
    home.copy("data", "old");
    fs::copy(home.path("arena"), home.path("old-arena")).unwrap();
    home.fill(ARENA, 200);
    home.copy("old", "data");
    home.refuses(&mut home.command("--arena-file old-arena"), &["older"]);
}
