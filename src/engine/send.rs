//! The sending side: eager while credit lasts, else a request to send that waits for its match.

use std::io::{self, IoSlice};

use super::channel::{Channel, Outgoing, Payload, Transfers, is_fetched};
use super::frame::Frame;
use super::matching::Envelope;
use super::operation::{Memory, OpId, Operations, Origin, Phase};
use super::rendezvous::Rendezvous;
use crate::data::Region;
use crate::fabric::router::Router;
use crate::fabric::{Body, Peer};

/// Longer messages gain too little from sharing a system call to wait for it.
const COALESCED_BYTES_MAX: usize = 16 << 10;
const COALESCED_FRAMES_MAX: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)] // As wide as its neighbors, so that copies of a `Send` stay aligned.
pub(crate) enum Mode {
    /// The caller will wait next, so nothing is held back.
    Blocking,
    /// After the first of a burst, small messages to one peer wait to share a system call.
    Nonblocking,
    /// Done only once a receive has matched.
    Synchronous,
}

#[derive(Clone, Copy)]
pub(crate) struct Send {
    pub(crate) peer: Peer,
    pub(crate) envelope: Envelope,
    pub(crate) mode: Mode,
    pub(crate) origin: Origin,
}

impl Send {
    /// Starts a send to another rank, which is not lost. Returns `None` if it is done already. After
    /// an error the peer must be given up.
    pub(super) fn start(
        self,
        Transfers { operations, channels }: &mut Transfers,
        rendezvous: &Rendezvous,
        (router, poll): (&mut Router, u64),
        region: Region<'static>,
    ) -> io::Result<Option<OpId>> {
        let (Self { peer, envelope, mode, .. }, bytes) = (self, region.bytes());
        let (transport, slice) = (router.capabilities(peer), region.as_slice());
        let eager_bytes_max = transport.eager_bytes_max;
        let channel = channels.to(peer);
        let wants_landing =
            region.transfer().is_some_and(|it| it.wants_landing() && rendezvous.is_neighbor(peer));
        if bytes > eager_bytes_max
            || !channel.has_credit_for(bytes)
            || mode == Mode::Synchronous
            || wants_landing
        {
            let send = self.insert(operations, Phase::Requested, region);
            let is_never_eager = bytes > eager_bytes_max.min(channels.credit_bytes());
            let remote = rendezvous.remote_memory(peer).filter(|_| is_never_eager);
            let key = match remote {
                Some(remote) => operations[send].expose_source(remote),
                None if is_never_eager => rendezvous.offer_write(peer, &operations[send]),
                None => None,
            };
            channels.queue_control(peer, Frame::RequestToSend { envelope, bytes, send, key });
            return Ok(Some(send));
        }
        channel.spend_credit(bytes);

        let coalesces = mode == Mode::Nonblocking
            && transport.gains_by_coalescing
            && bytes <= COALESCED_BYTES_MAX
            && !channel.begins_burst(poll);
        let mut header = Frame::Eager { envelope, bytes }.encode();
        let is_fetched = is_fetched(region.transfer(), 0..bytes)?;
        if channel.is_clear() && !coalesces && is_fetched {
            if let (Some(payload), false) = (slice, transport.writes_in_place) {
                header.pad_for(payload);
            }
            let (header, pack) =
                (header.as_bytes(), |at, into: &mut [u8]| region.pack_into(at, into));
            let taken = match slice {
                _ if transport.writes_in_place => {
                    let body = slice.map_or(Body::Unpacked(bytes, &pack), Body::Slice);
                    router.send_in_place(peer, header, body)
                }
                Some(payload) => router.send(peer, &[header, payload].map(IoSlice::new))?,
                None => 0,
            };
            if taken == header.len() + bytes {
                return Ok(None);
            }
            channel.skip_sent(taken);
        }
        let send = self.insert(operations, Phase::Sending, region);
        let mut payload = Payload::Of(send, 0..bytes);
        // Packed now, so that a burst of short ones can share a write.
        if transport.gains_by_coalescing
            && bytes <= COALESCED_BYTES_MAX
            && operations[send].source().is_none()
            && is_fetched
        {
            let mut packed = channels.spare_buffer();
            operations[send].pack(0..bytes, &mut packed);
            payload = Payload::Packed(packed);
        }
        channels.queue(peer, Outgoing::headed(header, payload, Some(send)));
        Ok(Some(send))
    }

    pub(super) fn insert(
        self,
        operations: &mut Operations,
        phase: Phase,
        region: Region<'static>,
    ) -> OpId {
        let bytes = region.bytes();
        let (id, op) =
            operations.insert(phase, self.origin, Some(self.peer), Memory::Source(region));
        op.expect(bytes, 1);
        op.set_envelope(self.envelope);
        id
    }
}

/// Whether an eager frame of `bytes` that was just queued may wait for more.
pub(super) fn is_held_back(channel: &Channel, poll: u64, bytes: usize) -> bool {
    bytes <= COALESCED_BYTES_MAX
        && channel.is_in_burst(poll)
        && !channel.queued_frames().is_multiple_of(COALESCED_FRAMES_MAX)
}
