//! Reads and writes as one.

use std::thread;

use sealkv::{Error, ErrorKind, Store};

use crate::some;

#[test]
fn a_transaction_sees_its_writes_and_makes_none_if_it_fails_or_panics() {
    let store = Store::new().unwrap();
    store.put("old", "1").unwrap();
    let attempt = |panics: bool| {
        store.transaction::<(), Box<dyn std::error::Error>>(|transaction| {
            transaction.put("new", "2")?;
            assert!(transaction.remove("old")? && !transaction.remove("old")?);
            assert_eq!(transaction.get("new")?, some("2"));
            assert!(!panics, "on purpose");
            Err("changed my mind".into())
        })
    };
    assert_eq!(attempt(false).unwrap_err().to_string(), "changed my mind");
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| attempt(true))).is_err());
    assert_eq!(store.get_many(["old", "new"]).unwrap(), [some("1"), None]);
}

#[test]
fn transfers_on_many_threads_keep_the_sum() {
    let store = Store::new().unwrap();
    (0..8).for_each(|account: u8| store.put([account], [20]).unwrap());
    let transfer = |from: u8, to: u8| {
        store.transaction(|transaction| {
            if let Some(left) = transaction.get([from])?.unwrap()[0].checked_sub(1) {
                transaction.put([from], [left])?;
                let received = transaction.get([to])?.unwrap()[0] + 1;
                transaction.put([to], [received])?;
            }
            Ok::<_, Error>(())
        })
    };
    thread::scope(|scope| {
        for seed in 0..4 {
            let mut dice = fastrand::Rng::with_seed(seed);
            scope.spawn(move || {
                (0..500).for_each(|_| transfer(dice.u8(..8), dice.u8(..8)).unwrap())
            });
        }
    });
    assert_eq!(store.iter().map(|pair| pair.unwrap().1[0]).sum::<u8>(), 160);
}

#[test]
fn the_store_itself_is_refused_within_a_transaction() {
    let store = Store::new().unwrap();
    let calls: [&dyn Fn() -> sealkv::Result<()>; 2] =
        [&|| store.get("key").map(drop), &|| store.verify()];
    for call in calls {
        assert_eq!(store.transaction(|_| call()).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    store.put("key", "value").unwrap();
}
