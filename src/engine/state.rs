//! All that lies behind the rank's lock, and the calls that higher layers make on it.

use std::any::Any;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use super::active::Handler;
use super::attendance::Attendance;
use super::channel::Transfers;
use super::context_id::ContextId;
use super::lists::{ListId, Lists};
use super::matching::{ANY, Envelope, Key};
use super::observer::{Observer, name_call, passage};
use super::operation::{Completion, Memory, OpId, Origin, Phase};
use super::pacing::Crowding;
use super::protocol::Protocol;
use super::receive::Message;
use super::recycle::Erased;
use super::send::{Mode, Send, is_held_back};
use super::short;
use super::task::Tasks;
use super::watch::Watch;
use crate::data::{ElementType, Region};
use crate::error::Site;
use crate::fabric::router::Router;
use crate::fabric::{Peer, Rdma, RemoteMemory, Target};
use crate::sys::ofi::Motion;
use crate::{Error, Result};

/// From here on, a transfer is worth waking the helper for at once.
const URGENT_BYTES_MIN: usize = 1 << 20;

pub(crate) struct Engine {
    pub(super) protocol: Protocol,
    pub(super) router: Router,
    pub(super) attendance: Attendance,
    pub(super) lists: Lists,
    pub(super) tasks: Tasks,
    /// How many rounds of progress there have been.
    pub(super) polls: u64,
    observer: Option<Arc<dyn Observer>>,
}

impl Engine {
    pub(super) fn new(
        me: Peer,
        job_size: usize,
        mut router: Router,
        crowding: Crowding,
    ) -> io::Result<Self> {
        if crowding.is_crowded() {
            router.expect_crowding();
        }
        Ok(Self {
            protocol: Protocol::new(me, job_size, &router),
            attendance: Attendance::new(crowding, router.descriptors()?.into()),
            router,
            lists: Lists::default(),
            tasks: Tasks::default(),
            polls: 0,
            observer: None,
        })
    }

    pub(super) fn report_to(&mut self, observer: Arc<dyn Observer>) {
        self.protocol.report_to(observer.clone());
        self.observer = Some(observer);
    }

    /// Sends `payload` if its transport takes it at once, and returns whether it did.
    pub(crate) fn try_send_short(&mut self, send: &Send, payload: &[u8]) -> bool {
        self.observer.is_none()
            && self.protocol.faults().hindrance(send.origin.key).is_none()
            && short::send(&mut self.protocol, &mut self.router, send, payload)
    }

    /// Receives the next message from `peer` into `buffer`, if it comes soon and fits `pattern`, and
    /// the engine has nothing else to do. Returns its envelope and length.
    pub(crate) fn try_receive_short(
        &mut self,
        peer: Peer,
        pattern: Key,
        element: ElementType,
        buffer: &mut [u8],
    ) -> Option<(Envelope, usize)> {
        let may_spin = !self.attendance.pacing.shares_core();
        let wanted = short::Wanted { peer, pattern, element, may_spin };
        (self.observer.is_none() && self.protocol.faults().hindrance(pattern).is_none())
            .then_some(())?;
        short::receive(&mut self.protocol, &mut self.router, wanted, buffer)
    }

    /// Returns `None` if the send is done already. Otherwise [`push_out`](Self::push_out) or a wait
    /// comes next: only once the caller can revoke the operation may a fabric get to panic.
    #[inline]
    pub(crate) fn post_send(
        &mut self,
        send: Send,
        region: Region<'static>,
    ) -> Result<Option<OpId>> {
        if region.as_slice().is_some_and(|payload| self.try_send_short(&send, payload)) {
            return Ok(None);
        }
        self.post_long_send(send, region)
    }

    /// [`post_send`](Self::post_send) for a message that was not taken as a short one.
    #[inline(never)]
    pub(crate) fn post_long_send(
        &mut self,
        send: Send,
        region: Region<'static>,
    ) -> Result<Option<OpId>> {
        let _timed = self.observer.as_ref().map(|observer| {
            let call = if send.mode == Mode::Nonblocking { "isend" } else { "send" };
            observer.begin_send(
                name_call(call, Some(send.origin.site)),
                self.router.transport_name(send.peer).unwrap_or("self"),
                passage(send.peer, send.envelope.key, region.bytes()),
            )
        });
        self.protocol.post_send(&mut self.router, self.polls, send, region)
    }

