//! Listens to the engine's effects on their way to the journal.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;

use sealkv_journal::Journal;
use sealkv_store_core::{Cause, Change, Effect, EffectSink, Keyspace};

use super::{Events, Hub};
use crate::server::Shared;

/// The keys that were written while somebody waited for them, in order.
pub(crate) type Ready = RefCell<VecDeque<(Keyspace, Arc<[u8]>)>>;

pub(crate) struct Tap<'t> {
    pub journal: &'t mut dyn EffectSink,
    pub shared: &'t Shared,
    pub ready: &'t Ready,
}

impl Tap<'_> {
    #[inline]
    fn note_write(&self, keyspace: Keyspace, key: &[u8]) {
        let Hub { watched, waiters, .. } = &self.shared.hub;
        if !watched.is_empty() {
            watched.note_write(keyspace, key);
        }
        if waiters.count() != 0
            && let Some(key) = waiters.make_ready(keyspace, key)
        {
            self.ready.borrow_mut().push_back((keyspace, key));
        }
    }

    fn notify(&self, class: Events, event: &str, key: (Keyspace, &[u8])) {
        let Shared { hub, budget, .. } = self.shared;
        if hub.channels.wants(class) {
            let reveals = self.shared.journal().is_some_and(Journal::is_serving);
            hub.channels.notify(budget, event, key, reveals);
        }
    }
}

impl EffectSink for Tap<'_> {
    #[inline]
    fn record(&mut self, effect: &Effect<'_>) {
        self.journal.record(effect);
        let Effect::Key { keyspace, key, change } = *effect else { return };
        match change {
            Change::Removed(Cause::Asked) => {}
            Change::Removed(Cause::Expired) => {
                self.notify(Events::EXPIRED, "expired", (keyspace, key));
            }
            Change::Removed(Cause::Evicted) => {
                self.notify(Events::EVICTED, "evicted", (keyspace, key));
            }
            Change::Renamed { keyspace, key } => self.note_write(keyspace, key),
            _ => self.note_write(keyspace, key),
        }
    }

    #[inline]
    fn mark(&mut self) {
        self.journal.mark();
    }

    /// A watch stays tripped, which costs its client a retry.
    fn retract(&mut self) {
        self.journal.retract();
    }

    #[inline]
    fn commit(&mut self) {
        self.journal.commit();
    }
}
