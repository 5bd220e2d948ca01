//! Joins the parts that give frames their meaning, for the steps that involve several: posting,
//! revoking, and giving a peer up. It touches no socket and no clock.

mod survival;

use std::any::Any;
use std::fmt::Display;
use std::io;
use std::sync::Arc;

pub(crate) use self::survival::Revoker;
use self::survival::Survival;
use super::active::Handler;
use super::channel::{Channels, Transfers};
use super::frame::{Frame, Violation};
use super::inbound::{Destinations, Inbound};
use super::matching::{Key, Place, Queue};
use super::observer::Observer;
use super::operation::{Memory, OpId, Operation, Operations, Origin, Phase};
use super::receive::{Body, IMPOSTOR, Matcher, Message};
use super::rendezvous::Rendezvous;
use super::send::{Mode, Send};
use crate::data::Region;
use crate::fabric::router::Router;
use crate::fabric::{Inbox, Peer, Rdma, Receiver, RemoteMemory, Target};
use crate::sys::ofi::Motion;
use crate::{Error, Result};

/// Gives a peer's rank in its own job, and its name.
pub(super) type PeerNamer = Box<dyn Fn(Peer) -> (usize, String) + std::marker::Send>;

pub(super) struct Protocol {
    me: Peer,
    transfers: Transfers,
    matcher: Matcher,
    rendezvous: Rendezvous,
    inbound: Inbound,
    /// After `transfers`, whose operations may point into memory that it owns.
    handler: Option<Box<dyn Handler>>,
    name_peer: PeerNamer,
    survival: Survival,
}

impl Protocol {
    pub(super) fn new(me: Peer, job_size: usize, router: &Router) -> Self {
        Self {
            me,
            transfers: Transfers {
                operations: Operations::default(),
                channels: Channels::new(job_size),
            },
            matcher: Matcher::new(me),
            rendezvous: Rendezvous::new(me, router),
            inbound: Inbound::default(),
            handler: None,
            survival: Survival::default(),
            name_peer: Box::new(|peer| (peer.index(), format!("rank {}", peer.index()))),
        }
    }

    #[inline]
    pub(super) fn operations(&self) -> &Operations {
        &self.transfers.operations
    }

    #[inline]
    pub(super) fn operations_mut(&mut self) -> &mut Operations {
        &mut self.transfers.operations
    }

    #[inline]
    pub(super) fn channels(&self) -> &Channels {
        &self.transfers.channels
    }

    #[inline]
    pub(super) fn transfers_mut(&mut self) -> &mut Transfers {
        &mut self.transfers
    }

    #[inline]
    pub(super) fn unexpected(&self) -> &Queue<Message> {
        self.matcher.unexpected()
    }

    pub(super) fn remote_memory(&self, peer: Peer) -> Option<&Arc<dyn RemoteMemory>> {
        self.rendezvous.remote_memory(peer)
    }

    pub(super) fn name_peers(&mut self, name_peer: PeerNamer) {
        self.name_peer = name_peer;
    }

    pub(super) fn report_to(&mut self, observer: Arc<dyn Observer>) {
        self.matcher.report_to(observer);
    }

    pub(super) fn handler<H: Handler>(&self) -> Option<&H> {
        (self.handler.as_deref()? as &dyn Any).downcast_ref()
    }

    /// Installs it on first use. A rank has one kind of handler.
    pub(super) fn handler_mut<H: Handler + Default>(&mut self) -> (&mut H, &mut Transfers) {
        let handler: &mut dyn Any =
            &mut **self.handler.get_or_insert_with(|| Box::new(H::default()));
        (handler.downcast_mut().expect("there is one kind of handler"), &mut self.transfers)
    }

    /// Whether something can move without news from a peer.
    #[inline]
    pub(super) fn has_own_work(&self) -> bool {
        self.channels().has_backlog()
            || self.rendezvous.has_copies()
            || self.rendezvous.rdma.are_under_way()
            || self.operations().has_uploads()
            || self.inbound.has_notes()
    }

    /// Whether something has happened that a sleeping thread may be waiting for, or has to act on.
    pub(super) fn has_news(&self) -> bool {
        self.operations().has_news() || self.channels().has_news()
    }

    #[inline]
    pub(super) fn take_news(&mut self) -> bool {
        self.transfers.operations.take_news() | self.transfers.channels.take_news()
    }

