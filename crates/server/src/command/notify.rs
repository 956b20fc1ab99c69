//! Keyspace notifications for what commands do. Those for expiry and eviction come from the engine.

use sealkv_journal::State;
use sealkv_store_core::Key;

use super::Call;
pub(super) use crate::events::Events;

impl Call<'_, '_> {
    /// Announces a change that has been made.
    #[inline]
    pub(super) fn notify(&mut self, class: Events, event: &'static str, key: &Key<'_>) {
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
