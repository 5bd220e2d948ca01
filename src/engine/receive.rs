//! The receiving side: messages meet receives, in either order.

use super::frame::{Envelope, Frame};
use super::matching::Key;
use super::operation::{Memory, OpId, Operation, Origin, Phase};
use super::protocol::Protocol;
use crate::Error;
use crate::data::ElementType;
use crate::fabric::Peer;
use crate::fabric::shm::Ticket;

/// A message that has arrived, or been announced, and has no receive yet.
pub(crate) struct Message {
    pub(crate) peer: Peer,
    pub(crate) envelope: Envelope,
    pub(crate) bytes: usize,
    pub(super) body: Body,
}

pub(super) enum Body {
    Eager(Vec<u8>),
    Offer {
        send: OpId,
        loan: Option<Ticket>,
    },
    /// From a synchronous send of this rank to itself, which ends at the match.
    Own {
        payload: Vec<u8>,
        send: OpId,
    },
}

impl Protocol {
    /// Posts a receive for `origin.key`. `peer` is its source, unless that is a wildcard.
    #[inline(always)]
    pub(super) fn post_receive(
        &mut self,
        origin: Origin,
        peer: Option<Peer>,
        memory: Memory,
    ) -> OpId {
        let (id, _) = self.operations.insert(Phase::Receiving, origin, peer, memory);
        match self.unexpected.find_message(origin.key) {
            Some(place) => {
                let message = self.unexpected.remove(place);
                self.receive_message(id, message);
            }
            None => {
                self.operations[id].phase = Phase::Posted(self.posted.push(origin.key, id));
                if self.first_lost_peer.is_some() || self.failure.is_some() {
                    self.fail_if_hopeless(id);
                }
            }
        }
        id
    }

    /// Receives a message that was taken from the queue earlier.
    pub(super) fn post_matched_receive(
        &mut self,
        origin: Origin,
        message: Message,
        memory: Memory,
    ) -> OpId {
        let (id, _) = self.operations.insert(Phase::Receiving, origin, Some(message.peer), memory);
        self.receive_message(id, message);
        id
    }

    #[cold]
    fn fail_if_hopeless(&mut self, id: OpId) {
        if let Some(error) = self.obstacle(self.operations[id].peer) {
            self.fail(id, error);
        }
    }

    /// Why nothing more can come from `peer`, or from anybody.
    pub(super) fn obstacle(&self, peer: Option<Peer>) -> Option<Error> {
        let channel = peer.and_then(|peer| self.channels.get(peer.index())?.as_deref());
        self.failure.as_ref().or_else(|| channel?.lost.as_deref()).cloned()
    }

    #[inline(always)]
    pub(super) fn take_posted(&mut self, message: Key) -> Option<OpId> {
        let place = self.posted.find_pattern(message)?;
        Some(self.posted.remove(place))
    }

    #[inline(always)]
    pub(super) fn handle_whole_eager(&mut self, peer: Peer, envelope: Envelope, payload: &[u8]) {
        match self.take_posted(envelope.key) {
            Some(id) => self.receive_eager(id, peer, envelope, payload),
            None => self.keep_eager(peer, envelope, payload),
        }
    }

    #[inline(never)]
    fn keep_eager(&mut self, peer: Peer, envelope: Envelope, payload: &[u8]) {
        let mut copy = self.spare_buffer();
        copy.extend_from_slice(payload);
        self.keep(Message { peer, envelope, bytes: payload.len(), body: Body::Eager(copy) });
    }

    fn keep(&mut self, message: Message) {
        self.unexpected.push(message.envelope.key, message);
        self.news = true;
    }

    pub(super) fn handle_message(&mut self, message: Message) {
        match self.take_posted(message.envelope.key) {
            Some(id) => self.receive_message(id, message),
            None => self.keep(message),
        }
    }