    /// Whether `peer`'s next bytes begin a frame, and are wanted.
    #[inline]
    pub(super) fn expects_frame(&self, peer: Peer) -> bool {
        self.inbound.is_between_frames(peer)
            && self.channels().get(peer).is_some_and(|channel| !channel.is_lost())
    }

    /// Returns `None` if the send is done already. `poll` is the engine's count of polls.
    #[inline(never)]
    pub(super) fn post_send(
        &mut self,
        router: &mut Router,
        poll: u64,
        send: Send,
        region: Region<'static>,
    ) -> Result<Option<OpId>> {
        let peer = send.peer;
        if let Some(error) = self.faults().hindrance(send.origin.key) {
            return Err(error.clone());
        }
        // A device that is known to have failed costs no peer.
        region.finish()?;
        if !self.transfers.channels.to(peer).is_lost() {
            if peer == self.me {
                let mut fetched = Vec::new();
                let region = match region.transfer() {
                    Some(_) => region.copy_into(&mut fetched)?,
                    None => region,
                };
                match self.send_to_self(send, &region) {
                    Ok(id) => return Ok(id),
                    Err(violation) => self.reject(peer, violation),
                }
            } else {
                match send.start(&mut self.transfers, &self.rendezvous, (router, poll), region) {
                    Ok(id) => return Ok(id),
                    Err(cause) => self.lose(peer, &cause),
                }
            }
        }
        Err(self.channels().obstacle(Some(peer)).expect("the peer is lost"))
    }

    /// Needs no credit, so that a rank can never block itself with a standard send.
    #[inline(never)]
    fn send_to_self(&mut self, send: Send, region: &Region<'_>) -> Result<Option<OpId>, Violation> {
        let Self { transfers, matcher, rendezvous, .. } = self;
        let (Send { peer, envelope, .. }, bytes) = (send, region.bytes());
        if matcher.handle_own(&mut transfers.operations, envelope, region)? {
            return Ok(None);
        }
        let mut payload = transfers.channels.spare_buffer();
        region.pack(0..bytes, &mut payload);
        let id = (send.mode == Mode::Synchronous).then(|| {
            send.insert(&mut transfers.operations, Phase::Requested, Region::of::<u8>(&[]))
        });
        let body = match id {
            Some(send) => Body::Own { payload, send },
            None => Body::Eager(payload),
        };
        let handled =
            matcher.handle_message(transfers, rendezvous, Message { peer, envelope, bytes, body });
        handled
            .map(|()| id)
            .inspect_err(|_| id.into_iter().for_each(|id| transfers.operations.detach(id)))
    }

    /// The oldest message that `pattern` admits. `peer` is its source, unless that is a wildcard.
    #[inline(always)]
    pub(super) fn find_message(&mut self, pattern: Key, peer: Option<Peer>) -> Option<Place> {
        loop {
            match self.matcher.find(pattern, peer) {
                Ok(found) => return found,
                Err(impostor) => self.reject(impostor, IMPOSTOR),
            }
        }
    }

    pub(super) fn take_message(&mut self, place: Place) -> Message {
        self.matcher.take(place)
    }

    /// Posts a receive for `origin.key`. `peer` is its source, unless that is a wildcard.
    #[inline(always)]
    pub(super) fn post_receive(
        &mut self,
        origin: Origin,
        peer: Option<Peer>,
        memory: Memory,
    ) -> OpId {
        if !self.faults().is_empty()
            && let Some(error) = self.forbids_receive(origin.key, peer)
        {
            let (id, _) = self.transfers.operations.insert(Phase::Receiving, origin, peer, memory);
            self.operations_mut().fail(id, error);
            return id;
        }
        self.post_allowed_receive(origin, peer, memory)
    }

    #[inline(always)]
    fn post_allowed_receive(&mut self, origin: Origin, peer: Option<Peer>, memory: Memory) -> OpId {
        if let Some(place) = self.find_message(origin.key, peer) {
            let message = self.matcher.take(place);
            return self.post_matched_receive(origin, message, memory);
        }
        let (id, _) = self.transfers.operations.insert(Phase::Receiving, origin, peer, memory);
        if self.inbound.has_unmatched()
            && self.inbound.adopt(&mut self.transfers, &self.matcher, id)
        {
            return id;
        }
        let Transfers { operations, channels } = &mut self.transfers;
        self.matcher.post(id, &mut operations[id]);
        if (channels.first_loss().is_some() || channels.failure().is_some())
            && let Some(error) = channels.obstacle(peer)
        {
            self.fail(id, error);
        }
        id
    }

