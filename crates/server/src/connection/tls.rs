//! TLS between the boundary's bytes and a connection's plain RESP.
//!
//! rustls keeps no buffers here. Ours are leased from the budget, and a reply stays in the plain
//! queue, behind its gate, until the send window has room for its record.

use std::sync::Arc;

use rustls::ServerConfig;
use rustls::server::UnbufferedServerConnection;
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncryptError, UnbufferedStatus, WriteTraffic,
};
use sealkv_actors::MAX_PAYLOAD;
use sealkv_attest::{Digest, sha256};
use sealkv_journal::Ticket;

use super::Output;
use crate::budget::{Budget, Exhausted, Lease};
use crate::buffer::Buffer;

/// The first byte of a TLS handshake. No RESP request starts with it.
pub(super) const HANDSHAKE_RECORD: u8 = 0x16;

/// What rustls holds for a connection, besides what the client sent in its handshake.
const FOOTPRINT: usize = 8 * 1024;

/// The most bytes that a client may send to complete its handshake, certificates included.
const MAX_HANDSHAKE: usize = 32 * 1024;

/// The plain bytes that are encrypted at a time, and the most that their records add to them.
const PIECE: usize = 48 * 1024;
const RECORD_OVERHEAD: usize = 128;

/// What input led to, besides plain bytes.
#[derive(Default)]
pub(super) struct Events {
    /// The handshake ended, with the fingerprint of the client's certificate if it sent one.
    pub established: Option<Option<Digest>>,
    pub peer_closed: bool,
}

/// The connection cannot go on. An alert may be waiting to be sent.
pub(super) struct Broken;

pub(super) struct Tls {
    state: UnbufferedServerConnection,
    /// Records that are not complete yet.
    incoming: Buffer,
    /// Records that wait for the send window: those of the handshake, and alerts.
    outgoing: Buffer,
    /// The bytes received so far, while the handshake lasts.
    handshake_len: Option<usize>,
    broken: bool,
    lease: Lease,
}

impl Tls {
    /// `None` if memory is short: what rustls holds cannot be taken back as a buffer can.
    pub fn new(config: &Arc<ServerConfig>, budget: &Arc<Budget>) -> Option<Box<Self>> {
        let lease = Lease::fixed(budget, size_of::<Self>() + FOOTPRINT)
            .ok()
            .filter(|_| !budget.needs_relief())?;
        let state = UnbufferedServerConnection::new(Arc::clone(config)).ok()?;
        let (incoming, outgoing) = (Buffer::new(budget), Buffer::new(budget));
        Some(Box::new(Self {
            state,
            incoming,
            outgoing,
            handshake_len: Some(0),
            broken: false,
            lease,
        }))
    }

    /// Makes room for `len` more bytes, and returns the most plain bytes that can then come out.
    pub fn reserve(&mut self, len: usize) -> Result<usize, Exhausted> {
        self.incoming.reserve(len)?;
        if let Some(so_far) = self.handshake_len {
            // The transcript, and the certificates as parsed and as kept.
            self.lease
                .resize(size_of::<Self>() + FOOTPRINT + 3 * (so_far + len).min(MAX_HANDSHAKE))?;
        }
        Ok(self.incoming.len() + len)
    }

    /// Takes bytes for which [`Tls::reserve`] made room, and adds their plain text to `plain`.
    pub fn receive(&mut self, mut bytes: &[u8], plain: &mut Buffer) -> Result<Events, Broken> {
        let mut events = Events::default();
        while !bytes.is_empty() && !self.broken {
            // Requests may follow the handshake at once, and do not count towards its limit.
            let allowed = self.handshake_len.map_or(usize::MAX, |so_far| MAX_HANDSHAKE - so_far);
            let piece;
            (piece, bytes) = bytes.split_at(bytes.len().min(allowed));
            self.handshake_len = self.handshake_len.map(|so_far| so_far + piece.len());
            self.broken = allowed == 0
                || self.incoming.push(piece).is_err()
                || self.advance(Some(plain), &mut events.peer_closed, |_| ()).is_err();
            if !self.broken && !self.state.is_handshaking() && self.handshake_len.take().is_some() {
                let chain = self.state.peer_certificates().unwrap_or_default();
                events.established = Some(chain.first().map(|certificate| sha256(certificate)));
                let kept: usize = chain
                    .iter()
                    .map(|certificate| size_of_val(certificate) + certificate.len())
                    .sum();
                self.lease.shrink_to(size_of::<Self>() + FOOTPRINT + kept);
            }
        }
        if self.broken { Err(Broken) } else { Ok(events) }
    }