    /// Posts a receive for `origin.key`. `peer` is its source, unless that is a wildcard: only that
    /// peer's bytes can then complete the receive.
    pub(crate) fn post_receive(
        &mut self,
        origin: Origin,
        peer: Option<Peer>,
        memory: Memory,
    ) -> OpId {
        self.protocol.post_receive(origin, peer, memory)
    }

    pub(crate) fn post_matched_receive(
        &mut self,
        origin: Origin,
        message: Message,
        memory: Memory,
    ) -> OpId {
        self.protocol.post_matched_receive(origin, message, memory)
    }

    /// Ends a call that posted `id` for `bytes` and will not wait for it.
    #[inline]
    pub(crate) fn push_out(&mut self, id: OpId, bytes: usize) {
        self.leave_transfer(bytes);
        if self.protocol.channels().has_backlog() {
            self.flush_for(id, bytes);
        }
    }

    fn flush_for(&mut self, id: OpId, bytes: usize) {
        let op = &self.protocol.operations()[id];
        let (phase, Some(peer)) = (op.phase(), op.peer()) else { return };
        let channel = self.protocol.transfers_mut().channels.to(peer);
        let may_wait = phase == Phase::Sending && is_held_back(channel, self.polls, bytes);
        if !may_wait && !matches!(phase, Phase::Posted(_)) {
            self.protocol.write(&mut self.router, peer);
        }
    }

    /// Says that the caller leaves a transfer of `bytes` under way.
    #[inline]
    pub(crate) fn leave_transfer(&mut self, bytes: usize) {
        self.attendance.urgent |= bytes >= URGENT_BYTES_MIN;
    }

    /// Follows [`push_out`](Self::push_out) if the caller is about to wait after all.
    #[inline]
    pub(crate) fn expect_waiter(&mut self) {
        self.attendance.urgent = false;
    }

    /// Writes the queued frames that the transports will take.
    pub(crate) fn flush(&mut self) {
        self.protocol.flush(&mut self.router);
    }

    /// Whether short frames for `peer` gain by waiting to share a write.
    pub(crate) fn gains_by_coalescing(&self, peer: Peer) -> bool {
        self.router.capabilities(peer).gains_by_coalescing
    }

    /// The way to `peer`'s exposed regions, if there may be one.
    pub(crate) fn remote_memory(&self, peer: Peer) -> Option<&Arc<dyn RemoteMemory>> {
        self.protocol.remote_memory(peer)
    }

    /// The network's own way to other ranks' memory, if it has one.
    pub(crate) fn rdma(&self) -> Option<&Arc<dyn Rdma>> {
        self.protocol.rdma()
    }

    /// Has that network carry an operation out. Its memory is contiguous, and a sink unless it writes.
    pub(crate) fn access_by_rdma(&mut self, id: OpId, to: (Peer, Target), motion: Motion) {
        self.protocol.access_by_rdma(id, to, motion);
    }

    /// Notes a write to `peer` that could wait, and returns whether it is the first since a poll.
    pub(crate) fn begins_burst(&mut self, peer: Peer) -> bool {
        self.protocol.transfers_mut().channels.to(peer).begins_burst(self.polls)
    }

    /// The handler of active messages, if there is one yet.
    pub(crate) fn handler<H: Handler>(&self) -> Option<&H> {
        self.protocol.handler()
    }

    /// The handler, installed on first use, beside what it works on.
    pub(crate) fn handler_mut<H: Handler + Default>(&mut self) -> (&mut H, &mut Transfers) {
        self.protocol.handler_mut()
    }

    /// The oldest message that a receive for `pattern`, whose source is `peer`, would get.
    pub(crate) fn peek_message(&mut self, pattern: Key, peer: Option<Peer>) -> Option<&Message> {
        let place = self.protocol.find_message(pattern, peer)?;
        Some(self.protocol.unexpected().get(place))
    }

