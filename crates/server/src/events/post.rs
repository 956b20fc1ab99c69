//! The way to a connection from any thread: its mailbox, its worker's inbox, and the wake-up.

use std::mem;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use sealkv_actors::ConnectionId;

use super::survey::Visit;
use super::{Survey, Topic, lock};
use crate::budget::{Budget, Exhausted, Lease};

/// A subscriber is disconnected once this many bytes wait for it.
pub(crate) const MAX_BACKLOG: usize = 32 * 1024 * 1024;

type Waker = Box<dyn Fn() + Send + Sync>;

#[derive(Default)]
pub(crate) struct Post {
    inboxes: Mutex<Vec<Weak<Inbox>>>,
    /// Whether an inbox has had mail since the last announcement.
    is_due: Arc<AtomicBool>,
    pub waker: OnceLock<Waker>,
}

impl Post {
    pub fn open_inbox(&self) -> Arc<Inbox> {
        let (connections, visits, has_mail) = Default::default();
        let inbox =
            Arc::new(Inbox { connections, visits, has_mail, is_due: Arc::clone(&self.is_due) });
        lock(&self.inboxes).push(Arc::downgrade(&inbox));
        inbox
    }

    /// Asks every worker to take part.
    pub fn circulate(&self, survey: &Arc<Survey>) {
        let _not_before_all_are_asked = Visit::new(survey);
        for inbox in lock(&self.inboxes).iter().filter_map(Weak::upgrade) {
            lock(&inbox.visits).push(Visit::new(survey));
            inbox.flag();
        }
    }

    /// Wakes the workers, if mail is waiting for any. Each worker calls it as its run ends.
    #[inline]
    pub fn announce(&self) {
        if self.is_due.load(SeqCst)
            && self.is_due.swap(false, SeqCst)
            && lock(&self.inboxes).iter().filter_map(Weak::upgrade).any(|inbox| inbox.has_mail())
            && let Some(wake) = self.waker.get()
        {
            wake();
        }
    }
}

/// Which of one worker's connections have mail, and the surveys that wait for it.
pub(crate) struct Inbox {
    connections: Mutex<Vec<ConnectionId>>,
    visits: Mutex<Vec<Visit>>,
    has_mail: AtomicBool,
    is_due: Arc<AtomicBool>,
}

impl Inbox {
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(SeqCst)
    }

    pub fn take(&self) -> (Vec<ConnectionId>, Vec<Visit>) {
        self.has_mail.store(false, SeqCst);
        let connections = mem::take(&mut *lock(&self.connections));
        (connections, mem::take(&mut lock(&self.visits)))
    }

    fn flag(&self) {
        self.has_mail.store(true, SeqCst);
        self.is_due.store(true, SeqCst);
    }
}

/// What was published. All its letters share it.
pub(crate) struct Message {
    pub channel: Box<[u8]>,
    pub payload: Box<[u8]>,
    /// Whether it must wait for the writes that came before it.
    pub reveals: bool,
    _lease: Lease,
}

impl Message {
    pub(super) fn new(
        budget: &Arc<Budget>,
        channel: &[u8],
        payload: &[u8],
        reveals: bool,
    ) -> Result<Arc<Self>, Exhausted> {
        let _lease = Lease::fixed(budget, 2 * size_of::<Self>() + channel.len() + payload.len())?;
        Ok(Arc::new(Self { channel: channel.into(), payload: payload.into(), reveals, _lease }))
    }
}

/// A message for one subscription.
pub(crate) struct Letter {
    pub topic: Topic,
    pub subscription: Arc<[u8]>,
    pub message: Arc<Message>,
}

impl Letter {
    /// About as many bytes as it takes on the wire.
    pub fn size(&self) -> usize {
        32 + self.subscription.len() + self.message.channel.len() + self.message.payload.len()
    }
}

#[derive(Default)]
pub(crate) struct Letters {
    pub list: Vec<Letter>,
    /// Whether one was lost, after which the subscriber must not go on.
    pub has_gap: bool,
    size: usize,
    lease: Option<Lease>,
}

/// One connection's mail.
pub(crate) struct Mailbox {
    connection: ConnectionId,
    inbox: Arc<Inbox>,
    has_mail: AtomicBool,
    letters: Mutex<Letters>,
    _lease: Lease,
}

impl Mailbox {
    pub fn new(
        budget: &Arc<Budget>,
        inbox: &Arc<Inbox>,
        connection: ConnectionId,
    ) -> Result<Arc<Self>, Exhausted> {
        let _lease = Lease::fixed(budget, 2 * size_of::<Self>())?;
        let (has_mail, letters) = Default::default();
        Ok(Arc::new(Self { connection, inbox: Arc::clone(inbox), has_mail, letters, _lease }))
    }

    #[inline]
    pub fn has_mail(&self) -> bool {
        self.has_mail.load(SeqCst)
    }

    /// Has the connection's worker look at it.
    pub fn ring(&self) {
        if !self.has_mail.swap(true, SeqCst) {
            lock(&self.inbox.connections).push(self.connection);
            self.inbox.flag();
        }
    }

    /// Adds a letter, or notes that one is lost.
    pub(super) fn put(&self, letter: Option<Letter>, budget: &Arc<Budget>) {
        let mut letters = lock(&self.letters);
        if letter.is_none_or(|letter| letters.add(letter, budget).is_none()) {
            *letters = Letters { has_gap: true, ..Letters::default() };
        }
        drop(letters);
        self.ring();
    }

    pub fn take(&self) -> Letters {
        self.has_mail.store(false, SeqCst);
        mem::take(&mut lock(&self.letters))
    }
}

impl Letters {
    fn add(&mut self, letter: Letter, budget: &Arc<Budget>) -> Option<()> {
        self.size += letter.size();
        if self.has_gap || self.size > MAX_BACKLOG {
            return None;
        }
        if self.list.len() == self.list.capacity() {
            let more = self.list.len().max(4);
            let both = (2 * self.list.len() + more) * size_of::<Letter>();
            self.lease = Some(Lease::fixed(budget, both).ok()?);
            self.list.reserve_exact(more);
        }
        self.list.push(letter);
        Some(())
    }
}
