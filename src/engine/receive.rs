//! The receiving side: messages meet receives, in either order.

use std::sync::Arc;

use foldhash::HashMap;

use super::channel::{Channels, Transfers};
use super::frame::{Frame, Violation};
use super::matching::{Envelope, Key, Place, Queue};
use super::observer::{Observer, report_match};
use super::operation::{OpId, Operation, Operations, Phase};
use super::rendezvous::Rendezvous;
use crate::data::Region;
use crate::fabric::{Peer, RemoteKey};

/// A frame says which rank of its communicator it is from, but only its transport knows.
pub(super) const IMPOSTOR: Violation = "a message in another rank's name";

/// A message that has arrived, or been announced, and has no receive yet.
pub(crate) struct Message {
    pub(crate) peer: Peer,
    pub(crate) envelope: Envelope,
    pub(crate) bytes: usize,
    pub(super) body: Body,
}

pub(super) enum Body {
    Eager(Vec<u8>),
    /// A request to send.
    Request {
        send: OpId,
        key: Option<RemoteKey>,
    },
    /// From a synchronous send of this rank to itself, which ends at the match.
    Own {
        payload: Vec<u8>,
        send: OpId,
    },
}

impl Message {
    /// What names it in a retraction, if its sender still waits for the match.
    fn request(&self) -> Option<(Peer, u64)> {
        match self.body {
            Body::Request { send, .. } | Body::Own { send, .. } => Some((self.peer, send.encode())),
            Body::Eager(_) => None,
        }
    }
}

/// The posted receives, and the unexpected messages.
pub(super) struct Matcher {
    me: Peer,
    posted: Queue<OpId>,
    unexpected: Queue<Message>,
    /// The requests to send among the first `indexed` unexpected messages. Only retractions extend it.
    requests: HashMap<(Peer, u64), Place>,
    indexed: u64,
    observer: Option<Arc<dyn Observer>>,
}

impl Matcher {
    pub(super) fn new(me: Peer) -> Self {
        Self {
            me,
            posted: Queue::default(),
            unexpected: Queue::default(),
            requests: HashMap::default(),
            indexed: 0,
            observer: None,
        }
    }

    pub(super) fn report_to(&mut self, observer: Arc<dyn Observer>) {
        self.observer = Some(observer);
    }

    #[inline]
    pub(super) fn unexpected(&self) -> &Queue<Message> {
        &self.unexpected
    }

    /// The oldest message that `pattern` admits. If that is not from `peer`, who is the pattern's
    /// source, it is dropped and its sender is the error.
    #[inline(always)]
    pub(super) fn find(&mut self, pattern: Key, peer: Option<Peer>) -> Result<Option<Place>, Peer> {
        match self.unexpected.find_message(pattern) {
            Some(place) if peer.is_some_and(|peer| peer != self.unexpected.get(place).peer) => {
                Err(self.take(place).peer)
            }
            found => Ok(found),
        }
    }

    pub(super) fn take(&mut self, place: Place) -> Message {
        let message = self.unexpected.remove(place);
        if !self.requests.is_empty() {
            message.request().map(|request| self.requests.remove(&request));
        }
        message
    }

    /// Drops the messages that are all here and whose keys are `unwanted`.
    pub(super) fn discard_eager(
        &mut self,
        channels: &mut Channels,
        unwanted: impl Fn(Key) -> bool,
    ) {
        let is_doomed = |&place: &Place| {
            let message = self.unexpected.get(place);
            matches!(message.body, Body::Eager(_)) && unwanted(message.envelope.key)
        };
        for place in Vec::from_iter(self.unexpected.since(0).filter(is_doomed)) {
            let Message { peer, bytes, .. } = self.take(place);
            if peer != self.me {
                channels.consumed_eager(peer, bytes);
            }
        }
    }

    /// Queues a receive that no message has matched.
    #[inline(always)]
    pub(super) fn post(&mut self, id: OpId, op: &mut Operation) {
        op.set_phase(Phase::Posted(self.posted.push(op.origin().key, id)));
    }

    /// Takes a receive out of the queue, and returns whether it was there. It must end next.
    pub(super) fn unpost(&mut self, op: &Operation) -> bool {
        let Phase::Posted(place) = op.phase() else { return false };
        self.posted.remove(place);
        true
    }

    /// Takes the oldest receive that admits a message of `peer`'s.
    #[inline(always)]
    fn take_posted(
        &mut self,
        operations: &Operations,
        peer: Peer,
        key: Key,
    ) -> Result<Option<OpId>, Violation> {
        let Some(place) = self.posted.find_pattern(key) else { return Ok(None) };
        match operations[*self.posted.get(place)].peer() {
            Some(named) if named != peer => Err(IMPOSTOR),
            _ => Ok(Some(self.posted.remove(place))),
        }
    }

    #[inline(always)]
    fn bind(&self, op: &mut Operation, peer: Peer, envelope: Envelope, bytes: usize) {
        if let Some(observer) = &self.observer {
            report_match(&**observer, op.origin().site, peer, envelope.key, bytes);
        }
        op.bind(peer, envelope, bytes);
    }

