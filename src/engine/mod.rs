//! Matching, eager and rendezvous transfers, flow control and waiting, for one rank.
//!
//! [`Engine`] is the state behind the rank's one lock: the [`Protocol`] and the fabrics under it.
//! [`Runtime`] holds the lock, and decides who drives the engine: a thread that waits, or else the
//! helper.

mod channel;
mod context_id;
mod farewell;
mod frame;
mod helper;
mod inbound;
mod lock;
mod matching;
mod observation;
mod observer;
mod operation;
mod pacing;
mod protocol;
mod receive;
mod recording;
mod revoke;
mod runtime;
mod send;
mod short;
mod single_copy;
mod task;
mod wait;
pub(crate) mod window;

use std::any::Any;
use std::task::Waker;

pub(crate) use self::context_id::ContextId;
pub(crate) use self::frame::Envelope;
pub(crate) use self::matching::{ANY, Key};
pub(crate) use self::observation::{Form, Need, Observation, Sleeper, Unmet, Wait, function_at};
pub use self::observation::{SiteNamer, name_sites_with};
pub(crate) use self::observer::{Name, Observer, Timed};
use self::operation::Phase;
pub(crate) use self::operation::{Completion, Memory, OpId, Origin};
pub(crate) use self::pacing::Crowding;
use self::protocol::{Chore, Protocol};
pub(crate) use self::receive::Message;
pub(crate) use self::recording::name_call;
use self::runtime::Attendance;
pub(crate) use self::runtime::{Entered, Runtime};
pub(crate) use self::send::{Mode, Send};
use crate::data::Region;
use crate::fabric::Peer;
use crate::fabric::router::Router;
use crate::{Error, Result};

/// From here on, a transfer is worth waking the helper for at once.
const URGENT_BYTES_MIN: usize = 1 << 20;
/// A call that must not wait stops draining after this many rounds, however busy the peers are.
const DRAIN_ROUNDS_MAX: usize = 64;

/// A list of the operations that borrow from one scope.
#[derive(Clone, Copy)]
pub(crate) struct ListId(usize);

pub(crate) struct Engine {
    protocol: Protocol,
    router: Router,
    attendance: Attendance,
    polls: u64,
    lists: Vec<Vec<OpId>>,
    vacant_lists: Vec<usize>,
}

impl Engine {
    /// Returns `None` if the send is done already. Otherwise [`push_out`](Self::push_out) or a wait
    /// comes next: only once the caller can revoke the operation may a fabric get to panic.
    #[inline(always)]
    pub(crate) fn post_send(
        &mut self,
        send: Send,
        region: Region<'static>,
    ) -> Result<Option<OpId>> {
        if self.protocol.recorder.is_some() {
            return self.post_recorded_send(send, region);
        }
        if let Some(payload) = region.as_slice()
            && self.try_send_short(&send, payload)
        {
            return Ok(None);
        }
        self.protocol.post_send(&mut self.router, self.polls, send, region)
    }

    /// Posts a receive for `origin.key`. `peer` is its source, unless that is a wildcard.
    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn push_out(&mut self, id: OpId, bytes: usize) {
        self.attendance.urgent |= bytes >= URGENT_BYTES_MIN;
        if !self.protocol.backlogged.is_empty() {
            self.flush_for(id, bytes);
        }
    }

    /// Follows [`push_out`](Self::push_out) if the caller is about to wait after all.
    #[inline(always)]
    pub(crate) fn expect_waiter(&mut self) {
        self.attendance.urgent = false;
    }

    fn flush_for(&mut self, id: OpId, bytes: usize) {
        let op = &self.protocol.operations[id];
        let (phase, Some(peer)) = (op.phase, op.peer) else { return };
        let is_held_back =
            phase == Phase::Sending && self.protocol.is_coalescing(peer, self.polls, bytes);
        if !is_held_back && !matches!(phase, Phase::Posted(_)) {
            self.protocol.flush_channel(&mut self.router, peer);
        }
    }

    /// The oldest message that a receive for `pattern` would get.
    pub(crate) fn peek_message(&mut self, pattern: Key) -> Option<&Message> {
        let unexpected = &mut self.protocol.unexpected;
        unexpected.find_message(pattern).map(|place| unexpected.get(place))
    }

    /// Takes that message away from every other receive.
    pub(crate) fn take_message(&mut self, pattern: Key) -> Option<Message> {
        let unexpected = &mut self.protocol.unexpected;
        unexpected.find_message(pattern).map(|place| unexpected.remove(place))
    }

    /// The messages that no receive has matched, oldest first.
    pub(crate) fn unexpected_messages(&self) -> impl Iterator<Item = &Message> {
        self.protocol.unexpected.iter()
    }

    /// Why nothing more can come from `peer`, or from anybody.
    pub(crate) fn obstacle(&self, peer: Option<Peer>) -> Option<Error> {
        self.protocol.obstacle(peer)
    }

    pub(crate) fn first_lost_peer(&self) -> Option<Error> {
        self.protocol.first_lost_peer.clone()
    }

    /// One that was collected or revoked counts as done.
    #[inline(always)]
    pub(crate) fn is_done(&self, id: OpId) -> bool {
        self.protocol.operations.get(id).is_none_or(|op| op.phase == Phase::Done)
    }

    /// Collects an operation if it is done.
    #[inline(always)]
    pub(crate) fn collect(&mut self, id: OpId) -> Option<Completion> {
        let operations = &mut self.protocol.operations;
        (operations.get(id)?.phase == Phase::Done).then(|| operations.remove(id))
    }

    /// How an operation ended, if it is done and not yet collected.
    #[inline(always)]
    pub(crate) fn peek(&self, id: OpId) -> Option<&Completion> {
        let op = self.protocol.operations.get(id)?;
        (op.phase == Phase::Done).then_some(&op.completion)
    }

