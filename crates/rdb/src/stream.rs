//! Reading a stream: nodes of entries, counters, and groups. What contradicts itself is refused.

use crate::input::{Input, Result};
use crate::packed::{Atom, Atoms, Packing};
use crate::{Counters, Error, Piece, StreamId, Visit};

const DELETED: i64 = 1;
/// The entry has only values, for the fields that its node names.
const SAME_FIELDS: i64 = 2;

/// The effort of one element of a node. Deleted entries and unused names yield no piece to count.
const ATOM_EFFORT: usize = 8;

/// The fields of a stream's entry, each with its value.
#[derive(Clone)]
pub struct Fields<'a> {
    /// The names, unless they stand between the values.
    names: Option<Atoms<'a>>,
    values: Atoms<'a>,
    len: usize,
}

impl<'a> Iterator for Fields<'a> {
    type Item = (Atom<'a>, Atom<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        self.len = self.len.checked_sub(1)?;
        Some((self.names.as_mut().unwrap_or(&mut self.values).next()?, self.values.next()?))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for Fields<'_> {}

/// A listpack of entries, whose ids count from its own.
struct Node<'a> {
    id: StreamId,
    names: Atoms<'a>,
    name_count: usize,
    /// How many entries are left, the deleted ones included.
    left: u64,
    rest: Atoms<'a>,
}

impl<'a> Node<'a> {
    fn open(id: &[u8], bytes: &'a [u8]) -> Option<Self> {
        let mut rest = Atoms::open(Packing::Listpack, bytes, 1)?;
        let mut count = || u64::try_from(rest.next_integer()?).ok();
        let (left, name_count) = (count()? + count()?, usize::try_from(count()?).ok()?);
        let names = rest.clone();
        rest.nth(name_count)?.integer().filter(|&end| end == 0)?;
        Some(Self { id: StreamId::from_bytes(id.try_into().ok()?), names, name_count, left, rest })
    }

