//! Errors tell tampering from a full store from bad input, and reveal no data.

use std::fs;
use std::io::Write;
use std::time::Duration;

use sealkv::{Batch, ErrorKind, Store};

use crate::some;

#[test]
fn a_rolled_back_arena_is_an_integrity_error_for_reads_and_walks() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let store = Store::builder().arena_file(file.path()).build().unwrap();
    (0..1000).for_each(|n| store.put(format!("secret:{n}"), "old").unwrap());
    let before = fs::read(file.path()).unwrap();
    assert!(!before.windows(6).any(|bytes| bytes == b"secret"));
    store.put("secret:7", "new").unwrap();
    file.as_file().write_all(&before).unwrap();

    let error = store.get("secret:7").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Integrity);
    assert!(!format!("{error} {error:?}").contains("secret"));
    assert_eq!(store.iter().last().unwrap().unwrap_err().kind(), ErrorKind::Integrity);
    assert!((0..1000).filter(|n| store.get(format!("secret:{n}")).is_ok()).count() > 900);
    assert!(store.stats().integrity_failures > 0);
}

#[test]
fn a_full_store_keeps_its_data() {
    let store = Store::builder().max_memory(1 << 20).build().unwrap();
    let (stored, error) =
        (0u32..).find_map(|n| Some((n, store.put(n.to_le_bytes(), [7; 100]).err()?))).unwrap();
    assert_eq!(error.kind(), ErrorKind::Full);
    assert!((0..stored).all(|n| store.get(n.to_le_bytes()).unwrap() == Some(vec![7; 100])));
}

#[test]
fn bad_input_names_its_cause_and_changes_nothing() {
    let store = Store::new().unwrap();
    store.put("text", "abc").unwrap();
    store.put("top", i64::MAX.to_string()).unwrap();
    let refusals = [
        (store.put(vec![0; 65_537], "").unwrap_err(), "key is longer"),
        (store.append("text", vec![0; 64 << 20]).unwrap_err(), "value is longer"),
        (store.increment("text", 1).unwrap_err(), "not a 64-bit decimal integer"),
        (store.increment("top", 1).unwrap_err(), "does not fit"),
        (Store::builder().trusted_memory(1000).build().unwrap_err(), "trusted memory is too small"),
        (Store::builder().max_memory(0).build().unwrap_err(), "memory limit is too small"),
    ];
    for (error, cause) in refusals {
        assert_eq!(error.kind(), ErrorKind::InvalidInput);
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(store.get("text").unwrap(), some("abc"));
}

#[test]
fn an_arena_file_serves_one_store_at_a_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let builder = Store::builder().arena_file(file.path());
    let first = builder.clone().build().unwrap();
    first.put_with_ttl("k", "v", Duration::from_secs(60)).unwrap();
    assert_eq!(builder.clone().build().unwrap_err().kind(), ErrorKind::Io);
    drop(first);
    assert_eq!(builder.build().unwrap().get("k").unwrap(), None);
}

#[test]
fn debug_output_reveals_no_data() {
    let (store, mut batch) = (Store::new().unwrap(), Batch::new());
    store.apply(batch.put("k", "v")).unwrap();
    let shown = format!("{store:?} {batch:?} {:?}", store.iter());
    assert_eq!(shown, "Store { .. } Batch { len: 1, .. } Iter { keys: Keys { .. } }");
}
