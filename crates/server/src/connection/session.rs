//! What a client has chosen for its connection, and what commands may know about it.

use std::net::SocketAddr;
use std::sync::Arc;

use sealkv_attest::Digest;
use sealkv_resp::Protocol;
use sealkv_store_core::Keyspace;

use super::{Download, Wait};
use crate::budget::Lease;
use crate::ownership::Access;
use crate::restore::Attempt;

/// What `CLIENT REPLY` has set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replies {
    On,
    Off,
    /// Off for the running request and the next.
    SkipNext,
    /// Off for one request.
    Skip,
}

/// A name that a client gave: printable ASCII without spaces.
pub(crate) struct Label {
    pub text: Box<str>,
    pub _lease: Lease,
}

pub(crate) struct Session {
    pub client_id: u64,
    pub peer: SocketAddr,
    pub local: SocketAddr,
    /// The uptime at which it connected.
    pub opened_at: u64,
    pub access: Access,
    pub is_encrypted: bool,
    /// The fingerprint of the certificate that the client proved in its handshake.
    pub certificate: Option<Digest>,
    /// Whether it has just made itself the store's owner, and waits for its credential.
    pub is_owner: bool,
    /// Whether it has shown the credential or ordered a restore, which may take longer than a login.
    pub is_operator: bool,
    /// The uptime until which the throttle holds its replies and its next request back.
    pub silent_until: Option<u64>,
    pub protocol: Protocol,
    pub keyspace: Keyspace,
    pub replies: Replies,
    /// Whether its reads leave the keys' recency alone.
    pub no_touch: bool,
    pub follows_redirects: bool,
    pub name: Option<Label>,
    pub library_name: Option<Label>,
    pub library_version: Option<Label>,
    pub wait: Option<Wait>,
    pub backup: Option<Box<Download>>,
    /// The restore that it ordered, which does not count as finished until this is dropped.
    pub restore: Option<Arc<Attempt>>,
    /// Whether it is between a refused `MULTI` and its `EXEC`.
    pub in_refused_multi: bool,
    /// Whether no further request may run.
    pub ended: bool,
}

impl Session {
    pub fn new(
        client_id: u64,
        peer: SocketAddr,
        local: SocketAddr,
        opened_at: u64,
        access: Access,
    ) -> Self {
        Self {
            client_id,
            peer,
            local,
            opened_at,
            access,
            is_encrypted: false,
            certificate: None,
            is_owner: false,
            is_operator: false,
            silent_until: None,
            protocol: Protocol::Resp2,
            keyspace: Keyspace(0),
            replies: Replies::On,
            no_touch: false,
            follows_redirects: false,
            name: None,
            library_name: None,
            library_version: None,
            wait: None,
            backup: None,
            restore: None,
            in_refused_multi: false,
            ended: false,
        }
    }

    /// Ends a request, and says whether the client wants its reply.
    #[inline]
    pub fn end_request(&mut self) -> bool {
        let wanted = self.replies == Replies::On;
        self.replies = match self.replies {
            Replies::SkipNext => Replies::Skip,
            Replies::Skip => Replies::On,
            lasting => lasting,
        };
        wanted
    }
}
