//! The file witness.

use std::path::PathBuf;
use std::{fs, thread};

use sealkv_enclave_runner::folder::FileWitness;
use sealkv_journal::Witness;
use tempfile::{TempDir, tempdir};

use crate::{mode, names};

const SECOND_SLOT: usize = 4096;

/// A witness that held "old" and holds "new", and its bytes at the two times.
fn swapped() -> (TempDir, PathBuf, FileWitness, [Vec<u8>; 2]) {
    let root = tempdir().unwrap();
    let path = root.path().join("witness");
    let mut witness = FileWitness::new(&path);
    let bytes = [(None, b"old"), (Some(&b"old"[..]), b"new")].map(|(expected, new)| {
        assert_eq!(witness.swap(expected, new), Ok(true));
        fs::read(&path).unwrap()
    });
    (root, path, witness, bytes)
}

#[test]
fn only_a_first_swap_makes_the_file_and_only_the_right_record_is_replaced() {
    let (root, path, mut witness, _) = swapped();
    assert_eq!(witness.swap(None, b"x"), Ok(false));
    assert_eq!(witness.swap(Some(b"old"), b"x"), Ok(false));
    assert_eq!((witness.read(), mode(&path)), (Ok(Some(b"new".into())), 0o600));
    fs::remove_file(&path).unwrap();
    assert_eq!((witness.read(), witness.swap(Some(b"new"), b"x")), (Ok(None), Ok(false)));
    assert_eq!(names(&root), [""; 0]);
}

#[test]
fn version_1_has_the_documented_bytes() {
    let mut slot = b"sealkv witness\n\0\x01\0\0\0\x03\0\0\0\x01\0\0\0\0\0\0\0new".to_vec();
    slot.resize(480, 0);
    slot.extend(
        hex::decode("dc19a8cf0db9dac9162efb7ce085d60f8b0289cf2e883e24bcb4af3a7eeb2b31").unwrap(),
    );
    assert!(swapped().3[1] == [&slot[..], &[0; SECOND_SLOT - 512], &slot].concat());
}

#[test]
fn no_changed_byte_brings_an_older_record_back() {
    let (_root, path, mut witness, [_, settled]) = swapped();
    for at in (0..512).chain(SECOND_SLOT..settled.len()).filter(|at| at % 512 < 40 || at % 13 == 0)
    {
        let mut changed = settled.clone();
        changed[at] ^= 1;
        fs::write(&path, changed).unwrap();
        assert_eq!(witness.read(), Ok(Some(b"new".into())));
    }
}

#[test]
fn a_crash_at_any_point_of_a_swap_leaves_one_of_the_two_records() {
    let (_root, path, mut witness, [old, new]) = swapped();
    let mut crash = |bytes: Vec<u8>, left: &[u8]| {
        fs::write(&path, bytes).unwrap();
        assert_eq!(witness.read(), Ok(Some(left.into())));
        assert_eq!(witness.swap(Some(left), b"next"), Ok(true));
        let bytes = fs::read(&path).unwrap();
        assert!(bytes[..512] == bytes[SECOND_SLOT..]);
    };
    // This swap writes the second slot first.
    for torn in [21, 33, 490] {
        let at = SECOND_SLOT + torn + 4;
        crash([&old[..SECOND_SLOT], &new[SECOND_SLOT..at], &old[at..]].concat(), b"old");
        crash([&new[..torn], &old[torn..SECOND_SLOT], &new[SECOND_SLOT..]].concat(), b"new");
    }
}

#[test]
fn a_damaged_or_foreign_file_is_an_error_that_names_it_and_is_left_alone() {
    let (_root, path, mut witness, [_, good]) = swapped();
    let mut both_changed = good.clone();
    (both_changed[33], both_changed[SECOND_SLOT + 33]) = (0, 0);
    for (bytes, cause) in [
        (both_changed, "damaged"),
        (good[..SECOND_SLOT].to_vec(), "cut short"),
        (Vec::new(), "cut short"),
        (b"a document".to_vec(), "not a sealkv witness"),
    ] {
        fs::write(&path, &bytes).unwrap();
        for error in [witness.read().unwrap_err(), witness.swap(None, b"x").unwrap_err()] {
            assert!(error.contains(cause) && error.contains(path.to_str().unwrap()), "{error}");
        }
        assert!(fs::read(&path).unwrap() == bytes);
    }
}

#[test]
fn racing_swaps_each_win_once() {
    let root = tempdir().unwrap();
    let witness = || FileWitness::new(root.path().join("witness"));
    let count_to_100 = |racer: u8| {
        let (mut witness, mut wins) = (witness(), 0);
        loop {
            let seen = witness.read().unwrap();
            let next = seen.as_ref().map_or(1, |record| record[0] + 1);
            if next > 100 {
                return wins;
            }
            wins += u32::from(witness.swap(seen.as_deref(), &[next, racer]).unwrap());
        }
    };
    let wins = thread::scope(|scope| {
        [0, 1, 2].map(|racer| scope.spawn(move || count_to_100(racer))).map(|it| it.join().unwrap())
    });
    assert_eq!(wins.iter().sum::<u32>(), 100);
}

#[test]
fn a_lock_that_is_never_given_up_is_an_error() {
    let (_root, path, mut witness, _) = swapped();
    let holder = fs::File::open(path).unwrap();
    holder.lock().unwrap();
    assert!(witness.swap(Some(b"new"), b"x").unwrap_err().contains("keeps it locked"));
}
