//! A store with a folder.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use sealkv::{Batch, Builder, ErrorKind, EvictionPolicy, Fsync, Store, Ttl, Witness};
use tempfile::TempDir;

use crate::{contents, copy_folder, some};

struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Every folder here has the key and the witness of `data`.
    fn builder(&self) -> Builder {
        Store::builder().key_file(self.path("data.key")).witness_file(self.path("data.witness"))
    }

    fn open(&self, name: &str) -> sealkv::Result<Store> {
        self.builder().fsync(Fsync::Always).open(self.path(name))
    }

    fn copy(&self, from: &str, to: &str) {
        copy_folder(&self.path(from), &self.path(to));
    }
}

fn eventually(is_done: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !is_done() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(10));
    }
}

fn bytes_in(folder: &Path) -> u64 {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn every_kind_of_write_is_there_after_a_reopen_with_other_settings() {
    let home = Home::new();
    let store = Store::open(home.path("data")).unwrap();
    store.put("gone", "soon").unwrap();
    store.clear().unwrap();
    store.put("large", vec![7; 5 << 20]).unwrap();
    store.snapshot().unwrap();
    store.append("large", "tail").unwrap();
    store.apply(Batch::new().put("a", "1").put("b", "2").put("c", "3").remove("b")).unwrap();
    store.increment("a", 41).unwrap();
    store.expire("c", Duration::from_secs(3600)).unwrap();
    store.put_with_ttl("brief", "x", Duration::ZERO).unwrap();
    let before = contents(&store);
    drop(store);

    let store = Store::builder().trusted_memory(1 << 20).open(home.path("data")).unwrap();
    assert!(contents(&store) == before && before.len() == 3);
    assert!(matches!(store.ttl("c").unwrap(), Ttl::Left(left) if left.as_secs() > 3000));
}

#[test]
fn what_was_evicted_stays_evicted() {
    let home = Home::new();
    let cache = Store::builder().max_memory(1 << 20).eviction_policy(EvictionPolicy::AllKeysRandom);
    let store = cache.open(home.path("data")).unwrap();
    (0..5000).for_each(|number| store.put(number.to_string(), [0; 1000]).unwrap());
    let before = contents(&store);
    store.close().unwrap();
    assert!(contents(&home.open("data").unwrap()) == before && before.len() < 1000);
}

#[test]
fn a_folder_is_open_only_once() {
    let home = Home::new();
    let store = home.open("data").unwrap();
    assert_eq!(home.open("data").unwrap_err().kind(), ErrorKind::Io);
    let handle = store.clone();
    store.close().unwrap();
    assert_eq!(handle.get("key").unwrap_err().kind(), ErrorKind::Unavailable);
    drop(handle);
    home.open("data").unwrap();
}

#[test]
fn an_older_folder_and_a_wrong_key_are_refused() {
    let home = Home::new();
    home.open("data").unwrap().put("token", "unspent").unwrap();
    home.copy("data", "older");
    assert_eq!(home.open("data").unwrap().take("token").unwrap(), some("unspent"));

    let error = home.open("older").unwrap_err();
    assert!(
        error.kind() == ErrorKind::Refused && error.to_string().contains("older copy"),
        "{error}"
    );
    Store::open(home.path("other")).unwrap();
    let error =
        home.builder().key_file(home.path("other.key")).open(home.path("data")).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Refused && error.to_string().contains("wrong key"),
        "{error}"
    );
}

#[test]
fn of_two_clones_only_one_redeems_a_token() {
    let home = Home::new();
    let first = home.open("data").unwrap();
    first.put("token", "unspent").unwrap();
    home.copy("data", "clone");
    let second = home.open("clone").unwrap();
    assert_eq!(second.take("token").unwrap(), some("unspent"));
    assert_eq!(first.take("token").unwrap_err().kind(), ErrorKind::Fenced);
    assert_eq!(first.get("token").unwrap_err().kind(), ErrorKind::Fenced);
}

#[derive(Clone, Default)]
struct OwnWitness {
    record: Arc<Mutex<Option<Vec<u8>>>>,
    is_away: Arc<AtomicBool>,
    swaps: Arc<AtomicUsize>,
}

