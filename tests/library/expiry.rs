//! Times to live.

use std::thread::sleep;
use std::time::Duration;

use sealkv::{Store, Ttl};

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn updates_keep_an_expiry_and_put_and_persist_end_it() {
    let store = Store::new().unwrap();
    let expires =
        || matches!(store.ttl("k").unwrap(), Ttl::Left(left) if left <= HOUR && left > HOUR / 2);
    assert_eq!((store.ttl("k").unwrap(), store.expire("k", HOUR).unwrap()), (Ttl::Missing, false));
    store.put_with_ttl("k", "1", HOUR).unwrap();
    store.append("k", "0").unwrap();
    store.increment("k", 1).unwrap();
    assert!(store.compare_and_swap("k", Some(b"11"), Some(b"12")).unwrap() && expires());
    assert!(store.persist("k").unwrap() && store.ttl("k").unwrap() == Ttl::Forever);
    assert!(store.expire("k", HOUR).unwrap() && expires());
    store.put("k", "2").unwrap();
    assert_eq!(store.ttl("k").unwrap(), Ttl::Forever);
}

#[test]
fn the_shortest_and_the_longest_ttl_work() {
    let store = Store::new().unwrap();
    store.put_with_ttl("never seen", "v", Duration::ZERO).unwrap();
    store.put_with_ttl("lasting", "v", Duration::MAX).unwrap();
    assert_eq!(
        [store.contains("never seen").unwrap(), store.contains("lasting").unwrap()],
        [false, true]
    );
}

#[test]
fn expired_keys_are_reclaimed_without_being_asked_for() {
    let store = Store::new().unwrap();
    (0..5000u32)
        .for_each(|n| store.put_with_ttl(n.to_le_bytes(), "v", Duration::from_millis(5)).unwrap());
    let emptied = (0..3000).any(|_| {
        sleep(Duration::from_millis(20));
        store.is_empty().unwrap()
    });
    assert!(emptied);
    assert_eq!(store.stats().expired_keys, 5000);
}
