//! Walking over keys in order. No lock is held between two items, so the loop may use the store.

use std::collections::VecDeque;
use std::fmt;
use std::iter::FusedIterator;
use std::ops::{Bound, ControlFlow, RangeBounds};

use sealkv_store_core::{Direction, Locks};

use super::{Access, Error, KEYSPACE, Result, Store, read};

/// The keys that are read at once: few at first, since a caller may want only one.
const FIRST_PAGE: usize = 16;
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
    front: VecDeque<Pair>,
    back: VecDeque<Pair>,
    /// What lies between those, if anything may.
    unread: Option<Bounds>,
    page: usize,
}

impl Range {
    fn step(&mut self, direction: Direction) -> Option<Result<Pair>> {
        loop {
            let (near, far) = match direction {
                Direction::Forward => (&mut self.front, &mut self.back),
                Direction::Backward => (&mut self.back, &mut self.front),
            };
            if let Some(pair) = near.pop_front() {
                return Some(Ok(pair));
            }
            let Some(mut bounds) = self.unread.take() else { return far.pop_back().map(Ok) };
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
    page: &mut VecDeque<Pair>,
) -> Result<Option<Vec<u8>>> {
    let bounds = (low.as_ref().map(Vec::as_slice), high.as_ref().map(Vec::as_slice));
    store.shared.locked(Locks::ALL, Access::Read(None), |transaction| {
        let (mut uncopied, mut bytes, mut is_full) = (Vec::new(), 0, false);
        transaction.range(KEYSPACE, bounds, direction, &mut |key, listed| {
            if !listed.kind.is_collection() {
                uncopied.extend(listed.value.is_none().then_some(page.len()));
                page.push_back((key.to_vec(), listed.value.unwrap_or_default().to_vec()));
                bytes += key.len();
            }
            is_full = page.len() == most || bytes >= PAGE_BYTES;
            if is_full { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        for index in uncopied {
            if bytes >= PAGE_BYTES && index > 0 {
                page.truncate(index);
                is_full = true;
                break;
            }
            let (key, value) = &mut page[index];
            *value = read(transaction.peek(&store.key(key)?)?)?.ok_or_else(Error::unlisted)?;
            bytes += value.len();
        }
        Ok(page.back().filter(|_| is_full).map(|(key, _)| key.clone()))
    })
}

impl Iterator for Range {
    type Item = Result<Pair>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.front.pop_front().map(Ok).or_else(|| self.step(Direction::Forward))
    }
}

impl DoubleEndedIterator for Range {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.back.pop_front().map(Ok).or_else(|| self.step(Direction::Backward))
    }
}

impl FusedIterator for Range {}

impl fmt::Debug for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Range").finish_non_exhaustive()
    }
}
