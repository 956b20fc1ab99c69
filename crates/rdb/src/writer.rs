//! Writing values, in the plainest encodings.

use sealkv_resp::{Sink, parse_integer};

use crate::{Counters, StreamId};

/// Where a [`Writer`] puts its bytes.
pub trait Output: Sink {
    /// All that was put so far. One that has failed may have less.
    fn written(&mut self) -> &mut [u8];
}

impl Output for Vec<u8> {
    fn written(&mut self) -> &mut [u8] {
        self
    }
}

/// Writes the parts of values. Behind its [code](crate::Type::code), a value is:
///
/// | type | parts |
/// |---|---|
/// | string | a string |
/// | list, set | a length, and that many strings |
/// | sorted set | a length, and that many strings, each with a score |
/// | hash | a length, and that many pairs of strings |
/// | stream | see [`StreamWriter`] |
pub struct Writer<O>(pub O);

impl<O: Output> Writer<O> {
    /// A count. It also starts a string whose bytes the caller puts itself.
    pub fn length(&mut self, length: u64) {
        let bytes = length.to_be_bytes();
        let (first, rest) = match length {
            ..0x40 => (bytes[7], &bytes[8..]),
            0x40..0x4000 => (0x40 | bytes[6], &bytes[7..]),
            0x4000..=0xffff_ffff => (0x80, &bytes[4..]),
            _ => (0x81, &bytes[..]),
        };
        self.0.put(&[first]);
        self.0.put(rest);
    }

    /// A string. One that spells a small integer is written as that, as Redis does.
    pub fn string(&mut self, bytes: &[u8]) {
        let Some(number) = parse_integer(bytes).and_then(|it| i32::try_from(it).ok()) else {
            self.length(bytes.len() as u64);
            return self.0.put(bytes);
        };
        let form =
            u8::from(i8::try_from(number).is_err()) + u8::from(i16::try_from(number).is_err());
        self.0.put(&[0xc0 | form]);
        self.0.put(&number.to_le_bytes()[..1 << form]);
    }

    /// A score.
    pub fn score(&mut self, score: f64) {
        self.0.put(&score.to_le_bytes());
    }

    fn position(&mut self) -> usize {
        self.0.written().len()
    }

    fn patch(&mut self, at: usize, bytes: &[u8]) {
        if let Some(place) = self.0.written().get_mut(at..at + bytes.len()) {
            place.copy_from_slice(bytes);
        }
    }

    fn id(&mut self, id: StreamId) {
        self.length(id.0);
        self.length(id.1);
    }

    fn time(&mut self, time: Option<u64>) {
        self.0.put(&time.map_or(-1, |time| time.min(i64::MAX as u64) as i64).to_le_bytes());
    }

    /// An element of a listpack, followed by its length.
    fn element(&mut self, header: &[u8], bytes: &[u8]) {
        self.0.put(header);
        self.0.put(bytes);
        let len = header.len() + bytes.len();
        let digits = len.ilog2() / 7 + 1;
        for digit in (0..digits).rev() {
            self.0.put(&[(len >> (7 * digit)) as u8 & 0x7f | u8::from(digit + 1 < digits) << 7]);
        }
    }

    fn packed_integer(&mut self, number: u64) {
        match number {
            ..0x80 => self.element(&[number as u8], &[]),
            0x80..0x8000_0000 => self.element(&[0xf3], &(number as u32).to_le_bytes()),
            _ => self.element(&[0xf4], &number.to_le_bytes()),
        }
    }

    fn packed_string(&mut self, bytes: &[u8]) {
        let [a, b, c, d] = (bytes.len() as u32).to_le_bytes();
        match bytes.len() {
            ..0x40 => self.element(&[0x80 | a], bytes),
            0x40..0x1000 => self.element(&[0xe0 | b, a], bytes),
            _ => self.element(&[0xf0, a, b, c, d], bytes),
        }
    }
}

// Redis's default limits for a node.
const NODE_ENTRIES: u8 = 100;
const NODE_BYTES: usize = 4096;

/// A length whose four bytes are filled in later.
const OPEN_LENGTH: [u8; 5] = [0x80, 0, 0, 0, 0];

struct Node {
    id: StreamId,
    /// Where its listpack starts.
    start: usize,
    entries: u8,
    elements: usize,
}

