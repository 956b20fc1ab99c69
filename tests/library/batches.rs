//! Many keys in one call.

use std::time::Duration;

use sealkv::{Batch, ErrorKind, Store, Ttl};

use crate::some;

#[test]
fn a_batch_applies_in_order() {
    let (store, mut batch) = (Store::new().unwrap(), Batch::new());
    store.apply(&batch).unwrap();
    batch.put("a", "1").put("b", "").remove("a").put("c", "3").put_with_ttl(
        "c",
        "4",
        Duration::from_secs(3600),
    );
    store.apply(&batch).unwrap();
    assert_eq!(
        store.get_many(["a", "b", "c", "c"]).unwrap(),
        [None, some(""), some("4"), some("4")]
    );
    assert!(matches!(store.ttl("c").unwrap(), Ttl::Left(_)));
}

#[test]
fn a_batch_with_one_bad_write_changes_nothing() {
    let store = Store::builder().max_memory(1 << 20).build().unwrap();
    store.put("kept", "1").unwrap();
    let bad = [
        (vec![0; 70_000], vec![], ErrorKind::InvalidInput),
        (vec![], vec![0; 2 << 20], ErrorKind::Full),
    ];
    for (key, value, kind) in bad {
        let error =
            store.apply(Batch::new().remove("kept").put("new", "2").put(key, value)).unwrap_err();
        assert_eq!(error.kind(), kind);
        assert_eq!(store.get_many(["kept", "new"]).unwrap(), [some("1"), None]);
    }
}
