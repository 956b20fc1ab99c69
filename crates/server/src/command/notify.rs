//! Keyspace notifications.

#![allow(dead_code)]

use sealkv_store_core::Key;

use super::Call;

/// Classes of events, as `notify-keyspace-events` chooses them.
#[derive(Clone, Copy)]
pub(crate) struct Events(u16);

impl Events {
    pub const GENERIC: Self = Self(1);
    pub const STRING: Self = Self(1 << 1);
    pub const LIST: Self = Self(1 << 2);
    pub const SET: Self = Self(1 << 3);
    pub const HASH: Self = Self(1 << 4);
    pub const SORTED_SET: Self = Self(1 << 5);
    pub const STREAM: Self = Self(1 << 8);
}

impl Call<'_, '_> {
    /// Announces a change that has been made.
    #[allow(clippy::unused_self)]
    pub(super) fn notify(&mut self, _class: Events, _event: &'static str, _key: &Key<'_>) {}
}