    /// Why a receive or a probe for `pattern` must fail. A death does not keep a wildcard from a message
    /// that is here.
    #[cold]
    pub(super) fn forbids_receive(&mut self, pattern: Key, peer: Option<Peer>) -> Option<Error> {
        let error = self.faults().hindrance(pattern)?.clone();
        let is_only_for_wildcards = self.faults().hindrance(Key { source: 0, ..pattern }).is_none();
        (!is_only_for_wildcards || self.find_message(pattern, peer).is_none()).then_some(error)
    }

    /// Receives a message that was taken from the queue.
    pub(super) fn post_matched_receive(
        &mut self,
        origin: Origin,
        message: Message,
        memory: Memory,
    ) -> OpId {
        let (id, _) =
            self.operations_mut().insert(Phase::Receiving, origin, Some(message.peer), memory);
        let is_with_sender = matches!(message.body, Body::Request { .. });
        match is_with_sender.then(|| self.channels().obstacle(Some(message.peer))).flatten() {
            Some(error) => self.operations_mut().fail(id, error),
            None => self.matcher.receive(&mut self.transfers, &mut self.rendezvous, id, message),
        }
        id
    }

    /// Takes a receive that has no match yet out of the engine. Returns whether it did.
    pub(super) fn withdraw(&mut self, id: OpId) -> bool {
        let operations = &mut self.transfers.operations;
        let is_withdrawn = operations.get(id).is_some_and(|op| self.matcher.unpost(op));
        if is_withdrawn {
            operations.detach(id);
            operations.complete(id);
        }
        is_withdrawn
    }

    /// Asks the receiver to give back a request to send that has no match yet.
    pub(super) fn retract(&mut self, send: OpId) {
        let op = self.operations().get(send).filter(|op| op.phase() == Phase::Requested);
        match op.and_then(Operation::peer) {
            Some(peer) if peer == self.me => {
                self.matcher.handle_retract(&mut self.transfers, peer, send)
            }
            Some(peer) => self.transfers.channels.queue_control(peer, Frame::Retract { send }),
            None => {}
        }
    }

    /// Gives the caller's memory back at once, and returns whether a message is lost by that. It waits
    /// for no match, and calls no fabric or user code.
    pub(super) fn revoke(&mut self, id: OpId) -> bool {
        if self.withdraw(id) {
            return false;
        }
        self.rendezvous.abandon(&mut self.transfers, id);
        self.operations_mut().revoke(id)
    }

    /// Writes what the transports will take, and returns whether they took anything.
    pub(super) fn flush(&mut self, router: &mut Router) -> bool {
        let (mut moved, mut index) = (false, 0);
        while let Some(peer) = self.channels().backlogged(index) {
            moved |= self.write(router, peer);
            index += usize::from(!self.transfers.channels.retire_backlogged(index));
        }
        moved
    }

    /// The same, for one peer.
    pub(super) fn write(&mut self, router: &mut Router, peer: Peer) -> bool {
        let Transfers { operations, channels } = &mut self.transfers;
        channels.write(operations, router, peer).unwrap_or_else(|cause| {
            self.lose(peer, &cause);
            true
        })
    }

    pub(super) fn rdma(&self) -> Option<&Arc<dyn Rdma>> {
        self.rendezvous.rdma.rdma()
    }

    pub(super) fn access_by_rdma(&mut self, id: OpId, to: (Peer, Target), motion: Motion) {
        self.rendezvous.rdma.access((id, &mut self.transfers.operations[id]), to, motion);
    }

    /// Flushes, and copies one chunk. Returns whether anything moved.
    pub(super) fn do_own_work(&mut self, router: &mut Router) -> bool {
        let has_notes = self.inbound.has_notes();
        if has_notes {
            self.read_notes();
        }
        let rdma = &mut self.rendezvous.rdma;
        let has_ended = rdma.are_under_way() && rdma.end(&mut self.transfers);
        // First, so that a sender hears of a transfer before this rank is busy with its own half.
        let mut flushed = self.flush(router) | has_ended | has_notes;
        if self.operations().has_uploads() {
            flushed |= self.operations_mut().end_uploads();
        }
        if !self.rendezvous.has_copies() {
            return flushed;
        }
        self.rendezvous.copy_chunk(&mut self.transfers);
        self.flush(router);
        true
    }

