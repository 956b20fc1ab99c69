//! A connection's replies, from the handler that writes them until the socket has taken them.

use std::mem;
use std::sync::Arc;

use sealkv_actors::{MAX_PAYLOAD, SEND_WINDOW};
use sealkv_journal::Ticket;
use sealkv_resp::{Protocol, Sink, Writer};

use super::gate::{Gate, count_replies};
use crate::budget::{Budget, Exhausted, Lease};
use crate::buffer::Buffer;
use crate::clock::Now;
use crate::command::{Failure, memcached};

/// No further request runs while this much is queued, beyond the credit.
const HIGH_WATER: usize = 64 * 1024;

/// The unwritten bytes that a connection's footprint pays for. With them a queue can always drain,
/// however full the budget is.
pub(super) const PREPAID_WINDOW: usize = 256;

pub(crate) struct Output {
    queue: Buffer,
    is_memcached: bool,
    /// The size of the requests behind the queued replies. To run a request whose reply is shorter
    /// frees memory, so the queue may grow by as much.
    credit: usize,
    gate: Gate,
    /// Where the last reply ends that tells of a change to the session.
    session_changed_until: u64,
    /// Where the last message or confirmation ends. Those do not stand for one request each.
    pushed_until: u64,
    /// The replies that were given up, and whose errors are not queued yet.
    owed: usize,
    /// How many bytes have left the queue so far.
    sent: u64,
    /// How many bytes the host was sent and has not reported written.
    unwritten: usize,
    window: Lease,
    written_at: u64,
}

impl Output {
    pub fn new(budget: &Arc<Budget>, is_memcached: bool) -> Self {
        Self {
            queue: Buffer::new(budget),
            is_memcached,
            credit: 0,
            gate: Gate::default(),
            session_changed_until: 0,
            pushed_until: 0,
            owed: 0,
            sent: 0,
            unwritten: 0,
            window: Lease::revocable(budget),
            written_at: 0,
        }
    }

