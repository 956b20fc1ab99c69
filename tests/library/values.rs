//! Reading, writing and walking over keys.

use std::collections::BTreeMap;

use sealkv::Store;

use crate::some;

#[test]
fn values_of_any_bytes_and_size_come_back() {
    let store = Store::new().unwrap();
    for len in [0, 1, 4000, 5000, 1 << 20] {
        let bytes: Vec<u8> = (0..len).map(|at| (at % 256) as u8).collect();
        let key = &bytes[..len.min(65_536)];
        store.put(key, &bytes).unwrap();
        assert_eq!(store.get(key).unwrap().as_ref(), Some(&bytes));
    }
    assert_eq!((store.len().unwrap(), store.get("missing").unwrap()), (5, None));
    store.clear().unwrap();
    assert!(store.is_empty().unwrap());
}

#[test]
fn remove_and_take_report_what_was_there() {
    let store = Store::new().unwrap();
    store.put("a", "1").unwrap();
    store.put("b", "2").unwrap();
    assert_eq!([store.remove("a").unwrap(), store.remove("a").unwrap()], [true, false]);
    assert_eq!([store.take("b").unwrap(), store.take("b").unwrap()], [some("2"), None]);
    assert!(!store.contains("b").unwrap());
}

#[test]
fn compare_and_swap_tells_an_empty_value_from_none() {
    let store = Store::new().unwrap();
    assert!(!store.compare_and_swap("k", Some(b""), Some(b"x")).unwrap());
    assert!(store.compare_and_swap("k", None, Some(b"")).unwrap());
    assert!(!store.compare_and_swap("k", None, Some(b"x")).unwrap());
    assert!(store.compare_and_swap("k", Some(b""), Some(b"x")).unwrap());
    assert!(!store.compare_and_swap("k", Some(b"y"), None).unwrap());
    assert_eq!(store.get("k").unwrap(), some("x"));
}

#[test]
fn appends_grow_a_value_past_one_entry() {
    let (store, mut expected) = (Store::new().unwrap(), Vec::new());
    for line in (0..3000).map(|number| format!("line {number}\n")) {
        expected.extend_from_slice(line.as_bytes());
        assert_eq!(store.append("log", line).unwrap(), expected.len());
    }
    assert_eq!(store.get("log").unwrap(), Some(expected));
}

#[test]
fn counters_are_decimal_text() {
    let store = Store::new().unwrap();
    assert_eq!([store.increment("n", 5).unwrap(), store.increment("n", -7).unwrap()], [5, -2]);
    assert_eq!(store.get("n").unwrap(), some("-2"));
}

#[test]
fn iteration_yields_each_pair_once_and_the_loop_may_write() {
    let store = Store::new().unwrap();
    let expected: BTreeMap<Vec<u8>, Vec<u8>> =
        (0..5000).map(|n| (format!("k{n}").into(), format!("v{n}").into())).collect();
    expected.iter().for_each(|(key, value)| store.put(key, value).unwrap());
    assert_eq!(store.keys().count(), 5000);

    let mut seen = BTreeMap::new();
    for pair in &store {
        let (key, value) = pair.unwrap();
        assert!(store.remove(&key).unwrap());
        seen.insert(key, value);
    }
    assert_eq!(seen, expected);
}