    /// Takes that message away from every other receive.
    pub(crate) fn take_message(&mut self, pattern: Key, peer: Option<Peer>) -> Option<Message> {
        let place = self.protocol.find_message(pattern, peer)?;
        Some(self.protocol.take_message(place))
    }

    /// The messages that no receive has matched, oldest first.
    pub(crate) fn unexpected_messages(&self) -> impl Iterator<Item = &Message> {
        self.protocol.unexpected().iter()
    }

    /// Why nothing more can come from `peer`, or from anybody.
    pub(crate) fn obstacle(&self, peer: Option<Peer>) -> Option<Error> {
        self.protocol.channels().obstacle(peer)
    }

    pub(crate) fn first_lost_peer(&self) -> Option<Error> {
        self.protocol.channels().first_loss().cloned()
    }

    /// Whether ranks share cores.
    #[inline]
    pub(crate) fn is_crowded(&self) -> bool {
        self.attendance.pacing.is_crowded()
    }

    /// One that was collected or revoked counts as done.
    #[inline]
    pub(crate) fn is_done(&self, id: OpId) -> bool {
        self.protocol.operations().is_done(id)
    }

    /// Collects an operation if it is done.
    #[inline]
    pub(crate) fn collect(&mut self, id: OpId) -> Option<Completion> {
        self.protocol.operations_mut().collect(id)
    }

    /// Whether an operation has been collected or discarded.
    #[inline]
    pub(crate) fn is_gone(&self, id: OpId) -> bool {
        self.protocol.operations().get(id).is_none()
    }

    /// Where an operation was posted.
    pub(crate) fn site_of(&self, id: OpId) -> Option<Site> {
        Some(self.protocol.operations().get(id)?.origin().site)
    }

    /// An unfinished operation, in words.
    pub(crate) fn describe(&self, id: OpId) -> String {
        let op = &self.protocol.operations()[id];
        let Origin { site, key } = op.origin();
        let name = |noun, number| {
            if number == ANY { format!("any {noun}") } else { format!("{noun} {number}") }
        };
        let (rank, tag) = (name("rank", key.source), name("tag", key.tag));
        let what = match op.phase() {
            Phase::Running => "the collective".into(),
            Phase::Sending | Phase::Requested | Phase::Cleared => {
                format!("the send to {rank} with {tag}")
            }
            _ => format!("the receive from {rank} with {tag}"),
        };
        format!("{what} that began at {}:{}", site.file(), site.line())
    }

    /// How an operation ended, if it is done and not yet collected.
    #[inline]
    pub(crate) fn peek(&self, id: OpId) -> Option<&Completion> {
        let op = self.protocol.operations().get(id)?;
        (op.phase() == Phase::Done).then(|| op.completion())
    }

    /// Takes back a receive that has no match yet, and returns whether it did.
    pub(crate) fn withdraw(&mut self, id: OpId) -> bool {
        self.protocol.withdraw(id)
    }

    /// Has a send that still waits for its match leave the engine, once its receiver agrees.
    pub(crate) fn retract(&mut self, id: OpId) {
        self.protocol.retract(id);
        self.flush();
    }

    /// Gives an operation's memory back to its caller, who will not collect it. A send goes on from
    /// a copy. Returns, for a receive, whether it had matched a message, which is lost.
    pub(crate) fn revoke(&mut self, id: OpId) -> bool {
        self.protocol.revoke(id)
    }

    /// Has an operation that is not collected yet give `output`, which holds its memory.
    pub(crate) fn entrust(&mut self, id: OpId, output: Box<dyn Any + std::marker::Send>) {
        self.protocol.operations_mut()[id].set_output(output);
    }

    /// Lets a send finish uncollected, from the memory that `owner` holds.
    pub(crate) fn adopt(&mut self, id: OpId, owner: Box<dyn Any + std::marker::Send>) {
        self.entrust(id, owner);
        self.protocol.operations_mut().detach(id);
    }

    #[inline]
    pub(crate) fn open_list(&mut self) -> ListId {
        self.lists.open()
    }