    /// Starts the reply to a request of `request_len` bytes.
    #[inline]
    pub fn reply(&mut self, request_len: usize, protocol: Protocol) -> Writer<ReplySink<'_>> {
        self.credit += request_len;
        Writer { sink: ReplySink::new(&mut self.queue), protocol }
    }

    /// Queues an error that answers no request.
    /// It is left out while replies are owed, since it would be taken for one of them.
    pub fn push_error(&mut self, failure: &Failure) -> Result<(), Exhausted> {
        if self.owed > 0 { Ok(()) } else { self.append_error(failure) }
    }

    fn append_error(&mut self, failure: &Failure) -> Result<(), Exhausted> {
        let mut sink = ReplySink::new(&mut self.queue);
        failure.write(&mut sink, self.is_memcached);
        sink.check()
    }

    /// The offset in the stream at which the next reply starts.
    pub fn end(&self) -> u64 {
        self.sent + self.queue.len() as u64
    }

    /// Keeps the replies from offset `from` on until `until` is released. There may be none yet:
    /// with `CLIENT REPLY OFF`, it is a later reply that acknowledges a write.
    pub fn hold(&mut self, from: u64, until: Ticket) {
        self.gate.hold(from, until);
    }

    /// Notes that the last reply tells of a change to the session.
    pub fn mark_session_change(&mut self) {
        self.session_changed_until = self.end();
    }

    /// Notes that the queue ends with a message or a confirmation.
    pub fn mark_push(&mut self) {
        self.pushed_until = self.end();
    }

    /// Drops the replies that are still held, and owes an error for each. Returns whether the
    /// connection must end: one of them told of a change to the session, or there was a push among
    /// them, in which case they cannot be counted.
    pub fn give_up(&mut self, released: Ticket) -> bool {
        let kept = self.ready(released);
        let loses_push = mem::take(&mut self.pushed_until) > self.sent + kept as u64;
        if !loses_push {
            let count = if self.is_memcached { memcached::count_replies } else { count_replies };
            self.owed += count(&self.queue.as_slice()[kept..]);
        }
        self.queue.truncate(kept);
        self.gate = Gate::default();
        self.credit = self.credit.min(kept);
        mem::take(&mut self.session_changed_until) > self.end() || loses_push
    }

    /// Queues the errors that are owed, a few at a time: they can be far longer than what they
    /// replace. It fails only if there is room for none, and nothing to wait for.
    #[inline]
    pub fn pay_owed(&mut self) -> Result<(), Exhausted> {
        while self.owed > 0 && self.queue.len() < HIGH_WATER {
            match self.append_error(&Failure::UNCONFIRMED) {
                Ok(()) => self.owed -= 1,
                Err(refused) if self.queue.is_empty() => return Err(refused),
                Err(_) => break,
            }
        }
        Ok(())
    }

    pub fn owes_replies(&self) -> bool {
        self.owed > 0
    }

    /// Sends, in the clear, what the gate and the window let through.
    pub fn flush(&mut self, released: Ticket, send: &mut dyn FnMut(&[u8])) {
        let ready = self.ready(released);
        let len = self.room(ready);
        self.first(len).chunks(MAX_PAYLOAD).for_each(send);
        self.unwritten += len;
        self.consume(len);
    }

    /// How many queued bytes the gate lets through.
    pub fn ready(&mut self, released: Ticket) -> usize {
        let open = usize::try_from(self.gate.release(released) - self.sent).unwrap_or(usize::MAX);
        self.queue.len().min(open)
    }

    /// How many of `len` more bytes the window has room for.
    pub fn room(&mut self, len: usize) -> usize {
        let wanted = self.unwritten + len.min(SEND_WINDOW - self.unwritten);
        if wanted > self.paid_window() {
            // If this is refused, less is sent at a time.
            let _ = self.window.resize(wanted.next_power_of_two());
        }
        wanted.min(self.paid_window()) - self.unwritten
    }

    /// Sends as much of `bytes`, which are not in the queue, as the window has room for.
    pub fn send(&mut self, bytes: &[u8], send: &mut dyn FnMut(&[u8])) -> usize {
        let len = self.room(bytes.len());
        bytes[..len].chunks(MAX_PAYLOAD).for_each(send);
        self.unwritten += len;
        len
    }

    pub fn first(&self, len: usize) -> &[u8] {
        &self.queue.as_slice()[..len]
    }

    /// Drops bytes from the queue that have been sent.
    pub fn consume(&mut self, len: usize) {
        self.queue.consume(len);
        self.queue.trim_if_large();
        self.sent += len as u64;
        self.credit = self.credit.min(self.queue.len());
    }

    /// Takes the host's report. False if it claims more than it was sent.
    pub fn written(&mut self, bytes: usize, now: Now) -> bool {
        let Some(unwritten) = self.unwritten.checked_sub(bytes) else { return false };
        self.unwritten = unwritten;
        self.written_at = now.uptime;
        true
    }

    /// Drops the replies that have not been sent.
    pub fn drop_queue(&mut self) {
        self.queue.release();
        (self.gate, self.owed) = (Gate::default(), 0);
    }

    pub fn discard(&mut self) {
        self.drop_queue();
        self.unwritten = 0;
        self.window.shrink_to(0);
    }

    pub fn trim(&mut self) {
        self.queue.trim();
        self.window.shrink_to(self.unwritten.saturating_sub(PREPAID_WINDOW));
    }

    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn written_at(&self) -> u64 {
        self.written_at
    }

    pub fn largest_lease(&self) -> usize {
        self.queue.capacity().max(self.window.bytes())
    }

    pub fn is_saturated(&self) -> bool {
        self.queue.len() >= HIGH_WATER + self.credit || self.owed > 0
    }

    pub fn is_held(&self) -> bool {
        self.gate.is_closed()
    }

    pub fn is_delivered(&self) -> bool {
        self.queue.is_empty() && self.unwritten == 0 && self.owed == 0
    }

    fn paid_window(&self) -> usize {
        PREPAID_WINDOW + self.window.bytes()
    }
}

/// One reply at the end of a queue. Once the budget refuses a piece, the reply is void:
/// [`ReplySink::check`] takes it back and says so.
pub(crate) struct ReplySink<'a> {
    queue: &'a mut Buffer,
    start: usize,
    refused: Option<Exhausted>,
}

impl<'a> ReplySink<'a> {
    #[inline]
    pub fn new(queue: &'a mut Buffer) -> Self {
        Self { start: queue.len(), queue, refused: None }
    }

    /// A reply that is the next element of this one.
    pub fn element(&mut self) -> ReplySink<'_> {
        ReplySink::new(self.queue)
    }

    #[inline]
    pub fn reserve(&mut self, more: usize) -> Result<(), Exhausted> {
        self.queue.reserve(more)
    }

    #[inline]
    pub fn check(&mut self) -> Result<(), Exhausted> {
        let Some(refused) = self.refused else { return Ok(()) };
        self.take_back();
        Err(refused)
    }

    pub fn take_back(&mut self) {
        self.queue.truncate(self.start);
        self.refused = None;
    }

    /// The length of this reply so far.
    pub fn len(&self) -> usize {
        self.queue.len() - self.start
    }

    /// Moves what was written after the first `len` bytes in front of them: a header whose count
    /// was not known before its elements.
    pub fn move_to_front(&mut self, len: usize) {
        self.queue.as_mut_slice()[self.start..].rotate_left(len);
    }

    /// The length of the earlier replies in the queue, and the queue's capacity.
    pub fn queue_usage(&self) -> (usize, usize) {
        (self.start, self.queue.capacity())
    }
}

impl Sink for ReplySink<'_> {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        if self.refused.is_none()
            && let Err(refused) = self.queue.push(bytes)
        {
            self.refused = Some(refused);
        }
    }
}
