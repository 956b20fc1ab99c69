//! Who has subscribed to what, and publishing to them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use sealkv_store_core::Keyspace;

use super::post::Message;
use super::{ENTRY_COST, Events, Letter, Mailbox};
use crate::budget::{Budget, Exhausted, Lease};
use crate::glob::Glob;

/// The steps that a pattern may take on one channel, beside those for each byte of it.
const PATTERN_STEPS: usize = 16 * 1024;

/// What a subscription names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Topic {
    Channel,
    Pattern,
    Shard,
}

impl Topic {
    pub const ALL: [Self; 3] = [Self::Channel, Self::Pattern, Self::Shard];

    /// What stands before `subscribe`, `unsubscribe` and `message`.
    pub fn prefix(self) -> &'static str {
        ["", "p", "s"][self as usize]
    }
}

/// The subscribers of each name, by their client numbers.
type Audiences = BTreeMap<Arc<[u8]>, BTreeMap<u64, Arc<Mailbox>>>;

#[derive(Default)]
pub(crate) struct Channels {
    topics: RwLock<[Audiences; 3]>,
    events: AtomicU16,
}

/// What one message came to.
#[derive(Default)]
pub(crate) struct Reach {
    pub receivers: usize,
    /// The steps that the patterns took.
    pub steps: usize,
}

impl Channels {
    fn read(&self) -> RwLockReadGuard<'_, [Audiences; 3]> {
        self.topics.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, topic: Topic, change: impl FnOnce(&mut Audiences)) {
        change(&mut self.topics.write().unwrap_or_else(PoisonError::into_inner)[topic as usize]);
    }

    /// How many names have a subscriber.
    pub fn count(&self, topic: Topic) -> usize {
        self.read()[topic as usize].len()
    }

    pub fn subscribers(&self, topic: Topic, name: &[u8]) -> usize {
        self.read()[topic as usize].get(name).map_or(0, BTreeMap::len)
    }

    pub fn try_for_each<E>(
        &self,
        topic: Topic,
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read()[topic as usize].keys().try_for_each(|name| visit(name))
    }

    /// Sends a message to all subscribers or, if the budget has no room for it, to none.
    pub fn publish(
        &self,
        budget: &Arc<Budget>,
        topic: Topic,
        [channel, payload]: [&[u8]; 2],
        reveals: bool,
    ) -> Result<Reach, Exhausted> {
        let message = Message::new(budget, channel, payload, reveals)?;
        Ok(self.send(budget, topic, channel, Some(&message)))
    }

    /// Without a message, its subscribers learn that they have lost one. So do those of a pattern
    /// that is too costly to match.
    fn send(
        &self,
        budget: &Arc<Budget>,
        topic: Topic,
        channel: &[u8],
        message: Option<&Arc<Message>>,
    ) -> Reach {
        let (topics, mut receivers, mut steps) = (self.read(), 0, 0);
        let mut post = |topic,
                        (name, audience): (&Arc<[u8]>, &BTreeMap<_, Arc<Mailbox>>),
                        is_sure| {
            receivers += audience.len();
            for mailbox in audience.values() {
                let message = message.filter(|_| is_sure).cloned();
                let letter = |message| Letter { topic, subscription: Arc::clone(name), message };
                mailbox.put(message.map(letter), budget);
            }
        };
        if let Some(entry) = topics[topic as usize].get_key_value(channel) {
            post(topic, entry, true);
        }
        if topic == Topic::Channel {
            for entry in &topics[Topic::Pattern as usize] {
                let mut glob = Glob::with_allowance(entry.0, PATTERN_STEPS);
                let verdict = glob.matches(channel);
                steps += 1 + glob.steps();
                if verdict != Ok(false) {
                    post(Topic::Pattern, entry, verdict.is_ok());
                }
            }
        }
        Reach { receivers, steps }
    }

    /// The keyspace events that are sent.
    #[inline]
    pub fn events(&self) -> Events {
        Events(self.events.load(Relaxed))
    }

    pub fn choose_events(&self, events: Events) {
        self.events.store(events.0, Relaxed);
    }

    #[inline]
    pub fn wants(&self, class: Events) -> bool {
        self.events().has(class)
    }

    /// Sends a keyspace event of a class that it [wants](Channels::wants).
    #[cold]
    pub fn notify(
        &self,
        budget: &Arc<Budget>,
        event: &str,
        (Keyspace(index), key): (Keyspace, &[u8]),
        reveals: bool,
    ) {
        let forms = [
            (Events::BY_KEY, "keyspace", key, event.as_bytes()),
            (Events::BY_EVENT, "keyevent", event.as_bytes(), key),
        ];
        for (form, word, subject, payload) in forms {
            if self.wants(form) {
                let channel = [format!("__{word}@{index}__:").as_bytes(), subject].concat();
                let message = Message::new(budget, &channel, payload, reveals);
                self.send(budget, Topic::Channel, &channel, message.ok().as_ref());
            }
        }
    }
}

/// One connection's subscriptions, which end when this is dropped.
pub(crate) struct Subscriptions {
    channels: Arc<Channels>,
    client: u64,
    mailbox: Arc<Mailbox>,
    names: [BTreeSet<Arc<[u8]>>; 3],
    pub lease: Lease,
}

impl Subscriptions {
    pub fn new(
        channels: &Arc<Channels>,
        client: u64,
        mailbox: Arc<Mailbox>,
        budget: &Arc<Budget>,
    ) -> Self {
        let (names, lease) = (Default::default(), Lease::revocable(budget));
        Self { channels: Arc::clone(channels), client, mailbox, names, lease }
    }

    pub fn of(&self, topic: Topic) -> &BTreeSet<Arc<[u8]>> {
        &self.names[topic as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.names.iter().all(BTreeSet::is_empty)
    }

    /// The number that confirms a change. Shard channels are counted apart.
    pub fn count(&self, topic: Topic) -> usize {
        match topic {
            Topic::Shard => self.of(topic).len(),
            _ => self.of(Topic::Channel).len() + self.of(Topic::Pattern).len(),
        }
    }

    /// Subscribes to all of `names` or to none, and shows each to `added` with the count after it.
    pub fn add(
        &mut self,
        topic: Topic,
        names: &[&[u8]],
        mut added: impl FnMut(&[u8], usize),
    ) -> Result<(), Exhausted> {
        let mut used = self.lease.bytes();
        self.lease.resize(used + names.iter().map(|name| cost(name)).sum::<usize>())?;
        for &name in names {
            if !self.of(topic).contains(name) {
                used += cost(name);
                self.channels.change(topic, |audiences| {
                    let entry = audiences.entry(name.into());
                    self.names[topic as usize].insert(Arc::clone(entry.key()));
                    entry.or_default().insert(self.client, Arc::clone(&self.mailbox));
                });
            }
            added(name, self.count(topic));
        }
        self.lease.shrink_to(used);
        Ok(())
    }

    pub fn remove(&mut self, topic: Topic, name: &[u8]) {
        if self.names[topic as usize].remove(name) {
            self.lease.shrink_to(self.lease.bytes() - cost(name));
            self.channels.change(topic, |audiences| {
                if let Some(audience) = audiences.get_mut(name)
                    && audience.remove(&self.client).is_some()
                    && audience.is_empty()
                {
                    audiences.remove(name);
                }
            });
        }
    }
}

fn cost(name: &[u8]) -> usize {
    ENTRY_COST + name.len()
}

impl Drop for Subscriptions {
    fn drop(&mut self) {
        for topic in Topic::ALL {
            while let Some(name) = self.of(topic).first().cloned() {
                self.remove(topic, &name);
            }
        }
    }
}