    #[inline(always)]
    fn receive_eager(&mut self, id: OpId, peer: Peer, envelope: Envelope, payload: &[u8]) {
        if let Some(sink) = self.bind(id, peer, envelope, payload.len()).memory.sink() {
            sink.unpack(0, payload);
        }
        self.complete(id);
        if peer != self.me {
            self.consumed_eager(peer, payload.len());
        }
    }

    #[inline(never)]
    fn receive_message(&mut self, id: OpId, Message { peer, envelope, bytes, body }: Message) {
        let (payload, own_send) = match body {
            Body::Eager(payload) => (payload, None),
            Body::Own { payload, send } => (payload, Some(send)),
            Body::Offer { send, loan } => {
                self.bind(id, peer, envelope, bytes);
                return self.answer_offer(id, peer, send, loan);
            }
        };
        self.receive_eager(id, peer, envelope, &payload);
        self.recycle(payload);
        if let Some(send) = own_send.filter(|&send| self.is_in_phase(send, peer, Phase::Offered)) {
            self.complete(send);
        }
    }

    fn answer_offer(&mut self, receive: OpId, peer: Peer, send: OpId, loan: Option<Ticket>) {
        if let Some(error) = self.obstacle(Some(peer)) {
            return self.fail(receive, error);
        }
        let op = &mut self.operations[receive];
        let bytes = if op.memory.sink().is_some() { op.completion.bytes } else { 0 };
        if bytes > 0 && loan.is_some_and(|loan| self.start_pull(receive, peer, send, loan)) {
            return;
        }
        self.queue_control(peer, Frame::Accept { send, receive, offset: 0, bytes });
        if bytes == 0 {
            self.complete(receive);
        }
    }

    /// Gives a receive its match. If the message does not fit, the receive gets an error in place
    /// of its memory, and consumes the message all the same.
    #[inline(always)]
    pub(super) fn bind(
        &mut self,
        id: OpId,
        peer: Peer,
        envelope: Envelope,
        bytes: usize,
    ) -> &mut Operation {
        let op = &mut self.operations[id];
        (op.phase, op.peer, op.owed) = (Phase::Receiving, Some(peer), bytes);
        (op.completion.envelope, op.completion.bytes) = (envelope, bytes);
        let plainly_fits = matches!(&op.memory, Memory::Sink(sink) if sink.element() == envelope.element && bytes | self.recording_mask <= sink.bytes());
        if plainly_fits { &mut self.operations[id] } else { self.bind_closely(id) }
    }

    #[inline(never)]
    fn bind_closely(&mut self, id: OpId) -> &mut Operation {
        self.record_match(id);
        let op = &mut self.operations[id];
        if let Err(error) = fit(&mut op.memory, op.completion.envelope, op.completion.bytes) {
            (op.memory, op.completion.error) = (Memory::Nothing, Some(Box::new(error)));
        }
        op
    }
}

/// Checks a message against a receive's memory, allocating that if need be.
fn fit(
    memory: &mut Memory,
    Envelope { key, element, .. }: Envelope,
    bytes: usize,
) -> Result<(), Error> {
    let (from, tag) = (key.source as usize, key.tag);
    let (expected, element_bytes) = match memory {
        Memory::Sink(sink) => (sink.element(), sink.element_bytes()),
        Memory::Unsized(expected, _) => (*expected, expected.bytes()),
        _ => return Ok(()),
    };
    if bytes > 0 && !(element.agrees_with(expected) && bytes.is_multiple_of(element_bytes)) {
        let sent = if element == ElementType::BYTES {
            format!("{bytes} bytes")
        } else {
            element.to_string()
        };
        return Err(Error::ElementType { from, tag, sent, expected: expected.to_string() });
    }
    if let Memory::Unsized(_, allocate) = memory {
        *memory = Memory::Allocated(Box::new(allocate(bytes).ok_or(Error::OutOfMemory { bytes })?));
    }
    match memory.sink().map(|sink| sink.bytes()) {
        Some(buffer_bytes) if buffer_bytes < bytes => {
            Err(Error::Truncated { from, tag, sent_bytes: bytes, buffer_bytes })
        }
        _ => Ok(()),
    }
}