    /// Has `waker` woken when an unfinished operation is done.
    pub(crate) fn wake_when_done(&mut self, id: OpId, waker: Waker) {
        match self.protocol.operations[id].waker.replace(waker) {
            Some(earlier) => self.protocol.chores.push(Chore::Drop(Box::new(earlier))),
            None => self.protocol.awaited += 1,
        }
    }

    /// Takes back a receive that has no match yet, and returns whether it did.
    pub(crate) fn withdraw(&mut self, id: OpId) -> bool {
        self.protocol.withdraw(id)
    }

    /// Has a send that still waits for its match leave the engine, once its receiver agrees.
    pub(crate) fn retract(&mut self, id: OpId) {
        self.protocol.retract(id);
        self.protocol.flush(&mut self.router);
    }

    /// Gives an operation's memory back to its caller, who will not collect it. A send goes on from
    /// a copy. Returns, for a receive, whether it had matched a message, which is lost.
    pub(crate) fn revoke(&mut self, id: OpId) -> bool {
        self.protocol.revoke(id)
    }

    /// Lets a send finish uncollected, from the memory that `owner` holds.
    pub(crate) fn adopt(&mut self, id: OpId, owner: Box<dyn Any + std::marker::Send>) {
        self.protocol.adopt(id, owner);
    }

    #[inline(always)]
    pub(crate) fn open_list(&mut self) -> ListId {
        ListId(self.vacant_lists.pop().unwrap_or_else(|| {
            self.lists.push(Vec::new());
            self.lists.len() - 1
        }))
    }

    #[inline(always)]
    pub(crate) fn add_to_list(&mut self, ListId(list): ListId, id: OpId) {
        let list = &mut self.lists[list];
        if list.len() == list.capacity() {
            // A long-lived scope forgets what was collected, and doubles only if that frees little.
            list.retain(|&id| self.protocol.operations.get(id).is_some());
            list.reserve(list.len() + 1);
        }
        list.push(id);
    }

    /// Collects the list's operations that are done, newest first, up to one that is not. Returns
    /// whether none is left, and keeps the oldest one's error.
    #[inline(always)]
    pub(crate) fn collect_list(
        &mut self,
        ListId(list): ListId,
        error: &mut Option<Box<Error>>,
    ) -> bool {
        while let Some(&id) = self.lists[list].last() {
            if !self.is_done(id) {
                return false;
            }
            if let Some(Completion { error: Some(failure), .. }) = self.collect(id) {
                *error = Some(failure);
            }
            self.lists[list].pop();
        }
        true
    }

    /// Revokes whatever is left in the list.
    #[inline(always)]
    pub(crate) fn close_list(&mut self, ListId(list): ListId) {
        while let Some(id) = self.lists[list].pop() {
            self.revoke(id);
        }
        self.vacant_lists.push(list);
    }

    /// The fabrics, for adding peers.
    pub(crate) fn router(&mut self) -> &mut Router {
        self.protocol.news = true;
        &mut self.router
    }

    /// Sets how errors name a peer. `describe` runs under the lock.
    pub(crate) fn name_peers(
        &mut self,
        describe: impl Fn(Peer) -> String + std::marker::Send + 'static,
    ) {
        self.protocol.describe_peer = Box::new(describe);
    }

    /// Makes `peer` fit to stand for another process, unless something still involves it.
    pub(crate) fn forget_peer(&mut self, peer: Peer) -> bool {
        let protocol = &mut self.protocol;
        let is_in_use = protocol.backlogged.contains(&peer)
            || protocol.operations.iter_unfinished().any(|(_, op)| op.peer == Some(peer))
            || protocol.unexpected.iter().any(|message| message.peer == peer);
        if let (false, Some(channel)) = (is_in_use, protocol.channels.get_mut(peer.index())) {
            *channel = None;
        }
        !is_in_use
    }

    /// The peer of each unfinished operation that has one.
    pub(crate) fn awaited_peers(&self) -> impl Iterator<Item = Peer> {
        self.protocol.operations.iter_unfinished().filter_map(|(_, op)| op.peer)
    }

    /// Whether an operation is unfinished on the communicator whose id is `context`.
    pub(crate) fn is_busy_on(&self, context: ContextId) -> bool {
        self.protocol
            .operations
            .iter_unfinished()
            .any(|(_, op)| op.origin.key.context.communicator() == context)
    }

    /// Fails every operation with `error`, now and later. The first call counts.
    pub(crate) fn shut_down(&mut self, error: Error) {
        self.protocol.shut_down(error);
    }

    /// One round of receiving, sending and copying. Returns whether anything moved.
    #[inline(always)]
    fn progress(&mut self) -> bool {
        self.polls += 1;
        let mut moved = self.router.poll(&mut self.protocol);
        if self.protocol.has_own_work() {
            moved |= self.do_own_work();
        }
        moved
    }

    fn do_own_work(&mut self) -> bool {
        // First, so that a sender hears of a transfer before this rank is busy with its own half.
        let flushed = self.protocol.flush(&mut self.router);
        if self.protocol.copies.is_empty() {
            return flushed;
        }
        self.protocol.copy_chunk();
        self.protocol.flush(&mut self.router);
        true
    }

    /// Whether something has to move even if the program makes no further call.
    #[inline(always)]
    fn has_work(&self) -> bool {
        self.protocol.operations.unfinished > 0 || !self.protocol.backlogged.is_empty()
    }

    /// Whether it has work, or other ranks may send orders for a window.
    #[inline(always)]
    fn needs_driver(&self) -> bool {
        self.protocol.operations.unfinished | self.protocol.served_windows > 0
            || !self.protocol.backlogged.is_empty()
    }
}
