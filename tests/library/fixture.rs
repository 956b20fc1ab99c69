//! Folders and backups that earlier versions wrote must open, whole. Never change one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use sealkv::{Store, Ttl};

use crate::{contents, copy_folder};

const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

fn fixture(version: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/format-{version}"))
}

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}

fn in_the_snapshot() -> BTreeMap<Vec<u8>, Vec<u8>> {
    let small = (0..40).map(|number| (format!("key:{number}").into_bytes(), pattern(number)));
    small.chain([(vec![], vec![]), (pattern(2000), pattern(9000))]).collect()
}

fn after_the_log() -> BTreeMap<Vec<u8>, Vec<u8>> {
    let mut data = in_the_snapshot();
    data.remove(&b"key:1"[..]);
    data.get_mut(&pattern(2000)).unwrap().extend(b"tail");
    data.extend([(b"new".into(), b"value".into()), (b"expiring".into(), b"value".into())]);
    data
}

fn write(home: &Path) {
    let store = Store::open(home.join("data")).unwrap();
    in_the_snapshot().into_iter().for_each(|(key, value)| store.put(key, value).unwrap());
    store.expire("key:2", CENTURY).unwrap();
    store.expire("key:3", CENTURY).unwrap();
    store.backup(home.join("backup")).unwrap();
    store.remove("key:1").unwrap();
    store.append(pattern(2000), "tail").unwrap();
    store.put("new", "value").unwrap();
    drop(store);

    let store = Store::open(home.join("data")).unwrap();
    store.put_with_ttl("expiring", "value", CENTURY).unwrap();
    store.put_with_ttl("expired", "value", Duration::ZERO).unwrap();
    assert!(!store.contains("expired").unwrap());
    store.persist("key:3").unwrap();
    store.expire("key:4", CENTURY).unwrap();
    store.close().unwrap();
}

/// With `SEALKV_KEEP_FIXTURE=1`, what it writes becomes the fixture of a new format version.
#[test]
fn a_folder_and_a_backup_of_every_version_open_whole() {
    let fresh = tempfile::tempdir().unwrap();
    write(fresh.path());
    let current = fixture(sealkv_journal::FORMAT_VERSION);
    if std::env::var_os("SEALKV_KEEP_FIXTURE").is_some() && !current.exists() {
        copy_folder(fresh.path(), &current);
    }
    for source in (1..=sealkv_journal::FORMAT_VERSION).map(fixture).chain([fresh.path().into()]) {
        let home = tempfile::tempdir().unwrap();
        let path = |name: &str| home.path().join(name);
        copy_folder(&source, home.path());
        let expires = |store: &Store, key| matches!(store.ttl(key).unwrap(), Ttl::Left(_));

        let store = Store::open(path("data")).unwrap();
        assert!(contents(&store) == after_the_log());
        let keys = ["key:2", "key:3", "key:4", "expiring"];
        assert_eq!(keys.map(|key| expires(&store, key)), [true, false, true, true]);

        let builder = Store::builder().key_file(path("data.key"));
        let restored = builder.restore(path("backup"), path("restored")).unwrap();
        assert!(contents(&restored) == in_the_snapshot() && expires(&restored, "key:3"));
    }
}