    /// Makes `peer` fit to stand for another process, unless something still involves it.
    pub(super) fn forget_peer(&mut self, peer: Peer) -> bool {
        let is_in_use = self.operations().unfinished().any(|(_, op)| op.peer() == Some(peer))
            || self.unexpected().iter().any(|message| message.peer == peer);
        let is_forgotten = !is_in_use && self.transfers.channels.forget(peer);
        if is_forgotten {
            self.survival.faults.forget(peer);
        }
        is_forgotten
    }

    #[cold]
    fn reject(&mut self, peer: Peer, violation: Violation) {
        self.lose(peer, &format_args!("it sent {violation}"));
    }

    /// Gives up on `peer`: what involves it fails, now and later.
    #[cold]
    pub(super) fn lose(&mut self, peer: Peer, cause: &dyn Display) {
        if self.transfers.channels.to(peer).is_lost() {
            return;
        }
        tracing::debug!(peer = peer.index(), %cause, "lost a peer");
        let (rank, name) = (self.name_peer)(peer);
        let error = Error::PeerLost { rank, peer: name, cause: cause.to_string() };
        self.transfers.channels.close(peer, &error);
        self.inbound.abandon(Some(peer));
        self.fail_where(&error, &|op| op.peer() == Some(peer));
        if let Some(handler) = &mut self.handler {
            handler.lose(&mut self.transfers, peer);
        }
        self.fail_hopeless_agreements();
    }

    /// Ends all communication. Nonblocking collectives fail by their own steps.
    #[cold]
    pub(super) fn shut_down(&mut self, error: Error) {
        if self.channels().failure().is_none() {
            self.transfers.channels.close_all(&error);
            self.inbound.abandon(None);
            self.fail_where(&error, &|op| op.phase() != Phase::Running);
            for id in self.survival.agreements.take_unfinished() {
                self.operations_mut().fail(id, error.clone());
            }
        }
    }

    fn fail_where(&mut self, error: &Error, is_doomed: &dyn Fn(&Operation) -> bool) {
        let doomed = self.operations().unfinished().filter(|(_, op)| is_doomed(op));
        for id in doomed.map(|(id, _)| id).collect::<Vec<_>>() {
            self.fail(id, error.clone());
        }
        self.operations_mut().announce_news();
    }

    #[cold]
    fn fail(&mut self, id: OpId, error: Error) {
        self.matcher.unpost(&self.transfers.operations[id]);
        self.operations_mut().fail(id, error);
    }
}

impl Receiver for Protocol {
    #[inline(always)]
    fn deliver_record(&mut self, peer: Peer, header: &[u8], payload: &[u8]) -> bool {
        let was_awaited = self.operations().has_unfinished();
        // One whole message is the case to be quick for.
        match Frame::whole_eager(header, payload).filter(|_| self.expects_frame(peer)) {
            Some((envelope, payload)) => {
                if let Err(violation) =
                    self.matcher.handle_eager(&mut self.transfers, peer, envelope, payload)
                {
                    self.reject(peer, violation);
                }
            }
            None => {
                self.deliver(peer, header);
                self.deliver(peer, payload);
            }
        }
        // Once the last receive is done, further messages would only be copied aside.
        !was_awaited || self.operations().has_unfinished()
    }

    fn inbox(&mut self) -> &mut dyn Inbox {
        self
    }
}

impl Inbox for Protocol {
    #[inline(never)]
    fn deliver(&mut self, peer: Peer, bytes: &[u8]) {
        let Self { transfers, matcher, rendezvous, handler, inbound, .. } = self;
        if !transfers.channels.to(peer).is_lost()
            && let Err(violation) = inbound.take(
                &mut Destinations { transfers, matcher, rendezvous, handler },
                peer,
                bytes,
            )
        {
            self.reject(peer, violation);
        }
    }

    fn lend(&mut self, peer: Peer) -> &mut [u8] {
        self.inbound.place(&mut self.transfers.operations, peer).unwrap_or_default()
    }

    fn filled(&mut self, peer: Peer, count: usize) {
        if count > self.lend(peer).len() {
            self.lose(peer, &"its fabric filled more than was lent");
        } else if count > 0 {
            self.inbound.advance(&mut self.transfers.operations, peer, count);
        }
    }

    fn lost(&mut self, peer: Peer, cause: io::Error) {
        if !self.survival.referee.as_ref().is_some_and(|referee| referee(peer, &cause)) {
            self.lose(peer, &cause);
        }
    }
}
