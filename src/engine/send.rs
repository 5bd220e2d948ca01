//! The sending side: eager while credit lasts, else an offer that waits for its match.

use super::channel::{Outgoing, Payload, Stream, credit_cost};
use super::frame::{Envelope, Frame, SHORT_HEADER_BYTES};
use super::inbound::Violation;
use super::operation::{Memory, OpId, Origin, Phase};
use super::protocol::Protocol;
use super::receive::{Body, Message};
use crate::Result;
use crate::data::Region;
use crate::fabric::Peer;
use crate::fabric::router::{Route, Router};
use crate::tuning::Tuning;

/// Longer messages gain too little from sharing a system call to wait for it.
const COALESCED_BYTES_MAX: usize = 16 << 10;
const COALESCED_FRAMES_MAX: usize = 64;

/// Whether a message is so long that two copies, with stores past the cache, beat the kernel's one.
#[inline(always)]
pub(super) fn outgrows_cache(bytes: usize) -> bool {
    bytes >= Tuning::get().streamed_bytes_min
}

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

impl Protocol {
    /// Returns `None` if the send is done already.
    #[inline(never)]
    pub(super) fn post_send(
        &mut self,
        router: &mut Router,
        poll: u64,
        send: Send,
        region: Region<'static>,
    ) -> Result<Option<OpId>> {
        let (route, bytes) = (router.route(send.peer), region.bytes());
        // A freight needs its sender, whereas a single copy goes on while the sender computes.
        let by_freight = bytes > Tuning::get().shm_eager_bytes_max
            && send.mode == Mode::Blocking
            && router
                .shm_to(send.peer)
                .is_some_and(|(shm, index)| shm.prefers_freight(index, bytes));
        let eager_bytes_max = match route {
            Route::Shm(_) if by_freight => Tuning::get().pipelined_eager_bytes_max,
            Route::Shm(_) => Tuning::get().shm_eager_bytes_max,
            Route::Network(_) => Tuning::get().network_eager_bytes_max,
            Route::None if send.peer == self.me => return self.send_to_self(send, &region),
            Route::None => 0,
        };
        // A lost peer has no credit.
        let channel = self.channel(send.peer);
        if bytes > eager_bytes_max
            || credit_cost(bytes) > channel.credit
            || send.mode == Mode::Synchronous
        {
            let is_streamed = send.mode == Mode::Blocking && outgrows_cache(bytes);
            return self
                .post_offer(send, region, bytes > eager_bytes_max && !by_freight && !is_streamed)
                .map(Some);
        }
        channel.credit -= credit_cost(bytes);

        let coalesce = send.mode == Mode::Nonblocking
            && matches!(route, Route::Network(_))
            && bytes <= COALESCED_BYTES_MAX
            && channel.last_write_poll.replace(poll) == Some(poll);
        let mut taken = 0;
        if channel.is_clear()
            && !coalesce
            && let Some(payload) = region.as_slice()
        {
            let header = Frame::Eager { envelope: send.envelope, bytes }.encode();
            match router.send_frame(send.peer, &header.as_bytes()[..SHORT_HEADER_BYTES], payload) {
                Ok(all) if all == SHORT_HEADER_BYTES + bytes => return Ok(None),
                Ok(part) => taken = part,
                Err(cause) => self.lose(send.peer, &cause),
            }
        }
        self.queue_eager(send, region, taken).map(Some)
    }

    /// Whether the frames for `peer` may wait for more.
    pub(super) fn is_coalescing(&mut self, peer: Peer, poll: u64, bytes: usize) -> bool {
        let channel = self.channel(peer);
        bytes <= COALESCED_BYTES_MAX
            && channel.last_write_poll == Some(poll)
            && !channel.queued_frames().is_multiple_of(COALESCED_FRAMES_MAX)
    }

    fn insert_send(&mut self, phase: Phase, send: Send, region: Region<'static>) -> Result<OpId> {
        if let Some(error) = self.obstacle(Some(send.peer)) {
            return Err(error);
        }
        let bytes = region.bytes();
        let (id, op) =
            self.operations.insert(phase, send.origin, Some(send.peer), Memory::Source(region));
        (op.completion.envelope, op.completion.bytes) = (send.envelope, bytes);
        Ok(id)
    }

    /// Queues an eager frame of which the fabric has `taken` bytes.
    #[inline(never)]
    fn queue_eager(&mut self, send: Send, region: Region<'static>, taken: usize) -> Result<OpId> {
        let bytes = region.bytes();
        let id = self.insert_send(Phase::Sending, send, region)?;
        let (header, payload) = (
            Frame::Eager { envelope: send.envelope, bytes }.encode(),
            self.payload_of(id, 0..bytes),
        );
        self.queue(send.peer, Outgoing { header, payload, settles: Some(id) });
        self.channel(send.peer).front_bytes_sent += taken;
        Ok(id)
    }

    #[inline(never)]
    fn post_offer(&mut self, send: Send, region: Region<'static>, lends: bool) -> Result<OpId> {
        let bytes = region.bytes();
        let id = self.insert_send(Phase::Offered, send, region)?;
        let loan = if lends { self.lend_source(id, send.peer) } else { None };
        let header = Frame::Offer { envelope: send.envelope, bytes, send: id, loan }.encode();
        self.queue(send.peer, Outgoing { header, payload: Payload::None, settles: None });
        Ok(id)
    }

    /// Needs no credit, so that a rank can never block itself with a standard send.
    #[inline(never)]
    fn send_to_self(&mut self, send: Send, region: &Region<'_>) -> Result<Option<OpId>> {
        if let Some(error) = &self.failure {
            return Err(error.clone());
        }
        let (Send { peer, envelope, .. }, bytes) = (send, region.bytes());
        let synchronous = send.mode == Mode::Synchronous;
        if let (false, Some(payload)) = (synchronous, region.as_slice()) {
            self.handle_whole_eager(peer, envelope, payload);
            return Ok(None);
        }
        let mut payload = self.spare_buffer();
        region.pack(0..bytes, &mut payload);
        let id = synchronous
            .then(|| self.insert_send(Phase::Offered, send, Region::of::<u8>(&[])))
            .transpose()?;
        let body = match id {
            Some(send) => Body::Own { payload, send },
            None => Body::Eager(payload),
        };
        self.handle_message(Message { peer, envelope, bytes, body });
        Ok(id)
    }

    pub(super) fn handle_accept(
        &mut self,
        peer: Peer,
        send: OpId,
        receive: OpId,
        offset: usize,
        bytes: usize,
    ) -> Result<(), Violation> {
        let fits = |length: usize| offset.checked_add(bytes).is_some_and(|end| end <= length);
        if !self.is_in_phase(send, peer, Phase::Offered)
            || !fits(self.operations[send].completion.bytes)
        {
            return Err("an answer to an offer that was not made");
        }
        self.operations[send].phase = Phase::Accepted;
        if bytes > 0 {
            self.queue_stream(peer, Stream { send, receive, range: offset..offset + bytes });
        }
        self.settle(send, 1);
        Ok(())
    }
}