    #[inline]
    pub(crate) fn add_to_list(&mut self, list: ListId, id: OpId) {
        self.lists.add(self.protocol.operations(), list, id);
    }

    /// Collects what is done in the list. Returns whether that was all, and keeps the oldest error.
    pub(crate) fn collect_list(&mut self, list: ListId, error: &mut Option<Box<Error>>) -> bool {
        self.lists.collect(self.protocol.operations_mut(), list, error)
    }

    /// Has the list of the operation `id` keep `call`, if the engine may still use its memory. Else
    /// it comes back.
    pub(crate) fn keep_in_list(&mut self, list: ListId, id: OpId, call: Erased) -> Option<Erased> {
        // Closing a list collects or detaches all its operations, so this one's is open.
        let operation = self.protocol.operations().get(id);
        if operation.is_none_or(|op| op.phase() == Phase::Done || op.is_detached()) {
            return Some(call);
        }
        self.lists.keep(list, call);
        None
    }

    /// For adding networks and peers.
    pub(crate) fn router(&mut self) -> &mut Router {
        self.protocol.operations_mut().announce_news();
        &mut self.router
    }

    /// Sets how errors name a peer. `name` runs under the lock.
    pub(crate) fn name_peers(
        &mut self,
        name: impl Fn(Peer) -> (usize, String) + std::marker::Send + 'static,
    ) {
        self.protocol.name_peers(Box::new(name));
    }

    /// Makes `peer` fit to stand for another process, unless something still involves it.
    pub(crate) fn forget_peer(&mut self, peer: Peer) -> bool {
        self.protocol.forget_peer(peer)
    }

    /// The peer of each unfinished operation that has one.
    pub(crate) fn awaited_peers(&self) -> impl Iterator<Item = Peer> {
        self.protocol.operations().unfinished().filter_map(|(_, op)| op.peer())
    }

    /// Whether an operation is unfinished on the communicator whose id is `context`.
    pub(crate) fn is_busy_on(&self, context: ContextId) -> bool {
        let mut unfinished = self.protocol.operations().unfinished();
        unfinished.any(|(_, op)| op.origin().key.context.communicator() == context)
    }

    /// Fails every operation with `error`, now and later. The first call counts.
    pub(crate) fn shut_down(&mut self, error: Error) {
        if self.protocol.channels().failure().is_none() {
            self.router.shut_down();
        }
        self.protocol.shut_down(error);
        self.end_watches(|_| true);
    }

    /// One round of receiving, sending and copying. Returns whether anything moved.
    pub(super) fn progress(&mut self) -> bool {
        self.polls += 1;
        let mut moved = self.router.poll(&mut self.protocol);
        if self.protocol.has_own_work() {
            moved |= self.protocol.do_own_work(&mut self.router);
        }
        if self.tasks.has_watches() {
            moved |= self.end_watches(Watch::is_over);
        }
        moved
    }

    /// Whether the engine has to be polled, since a frame or a receive waits for a device.
    pub(super) fn awaits_device(&self) -> bool {
        let operations = self.protocol.operations();
        operations.has_uploads() || self.protocol.channels().awaits_device(operations)
    }

    /// Asks to be woken for any news, and returns whether a sleep may follow.
    pub(super) fn prepare_to_park(&mut self) -> bool {
        self.router.prepare_to_park() && self.tasks.prepare_to_park()
    }

    /// Whether something has to move, or be served, even if the program makes no further call.
    #[inline]
    pub(super) fn needs_driver(&self) -> bool {
        let channels = self.protocol.channels();
        self.protocol.operations().has_unfinished()
            | channels.has_services()
            | channels.has_backlog()
    }

    /// The transports' descriptors, with those of transports that were added since.
    pub(super) fn descriptors(&mut self) -> Arc<[OwnedFd]> {
        if self.attendance.descriptors.len() != self.router.transport_count() {
            match self.router.descriptors() {
                Ok(descriptors) => self.attendance.descriptors = descriptors.into(),
                Err(cause) => {
                    self.shut_down(Error::other(format!(
                        "{cause}; raise the limit with `ulimit -n`"
                    )));
                }
            }
        }
        self.attendance.descriptors.clone()
    }
}