impl Witness for OwnWitness {
    fn read(&mut self) -> Result<Option<Vec<u8>>, String> {
        if self.is_away.load(Relaxed) {
            Err("it is away".into())
        } else {
            Ok(self.record.lock().unwrap().clone())
        }
    }

    fn swap(&mut self, expected: Option<&[u8]>, new: &[u8]) -> Result<bool, String> {
        self.swaps.fetch_add(1, Relaxed);
        let is_expected = self.read()?.as_deref() == expected;
        if is_expected {
            *self.record.lock().unwrap() = Some(new.into());
        }
        Ok(is_expected)
    }
}

#[test]
fn writes_fail_while_the_witness_is_away_and_resume_when_it_returns() {
    let (home, witness) = (Home::new(), OwnWitness::default());
    let store = Store::builder()
        .fsync(Fsync::Always)
        .witness(witness.clone())
        .open(home.path("data"))
        .unwrap();
    store.put("old", "1").unwrap();
    witness.is_away.store(true, Relaxed);
    for _ in 0..2 {
        let error = store.put("new", "2").unwrap_err();
        assert!(error.kind() == ErrorKind::Unavailable && error.to_string().contains("it is away"));
    }
    assert_eq!(store.get("old").unwrap(), some("1"));
    assert!(!matches!(store.get("new"), Ok(Some(_))));
    witness.is_away.store(false, Relaxed);
    eventually(|| store.put("new", "3").is_ok());
}

#[test]
fn everysec_is_witnessed_without_being_asked() {
    let (home, witness) = (Home::new(), OwnWitness::default());
    let store = Store::builder().witness(witness.clone()).open(home.path("data")).unwrap();
    let swaps = witness.swaps.load(Relaxed);
    store.put("key", "value").unwrap();
    eventually(|| witness.swaps.load(Relaxed) > swaps);
}

#[test]
fn with_an_arena_file_a_reopen_serves_from_it() {
    let home = Home::new();
    let open = || home.builder().arena_file(home.path("arena")).open(home.path("data")).unwrap();
    open().put("key", "value").unwrap();
    let arena = fs::read(home.path("arena")).unwrap();
    let store = open();
    assert_eq!(store.get("key").unwrap(), some("value"));
    // A cold start would have sealed it anew. The first page is the file's own header.
    assert!(fs::read(home.path("arena")).unwrap()[4096..64 << 10] == arena[4096..64 << 10]);
    store.verify().unwrap();
}

#[test]
fn a_rotation_leaves_nothing_of_what_was_removed() {
    let home = Home::new();
    let store = home.open("data").unwrap();
    store.put("large", vec![1; 1 << 20]).unwrap();
    store.put("small", "stays").unwrap();
    store.remove("large").unwrap();
    assert!(bytes_in(&home.path("data")) > 1 << 20);
    store.rotate().unwrap();
    assert!(bytes_in(&home.path("data")) < 4096);
    drop(store);
    assert_eq!(home.open("data").unwrap().get("small").unwrap(), some("stays"));
}

#[test]
fn a_restored_backup_replaces_the_store() {
    let home = Home::new();
    let old = home.open("data").unwrap();
    old.put("key", "in the backup").unwrap();
    old.backup(home.path("backup")).unwrap();
    assert_eq!(old.backup(home.path("backup")).unwrap_err().kind(), ErrorKind::Io);
    old.put("key", "later").unwrap();

    let new = home.builder().restore(home.path("backup"), home.path("restored")).unwrap();
    assert_eq!(new.get("key").unwrap(), some("in the backup"));
    assert_eq!(old.put("key", "too late").unwrap_err().kind(), ErrorKind::Fenced);
    drop((old, new));
    assert_eq!(home.open("data").unwrap_err().kind(), ErrorKind::Refused);
    let again = home.builder().restore(home.path("backup"), home.path("restored"));
    assert_eq!(again.unwrap_err().kind(), ErrorKind::Refused);
}

#[test]
fn settings_and_calls_that_need_a_folder_are_refused_without_one() {
    assert_eq!(
        Store::builder().fsync(Fsync::Always).build().unwrap_err().kind(),
        ErrorKind::InvalidInput
    );
    let store = Store::new().unwrap();
    assert_eq!(store.sync().unwrap_err().kind(), ErrorKind::InvalidInput);
    store.verify().unwrap();
}
