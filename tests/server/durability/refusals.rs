//! Files that are not as the store left them. Each refusal names its cause and changes nothing, and
//! the store starts again once the files are back.

use std::fs::{self, File};

use rustix::process::Signal;

use super::assert_filled;
use crate::harness::{Home, ok, refusal};

const KEYS: usize = 2000;

/// A stopped store with half of its keys in a snapshot and half in the log. `old` is its folder from
/// before the second half, and `other` is another store under the same key.
fn stopped() -> Home {
    let home = Home::default();
    let server = home.start("--fsync always");
    server.client().fill(KEYS / 2);
    assert_eq!(server.client().call(&["SAVE"]), ok());
    home.copy("data", "old");
    server.client().fill(KEYS);
    server.stop(Signal::KILL);
    home.fill("--dir other --key-file data.key", 10);
    home
}

#[track_caller]
fn is_refused(home: &Home, meddle: impl FnOnce(), words: &[&str]) {
    let good = home.files();
    meddle();
    home.refuses(&mut home.command(""), &[&["cannot serve data: "], words].concat());
    home.refuses(&mut home.command("--verify-only"), &["data is not verified: "]);
    home.files().keys().for_each(|path| fs::remove_file(path).unwrap());
    fs::create_dir_all(home.path("data")).unwrap();
    good.into_iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
}

#[test]
fn an_older_or_cut_folder_is_refused() {
    let home = stopped();
    is_refused(&home, || home.copy("old", "data"), &["older", "sealkv restore"]);
    let log = home.latest("log-");
    let len = log.metadata().unwrap().len();
    for len in [len - 1, len / 2] {
        let cut = || File::options().write(true).open(&log).unwrap().set_len(len).unwrap();
        is_refused(&home, cut, &["log-", "cut"]);
    }
    assert_filled(&home.start(""), KEYS);
}

#[test]
fn a_changed_byte_is_refused() {
    let home = stopped();
    for prefix in ["log-", "snapshot-"] {
        let good = fs::read(home.latest(prefix)).unwrap();
        for at in [0, 60, good.len() / 2, good.len() - 1] {
            let changed = [&good[..at], &[good[at] ^ 1], &good[at + 1..]].concat();
            is_refused(&home, || fs::write(home.latest(prefix), changed).unwrap(), &[prefix]);
        }
    }
    assert_filled(&home.start(""), KEYS);
}

#[test]
fn a_missing_or_foreign_file_is_refused() {
    let home = stopped();
    for prefix in ["log-", "snapshot-"] {
        is_refused(&home, || fs::remove_file(home.latest(prefix)).unwrap(), &["missing"]);
    }
    let add_foreign_files = || {
        for entry in home.path("other").read_dir().unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), home.path("data").join(entry.file_name())).unwrap();
        }
    };
    is_refused(&home, add_foreign_files, &["foreign"]);
    is_refused(&home, || home.copy("other", "data"), &["foreign"]);
    assert_filled(&home.start(""), KEYS);
}

#[test]
fn an_emptied_folder_and_a_lost_witness_are_refused() {
    let home = stopped();
    let witness = home.path("data.witness");
    is_refused(&home, || fs::remove_dir_all(home.path("data")).unwrap(), &["empty", "witness"]);
    is_refused(
        &home,
        || fs::remove_file(&witness).unwrap(),
        &["witness is missing", "file:data.witness"],
    );
    is_refused(&home, || fs::write(&witness, "text").unwrap(), &["data.witness", "not a sealkv"]);
    assert_filled(&home.start(""), KEYS);
}

#[test]
fn a_refused_start_leaves_nothing_that_it_made() {
    let home = stopped();
    fs::remove_dir_all(home.path("data")).unwrap();
    fs::remove_file(home.path("data.key")).unwrap();
    home.refuses(&mut home.command("--arena-file arena"), &["empty", "file:data.witness"]);
    home.refuses(&mut home.command("--dir new/a --key-file no/key"), &["cannot make", "no/key"]);
    home.refuses(&mut home.command("--dir new/a --arena-file data.witness"), &["left alone"]);
    std::os::unix::fs::symlink("unmounted", home.path("link")).unwrap();
    let line = refusal(&mut home.command("--dir new/a --witness file:link/witness"));
    assert!(line.contains("link/witness failed"), "{line}");
    assert!(!home.path("data").exists() && !home.path("new").exists());
}

#[test]
fn a_witness_gets_its_folders_and_a_file_inside_the_store_a_warning() {
    let home = Home::default();
    let notice = home.start("--witness file:far/away/witness").notice;
    assert!(home.path("far/away/witness").exists() && !notice.contains("inside"), "{notice}");
    let notice =
        home.start("--dir new --key-file new/key --witness file:far/../new/witness").notice;
    assert_eq!(notice.matches("is inside the folder").count(), 2, "{notice}");
}

#[test]
fn a_wrong_or_missing_key_is_refused() {
    let home = stopped();
    let (key, another) = (home.path("data.key"), format!("sealkv-key-1:{}", "ab".repeat(32)));
    is_refused(&home, || fs::write(&key, another).unwrap(), &["wrong key"]);
    is_refused(&home, || fs::remove_file(&key).unwrap(), &["data.key is missing", "put it back"]);
    assert_filled(&home.start(""), KEYS);
}

#[test]
fn a_second_server_cannot_open_the_folder() {
    let home = Home::default();
    let first = home.start("--fsync always");
    first.client().fill(10);
    for flags in ["", "--witness file:another --arena-file arena", "--verify-only"] {
        home.refuses(&mut home.command(flags), &["data", "in use by another server"]);
    }
    first.client().fill(20);
    assert_filled(&first, 20);
}