    /// Drives rustls until it needs more input. Calls `write` if it can encrypt by then.
    fn advance<T>(
        &mut self,
        mut plain: Option<&mut Buffer>,
        peer_closed: &mut bool,
        write: impl FnOnce(WriteTraffic<'_, rustls::server::ServerConnectionData>) -> T,
    ) -> Result<Option<T>, Broken> {
        let mut failed = false;
        loop {
            let UnbufferedStatus { mut discard, state } =
                self.state.process_tls_records(self.incoming.as_mut_slice());
            match state {
                Ok(ConnectionState::EncodeTlsData(mut data)) => {
                    let Err(EncodeError::InsufficientSize(needed)) = data.encode(&mut []) else {
                        return Err(Broken);
                    };
                    let mut record = vec![0; needed.required_size];
                    data.encode(&mut record).map_err(|_| Broken)?;
                    self.outgoing.push(&record).map_err(|_| Broken)?;
                }
                // After a failure, only the alert is taken.
                _ if failed => return Err(Broken),
                Ok(ConnectionState::ReadTraffic(mut traffic)) => {
                    while let Some(record) = traffic.next_record() {
                        let record = record.map_err(|_| Broken)?;
                        discard += record.discard;
                        plain.as_mut().ok_or(Broken)?.push(record.payload).map_err(|_| Broken)?;
                    }
                }
                Ok(ConnectionState::TransmitTlsData(data)) => data.done(),
                Ok(ConnectionState::PeerClosed) => *peer_closed = true,
                Ok(ConnectionState::WriteTraffic(traffic)) => {
                    let written = write(traffic);
                    self.incoming.consume(discard);
                    return Ok(Some(written));
                }
                Ok(_) => {
                    self.incoming.consume(discard);
                    return Ok(None);
                }
                Err(_) => failed = true,
            }
            self.incoming.consume(discard);
            if failed && !self.state.wants_write() {
                return Err(Broken);
            }
        }
    }

    /// Encrypts into `scratch` and queues the records that the window has no room for.
    fn encrypt(
        &mut self,
        output: &mut Output,
        scratch: &mut [u8],
        send: &mut dyn FnMut(&[u8]),
        encrypt: impl FnOnce(
            WriteTraffic<'_, rustls::server::ServerConnectionData>,
            &Output,
            &mut [u8],
        ) -> Result<usize, EncryptError>,
    ) -> Result<(), Broken> {
        let written =
            self.advance(None, &mut false, |traffic| encrypt(traffic, output, scratch))?;
        let records = &scratch[..written.ok_or(Broken)?.map_err(|_| Broken)?];
        let sent = if self.outgoing.is_empty() { output.send(records, send) } else { 0 };
        self.outgoing.push(&records[sent..]).map_err(|_| Broken)
    }

    /// Sends what the gate and the window let through. `scratch` has [`MAX_PAYLOAD`] bytes.
    pub fn flush(
        &mut self,
        output: &mut Output,
        released: Ticket,
        scratch: &mut [u8],
        send: &mut dyn FnMut(&[u8]),
    ) -> Result<(), Broken> {
        const { assert!(PIECE + RECORD_OVERHEAD <= MAX_PAYLOAD) };
        loop {
            let sent = output.send(self.outgoing.as_slice(), send);
            self.outgoing.consume(sent);
            let ready = output.ready(released).min(PIECE);
            if ready == 0 || !self.outgoing.is_empty() {
                return Ok(());
            }
            let len = output.room(ready + RECORD_OVERHEAD).saturating_sub(RECORD_OVERHEAD);
            if len == 0 {
                return Ok(());
            }
            if self.broken {
                return Err(Broken);
            }
            self.encrypt(output, scratch, send, |mut traffic, output, scratch| {
                traffic.encrypt(output.first(len), scratch)
            })?;
            output.consume(len);
        }
    }

    /// Tells the client that nothing was cut off.
    pub fn say_goodbye(
        &mut self,
        output: &mut Output,
        scratch: &mut [u8],
        send: &mut dyn FnMut(&[u8]),
    ) {
        if !self.broken {
            self.encrypt(output, scratch, send, |mut traffic, _, scratch| {
                traffic.queue_close_notify(scratch)
            })
            .ok();
        }
    }

    pub fn is_handshaking(&self) -> bool {
        self.handshake_len.is_some()
    }

    pub fn is_flushed(&self) -> bool {
        self.outgoing.is_empty()
    }

    pub fn largest_lease(&self) -> usize {
        self.incoming.capacity().max(self.outgoing.capacity())
    }

    pub fn trim(&mut self) {
        self.incoming.trim();
        self.outgoing.trim();
    }

    /// Drops both buffers, after which nothing more can be read or sent.
    pub fn discard(&mut self) {
        self.broken = true;
        self.incoming.release();
        self.outgoing.release();
    }
}
