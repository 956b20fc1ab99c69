//! Walking over keys in order. No lock is held between two items, so the loop may use the store.

use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::{Bound, ControlFlow, RangeBounds};

use sealkv_store_core::{Direction, Locks};

use super::{Access, Error, KEYSPACE, Result, Store, read};

/// The keys that are read at once. A caller may want only one, so the first page takes about as long
/// to read as to find.
const FIRST_PAGE: usize = 128;
const LARGEST_PAGE: usize = 1024;
/// A page ends early at this many bytes.
const PAGE_BYTES: usize = 1 << 20;

type Pair = (Vec<u8>, Vec<u8>);
type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

/// These need [`Builder::ordered`](crate::Builder::ordered), and yield an error without it.
impl Store {
    /// The keys within `bounds` and their values, in the order of the keys' bytes. `rev` turns it
    /// round.
    ///
    /// A key that exists from the first item to the last appears exactly once. One that is changed
    /// meanwhile appears as it was at some moment, or not at all. If the host hides a key, the walk
    /// yields an error and ends. It does not count as a use for eviction.
    ///
    /// ```
    /// let store = sealkv::Store::builder().ordered(true).build()?;
    /// for day in ["2026-01-31", "2026-02-01", "2026-02-14", "2026-03-01"] {
    ///     store.put(day, "entry")?;
    /// }
    /// assert_eq!(store.range("2026-02".."2026-03").count(), 2);
    /// let (latest, _) = store.prefix("2026-02").next_back().unwrap()?;
    /// assert_eq!(latest, b"2026-02-14");
    /// # Ok::<(), sealkv::Error>(())
    /// ```
    pub fn range<K: AsRef<[u8]>>(&self, bounds: impl RangeBounds<K>) -> Range {
        let owned = |bound: Bound<&K>| bound.map(|key| key.as_ref().to_vec());
        let unread = Some((owned(bounds.start_bound()), owned(bounds.end_bound())));
        let (front, back) = Default::default();
        Range { store: self.clone(), front, back, unread, page: FIRST_PAGE }
    }

    /// The [`range`](Store::range) of the keys that start with `prefix`. An empty one gives all.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Range {
        let prefix = prefix.as_ref();
        let end = prefix
            .iter()
            .rposition(|byte| *byte < u8::MAX)
            .map(|at| [&prefix[..at], &[prefix[at] + 1]].concat());
        self.range((
            Bound::Included(prefix.to_vec()),
            end.map_or(Bound::Unbounded, Bound::Excluded),
        ))
    }
}

/// The iterator of [`Store::range`] and [`Store::prefix`].
#[must_use = "an iterator does nothing until it is used"]
pub struct Range {
    store: Store,
    /// What has been read at each end, the outermost first.
    front: Page,
    back: Page,
    /// What lies between those, if anything may.
    unread: Option<Bounds>,
    page: usize,
}

/// Pairs that have been read. Each gets its own memory only when it is yielded.
#[derive(Default)]
struct Page {
    bytes: Vec<u8>,
    /// Where each key is, and where its value is.
    pairs: VecDeque<[std::ops::Range<usize>; 2]>,
}

impl Page {
    fn add(&mut self, bytes: &[u8]) -> std::ops::Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    #[inline]
    fn take(&mut self, end: Direction) -> Option<Pair> {
        let places =
            if end == Direction::Forward { self.pairs.pop_front() } else { self.pairs.pop_back() };
        Some(places?.map(|place| self.bytes[place].to_vec()).into())
    }
}

impl Range {
    fn step(&mut self, direction: Direction) -> Option<Result<Pair>> {
        loop {
            let (near, far) = match direction {
                Direction::Forward => (&mut self.front, &mut self.back),
                Direction::Backward => (&mut self.back, &mut self.front),
            };
            if let Some(pair) = near.take(Direction::Forward) {
                return Some(Ok(pair));
            }
            let Some(mut bounds) = self.unread.take() else {
                return far.take(Direction::Backward).map(Ok);
            };
            match read_page(&self.store, &bounds, (direction, self.page), near) {
                Ok(None) => {}
                Ok(Some(last)) => {
                    *(if direction == Direction::Forward {
                        &mut bounds.0
                    } else {
                        &mut bounds.1
                    }) = Bound::Excluded(last);
                    (self.unread, self.page) = (Some(bounds), LARGEST_PAGE.min(4 * self.page));
                }
                Err(error) => {
                    (self.front, self.back) = Default::default();
                    return Some(Err(error));
                }
            }
        }
    }
}

/// Reads up to `most` pairs into the empty `page`. Returns the last key, unless no more follow.
fn read_page(
    store: &Store,
    (low, high): &Bounds,
    (direction, most): (Direction, usize),
    page: &mut Page,
) -> Result<Option<Vec<u8>>> {
    let bounds = (low.as_ref().map(Vec::as_slice), high.as_ref().map(Vec::as_slice));
    page.bytes.clear();
    page.bytes.reserve(32 * most);
    page.pairs.reserve(most);
    store.shared.locked(Locks::ALL, Access::Read(None), |transaction| {
        let (mut uncopied, mut is_full) = (Vec::new(), false);
        transaction.range(KEYSPACE, bounds, direction, &mut |key, listed| {
            if !listed.kind.is_collection() {
                uncopied.extend(listed.value.is_none().then_some(page.pairs.len()));
                let places = [page.add(key), page.add(listed.value.unwrap_or_default())];
                page.pairs.push_back(places);
            }
            // A value that the index has no copy of costs a lookup.
            is_full = page.pairs.len() == most
                || uncopied.len() == most / 8
                || page.bytes.len() >= PAGE_BYTES;
            if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        for index in uncopied {
            if page.bytes.len() >= PAGE_BYTES && index > 0 {
                page.pairs.truncate(index);
                is_full = true;
                break;
            }
            let key = store.key(&page.bytes[page.pairs[index][0].clone()])?;
            let value = read(transaction.peek(&key)?)?.ok_or_else(Error::unlisted)?;
            page.pairs[index][1] = page.add(&value);
        }
        Ok(page.pairs.back().filter(|_| is_full).map(|[key, _]| page.bytes[key.clone()].to_vec()))
    })
}

impl Iterator for Range {
    type Item = Result<Pair>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.front.take(Direction::Forward).map(Ok).or_else(|| self.step(Direction::Forward))
    }
}

impl DoubleEndedIterator for Range {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.back.take(Direction::Forward).map(Ok).or_else(|| self.step(Direction::Backward))
    }
}

impl FusedIterator for Range {}

impl fmt::Debug for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Range").finish_non_exhaustive()
    }
}