    /// Takes an eager message whose payload is all here.
    #[inline(always)]
    pub(super) fn handle_eager(
        &mut self,
        transfers: &mut Transfers,
        peer: Peer,
        envelope: Envelope,
        payload: &[u8],
    ) -> Result<(), Violation> {
        match self.take_posted(&transfers.operations, peer, envelope.key)? {
            Some(id) => self.receive_eager(transfers, id, peer, envelope, payload),
            None => self.keep_eager(transfers, peer, envelope, payload),
        }
        Ok(())
    }

    /// Gives an eager message whose payload is still to come its receive, if one is posted.
    pub(super) fn begin_eager(
        &mut self,
        transfers: &mut Transfers,
        peer: Peer,
        envelope: Envelope,
        bytes: usize,
    ) -> Result<Option<OpId>, Violation> {
        let receive = self.take_posted(&transfers.operations, peer, envelope.key)?;
        Ok(receive.inspect(|&id| self.bind_eager(transfers, id, peer, (envelope, bytes))))
    }

    /// Gives the receive `id`, which is in no queue, such a message.
    pub(super) fn bind_eager(
        &self,
        Transfers { operations, channels }: &mut Transfers,
        id: OpId,
        peer: Peer,
        (envelope, bytes): (Envelope, usize),
    ) {
        self.bind(&mut operations[id], peer, envelope, bytes);
        channels.consumed_eager(peer, bytes);
    }

    /// Copies a message of this rank's own straight to its receive. Returns whether one was posted.
    pub(super) fn handle_own(
        &mut self,
        operations: &mut Operations,
        envelope: Envelope,
        region: &Region<'_>,
    ) -> Result<bool, Violation> {
        let Some(id) = self.take_posted(operations, self.me, envelope.key)? else {
            return Ok(false);
        };
        let op = &mut operations[id];
        self.bind(op, self.me, envelope, region.bytes());
        if let Some(sink) = op.sink() {
            sink.copy_from(region);
        }
        operations.complete(id);
        Ok(true)
    }

    pub(super) fn handle_message(
        &mut self,
        transfers: &mut Transfers,
        rendezvous: &mut Rendezvous,
        message: Message,
    ) -> Result<(), Violation> {
        match self.take_posted(&transfers.operations, message.peer, message.envelope.key)? {
            Some(id) => self.receive(transfers, rendezvous, id, message),
            None => self.keep(&mut transfers.operations, message),
        }
        Ok(())
    }

    #[inline(never)]
    fn keep_eager(
        &mut self,
        transfers: &mut Transfers,
        peer: Peer,
        envelope: Envelope,
        payload: &[u8],
    ) {
        let mut copy = transfers.channels.spare_buffer();
        copy.extend_from_slice(payload);
        let message = Message { peer, envelope, bytes: payload.len(), body: Body::Eager(copy) };
        self.keep(&mut transfers.operations, message);
    }

    fn keep(&mut self, operations: &mut Operations, message: Message) {
        self.unexpected.push(message.envelope.key, message);
        operations.announce_news();
    }

    #[inline(always)]
    fn receive_eager(
        &self,
        Transfers { operations, channels }: &mut Transfers,
        id: OpId,
        peer: Peer,
        envelope: Envelope,
        payload: &[u8],
    ) {
        let op = &mut operations[id];
        self.bind(op, peer, envelope, payload.len());
        if let Some(sink) = op.sink() {
            sink.unpack(0, payload);
        }
        operations.complete(id);
        if peer != self.me {
            channels.consumed_eager(peer, payload.len());
        }
    }

    /// Gives `message` to the receive `id`.
    #[inline(never)]
    pub(super) fn receive(
        &self,
        transfers: &mut Transfers,
        rendezvous: &mut Rendezvous,
        id: OpId,
        Message { peer, envelope, bytes, body }: Message,
    ) {
        let (payload, own_send) = match body {
            Body::Eager(payload) => (payload, None),
            Body::Own { payload, send } => (payload, Some(send)),
            Body::Request { send, key } => {
                self.bind(&mut transfers.operations[id], peer, envelope, bytes);
                return rendezvous.answer(transfers, peer, (send, id), key);
            }
        };
        self.receive_eager(transfers, id, peer, envelope, &payload);
        transfers.channels.recycle(payload);
        let operations = &mut transfers.operations;
        if let Some(send) =
            own_send.filter(|&send| operations.is_in_phase(send, peer, Phase::Requested))
        {
            operations.complete(send);
        }
    }

    /// Gives `peer` its request to send back, unless a receive has matched it.
    #[cold]
    pub(super) fn handle_retract(&mut self, transfers: &mut Transfers, peer: Peer, send: OpId) {
        let Self { unexpected, requests, indexed, .. } = self;
        let new = unexpected.since(std::mem::replace(indexed, unexpected.pushed()));
        requests.extend(new.filter_map(|place| Some((unexpected.get(place).request()?, place))));
        let Some(&place) = requests.get(&(peer, send.encode())) else { return };
        self.take(place);
        if peer == self.me {
            Rendezvous::handle_retracted(&mut transfers.operations, peer, send);
        } else {
            transfers.channels.queue_control(peer, Frame::Retracted { send });
        }
    }
}