/// Writes a stream: each [entry](Self::entry), the [counters](Self::counters), and for each group
/// the [group](Self::group), each [pending](Self::pending) entry, the number of
/// [consumers](Self::consumers), and each [consumer](Self::consumer) with the ids that it
/// [owns](Self::owned).
pub struct StreamWriter<'w, O> {
    writer: &'w mut Writer<O>,
    start: usize,
    node: Option<Node>,
    nodes: u32,
    len: u64,
    first_id: Option<StreamId>,
}

impl<'w, O: Output> StreamWriter<'w, O> {
    /// Starts a stream, behind its code.
    pub fn new(writer: &'w mut Writer<O>) -> Self {
        writer.0.put(&OPEN_LENGTH);
        Self { start: writer.position(), writer, node: None, nodes: 0, len: 0, first_id: None }
    }

    /// Where it writes.
    pub fn output(&self) -> &O {
        &self.writer.0
    }

    /// An entry: its fields and values, alternating. Ids must ascend.
    pub fn entry<'f>(&mut self, id: StreamId, strings: impl Iterator<Item = &'f [u8]> + Clone) {
        let (mut node, count) =
            (self.node.take().unwrap_or_else(|| self.open_node(id)), strings.clone().count());
        let (writer, differences) =
            (&mut *self.writer, [id.0.wrapping_sub(node.id.0), id.1.wrapping_sub(node.id.1)]);
        for number in [0, differences[0], differences[1], count as u64 / 2] {
            writer.packed_integer(number);
        }
        strings.for_each(|string| writer.packed_string(string));
        writer.packed_integer(count as u64 + 4);
        (node.entries, node.elements, self.len) =
            (node.entries + 1, node.elements + count + 5, self.len + 1);
        self.first_id.get_or_insert(id);
        let is_full = node.entries == NODE_ENTRIES || writer.position() >= node.start + NODE_BYTES;
        self.node = Some(node);
        if is_full {
            self.close_node();
        }
    }

    /// Its header counts entries and deleted entries, and names no fields for them to share.
    fn open_node(&mut self, id: StreamId) -> Node {
        self.writer.length(16);
        self.writer.0.put(&id.to_bytes());
        self.writer.0.put(&OPEN_LENGTH);
        let start = self.writer.position();
        self.writer.0.put(&[0; 6]);
        (0..4).for_each(|_| self.writer.packed_integer(0));
        self.nodes += 1;
        Node { id, start, entries: 0, elements: 4 }
    }

    fn close_node(&mut self) {
        let Some(Node { start, entries, elements, .. }) = self.node.take() else { return };
        self.writer.0.put(&[0xff]);
        let len = (self.writer.position() - start) as u32;
        self.writer.patch(start.saturating_sub(4), &len.to_be_bytes());
        self.writer.patch(start, &len.to_le_bytes());
        self.writer.patch(start + 4, &(elements.min(0xffff) as u16).to_le_bytes());
        self.writer.patch(start + 6, &[entries]);
    }

    /// Ends the entries.
    pub fn counters(&mut self, counters: Counters, groups: u64) {
        self.close_node();
        self.writer.patch(self.start.saturating_sub(4), &self.nodes.to_be_bytes());
        self.writer.length(self.len);
        for id in [counters.last_id, self.first_id.unwrap_or_default(), counters.max_deleted_id] {
            self.writer.id(id);
        }
        self.writer.length(counters.entries_added);
        self.writer.length(groups);
    }

    /// Starts a group with this many pending entries.
    pub fn group(
        &mut self,
        name: &[u8],
        last_id: StreamId,
        entries_read: Option<u64>,
        pending: u64,
    ) {
        self.writer.string(name);
        self.writer.id(last_id);
        self.writer.length(entries_read.unwrap_or(u64::MAX));
        self.writer.length(pending);
    }

    /// A pending entry of the group.
    pub fn pending(&mut self, id: StreamId, delivered: u64, deliveries: u64) {
        self.owned(id);
        self.writer.time(Some(delivered));
        self.writer.length(deliveries);
    }

    /// How many consumers the group has.
    pub fn consumers(&mut self, count: u64) {
        self.writer.length(count);
    }

    /// Starts a consumer that owns this many of the pending entries.
    pub fn consumer(&mut self, name: &[u8], seen: u64, active: Option<u64>, owned: u64) {
        self.writer.string(name);
        self.writer.time(Some(seen));
        self.writer.time(active);
        self.writer.length(owned);
    }

    /// A pending entry of the consumer.
    pub fn owned(&mut self, id: StreamId) {
        self.writer.0.put(&id.to_bytes());
    }
}
