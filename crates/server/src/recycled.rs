//! Keeps a list's memory between batches, though its elements borrow from one batch only.

/// Empties `list` and changes the lifetimes in its element type. The standard library collects in
/// place when the layouts agree, so nothing is allocated; a test counts on it.
pub(crate) fn recycle<Old, New>(mut list: Vec<Old>) -> Vec<New> {
    const { assert!(size_of::<Old>() == size_of::<New>()) };
    let capacity = list.capacity();
    list.clear();
    let mut list: Vec<New> = list.into_iter().map_while(|_| None).collect();
    list.reserve_exact(capacity);
    list
}
