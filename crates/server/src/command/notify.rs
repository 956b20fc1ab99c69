//! Keyspace notifications for what commands do. Those for expiry and eviction come from the engine.

use std::collections::BTreeSet;

use sealkv_journal::State;
use sealkv_store_core::Key;

use super::call::Lookup;
use super::spec::Handler;
use super::{Call, Command, Outcome};
use crate::budget::Lease;
pub(super) use crate::events::Events;

/// What a name in [`Absent`] takes besides its bytes.
const NAME_COST: usize = 64;

/// The keys of the running command that did not exist before it, while new keys are announced.
pub(super) type Absent = BTreeSet<Box<[u8]>>;

impl Call<'_, '_> {
    /// Runs a write, and announces each key that it makes before any other event of that key.
    #[cold]
    pub(super) fn run_noting_new_keys(&mut self, command: &Command, handler: Handler) -> Outcome {
        let (arguments, engine, keyspace) =
            (self.arguments, &self.shared.engine, self.session.keyspace);
        let names = || command.keys.iter().flat_map(|spec| spec.find(arguments));
        let _lease =
            Lease::fixed(&self.shared.budget, names().map(|it| NAME_COST + it.len()).sum())?;
        let mut absent = Absent::new();
        for name in names() {
            if !self.exists(&engine.key(keyspace, name)?, Lookup::Quiet)? {
                absent.insert(name.into());
            }
        }
        self.workspace.absent = absent;
        let outcome = handler(self);
        names()
            .flat_map(|name| engine.key(keyspace, name))
            .for_each(|key| self.notify_if_new(&key));
        self.workspace.absent.clear();
        outcome
    }

    #[cold]
    fn notify_if_new(&mut self, key: &Key<'_>) {
        if key.keyspace() == self.session.keyspace
            && self.workspace.absent.contains(key.bytes())
            && self.exists(key, Lookup::Quiet).unwrap_or(false)
        {
            self.notify_new(key);
        }
    }

    /// Announces a key as new, even if it has replaced another.
    pub(super) fn notify_new(&mut self, key: &Key<'_>) {
        self.workspace.absent.remove(key.bytes());
        self.notify(Events::NEW, "new", key);
    }

    /// Announces a change that has been made.
    #[inline]
    pub(super) fn notify(&mut self, class: Events, event: &'static str, key: &Key<'_>) {
        if !self.workspace.absent.is_empty() {
            self.notify_if_new(key);
        }
        let channels = &self.shared.hub.channels;
        if channels.wants(class) {
            self.workspace.work += 2;
            channels.notify(
                &self.shared.budget,
                event,
                (key.keyspace(), key.bytes()),
                self.reveals(),
            );
        }
    }

    /// Whether a message that is sent now must wait for the writes before it. In an outage there
    /// are none to wait for.
    pub(super) fn reveals(&self) -> bool {
        self.shared.folder.is_some() && matches!(self.state, State::Serving)
    }
}