    /// The next entry's flags, id and fields.
    fn entry(&mut self) -> Option<(i64, StreamId, Fields<'a>)> {
        let mut number = || self.rest.next_integer();
        let (flags, millis, sequence) = (number()?, number()?, number()?);
        let names = (flags & SAME_FIELDS != 0).then(|| self.names.clone());
        let len = if names.is_some() { self.name_count } else { number()?.try_into().ok()? };
        let fields = Fields { names, values: self.rest.clone(), len };
        // Behind the fields stands a count, for reading backwards.
        self.rest.nth(len.checked_mul(if fields.names.is_some() { 1 } else { 2 })?)?;
        let id = StreamId(
            self.id.0.wrapping_add_signed(millis),
            self.id.1.wrapping_add_signed(sequence),
        );
        (len > 0).then_some((flags, id, fields))
    }
}

fn id(input: &mut Input) -> Result<StreamId> {
    Ok(StreamId(input.length()?, input.length()?))
}

pub(crate) fn read<E: From<Error>>(
    input: &mut Input,
    generation: u8,
    visit: Visit<E>,
) -> Result<(), E> {
    let (mut name, mut pending) = (Vec::new(), Vec::new());
    let (len, highest) = read_entries(input, visit)?;
    let (declared, last_id) = (input.length()?, id(input)?);
    let mut counters = Counters { last_id, max_deleted_id: StreamId(0, 0), entries_added: len };
    if generation >= 2 {
        let _first_id = id(input)?;
        (counters.max_deleted_id, counters.entries_added) = (id(input)?, input.length()?);
    }
    if declared != len
        || last_id < highest
        || !(len..=i64::MAX as u64).contains(&counters.entries_added)
    {
        return Err(input.damaged("a stream's counters do not fit its entries").into());
    }
    visit(Piece::Counters(counters))?;
    for _ in 0..input.length()? {
        input.string(&mut name)?;
        let last_id = id(input)?;
        let entries_read = (generation >= 2).then(|| input.length()).transpose()?;
        let entries_read = entries_read.filter(|&count| i64::try_from(count).is_ok());
        visit(Piece::Group { name: &name, last_id, entries_read })?;
        read_pending(input, &mut pending)?;
        read_consumers(input, generation, (&mut name, &mut pending), visit)?;
    }
    if generation >= 4 && pass_producers(input, &mut name)? {
        visit(Piece::Foreign("a stream's record of idempotent producers"))?;
    }
    Ok(())
}

/// Returns how many there are, and the highest id.
fn read_entries<E: From<Error>>(input: &mut Input, visit: Visit<E>) -> Result<(u64, StreamId), E> {
    let (mut len, mut highest, mut key, mut bytes) = (0, StreamId(0, 0), Vec::new(), Vec::new());
    for _ in 0..input.length()? {
        input.string(&mut key)?;
        input.string(&mut bytes)?;
        let broken = || input.damaged("a stream's entries are not well formed");
        let mut node = Node::open(&key, &bytes).ok_or_else(broken)?;
        input.spend(node.rest.total * ATOM_EFFORT)?;
        for _ in 0..node.left {
            let (flags, id, fields) = node.entry().ok_or_else(broken)?;
            if flags & DELETED == 0 {
                highest = Some(id).filter(|&id| id > highest).ok_or_else(broken)?;
                len += 1;
                visit(Piece::Entry(id, fields))?;
            }
        }
        if node.rest.next().is_some() {
            return Err(broken().into());
        }
    }
    Ok((len, highest))
}

/// An id, with the time and count of its deliveries until a consumer is found to have it.
type Unowned = (StreamId, Option<(u64, u64)>);

const MISMATCH: &str = "a group's pending entries are not those of its consumers";

fn read_pending(input: &mut Input, pending: &mut Vec<Unowned>) -> Result<()> {
    let count = input.length().and_then(|count| input.expect(count, 25))?;
    input.prepare(pending, count)?;
    for _ in 0..count {
        let id = StreamId::from_bytes(input.array()?);
        pending.push((id, Some((input.time()?.unwrap_or(0), input.length()?))));
    }
    pending.sort_unstable();
    if pending.is_sorted_by(|a, b| a.0 < b.0) { Ok(()) } else { Err(input.damaged(MISMATCH)) }
}

fn read_consumers<E: From<Error>>(
    input: &mut Input,
    generation: u8,
    (name, pending): (&mut Vec<u8>, &mut [Unowned]),
    visit: Visit<E>,
) -> Result<(), E> {
    for _ in 0..input.length()? {
        input.string(name)?;
        let seen = input.time()?.unwrap_or(0);
        let active = if generation >= 3 { input.time()? } else { Some(seen) };
        visit(Piece::Consumer { name, seen, active })?;
        let owned = input.length()?;
        read_owned(input, owned, pending, visit)?;
    }
    // Since Redis 8.8, `XNACK` leaves entries pending with no owner.
    if let Some(released @ 1..) = (generation >= 5).then(|| input.length()).transpose()? {
        visit(Piece::Foreign(
            "the state of entries that XNACK released, which now belong to the consumer XNACK",
        ))?;
        visit(Piece::Consumer { name: b"XNACK", seen: 0, active: None })?;
        read_owned(input, released, pending, visit)?;
    }
    if pending.iter().all(|it| it.1.is_none()) {
        Ok(())
    } else {
        Err(input.damaged(MISMATCH).into())
    }
}

fn read_owned<E: From<Error>>(
    input: &mut Input,
    count: u64,
    pending: &mut [Unowned],
    visit: Visit<E>,
) -> Result<(), E> {
    for _ in 0..count {
        let id = StreamId::from_bytes(input.array()?);
        let at = pending.binary_search_by_key(&id, |it| it.0).ok();
        let found = at.and_then(|at| pending[at].1.take());
        let (delivered, deliveries) = found.ok_or_else(|| input.damaged(MISMATCH))?;
        visit(Piece::Pending { id, delivered, deliveries })?;
    }
    Ok(())
}

/// Passes over what Redis 8.6 keeps for `XADD IDMP`. Returns whether any producer is recorded.
fn pass_producers(input: &mut Input, bytes: &mut Vec<u8>) -> Result<bool> {
    let (_duration, _capacity, producers) = (input.length()?, input.length()?, input.length()?);
    for _ in 0..producers {
        input.string(bytes)?;
        for _ in 0..input.length()? {
            input.string(bytes)?;
            id(input)?;
        }
    }
    let (_added, _duplicates) = (input.length()?, input.length()?);
    Ok(producers > 0)
}
