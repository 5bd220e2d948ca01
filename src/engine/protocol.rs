//! The state that gives frames their meaning. It touches no socket and no clock: bytes come in
//! through [`Inbox`](crate::fabric::Inbox), and frames wait in each channel's queue to go out.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

use super::channel::Channel;
use super::matching::Queue;
use super::observer::Observer;
use super::operation::{Memory, OpId, Operations, Phase};
use super::receive::Message;
use super::single_copy::SingleCopy;
use super::window::Windows;
use crate::Error;
use crate::data::invalid_elements;
use crate::fabric::Peer;
use crate::fabric::shm::Loans;

/// Eager bytes that all peers together may have waiting at one rank, unless they are very many.
const UNEXPECTED_BYTES_MAX: usize = 32 << 20;
const CREDIT_BYTES_RANGE: (usize, usize) = (128 << 10, 4 << 20);

/// User code that must run once the lock is released.
pub(super) enum Chore {
    Wake(Waker),
    Drop(Box<dyn Any + Send>),
}

pub(super) struct Protocol {
    pub(super) me: Peer,
    /// Before `operations`, so that loans close before their memory is freed.
    pub(super) loans: Option<Loans>,
    pub(super) operations: Operations,
    pub(super) posted: Queue<OpId>,
    pub(super) unexpected: Queue<Message>,
    /// By peer, made on first use.
    pub(super) channels: Vec<Option<Box<Channel>>>,
    /// The peers whose channels have frames to send.
    pub(super) backlogged: Vec<Peer>,
    pub(super) copies: VecDeque<SingleCopy>,
    /// What each peer may send eagerly before it hears from this rank.
    pub(super) credit_bytes: usize,
    pub(super) spare_buffers: Vec<Vec<u8>>,
    pub(super) chores: Vec<Chore>,
    /// How many operations have a waker.
    pub(super) awaited: usize,
    /// Something happened that a sleeping thread may be waiting for, or has to act on.
    pub(super) news: bool,
    /// Set once, when the rank can communicate no more.
    pub(super) failure: Option<Error>,
    pub(super) first_lost_peer: Option<Error>,
    /// The first that failed a collective whose result nobody took.
    pub(super) unread_disagreement: Option<Error>,
    pub(super) recorder: Option<Arc<dyn Observer>>,
    /// All ones with a recorder. Or-ed into a length, it closes a shortcut without another branch.
    pub(super) recording_mask: usize,
    pub(super) describe_peer: Box<dyn Fn(Peer) -> String + Send>,
    /// After `operations`, which may point into their memory.
    pub(super) windows: Box<Windows>,
    /// How many of them other ranks reach by frames.
    pub(super) served_windows: usize,
    /// All its fabrics are rmpi's own, so they may be lent memory that others write meanwhile.
    pub(super) trusts_fabrics: bool,
}

impl Protocol {
    pub(super) fn new(me: Peer, job_size: usize, loans: Option<Loans>) -> Self {
        Self {
            me,
            loans,
            operations: Operations::default(),
            posted: Queue::default(),
            unexpected: Queue::default(),
            channels: Vec::new(),
            backlogged: Vec::new(),
            copies: VecDeque::new(),
            credit_bytes: (UNEXPECTED_BYTES_MAX / job_size)
                .clamp(CREDIT_BYTES_RANGE.0, CREDIT_BYTES_RANGE.1),
            spare_buffers: Vec::new(),
            chores: Vec::new(),
            awaited: 0,
            news: false,
            failure: None,
            first_lost_peer: None,
            unread_disagreement: None,
            recorder: None,
            recording_mask: 0,
            describe_peer: Box::new(|peer| format!("rank {}", peer.index())),
            windows: Box::default(),
            served_windows: 0,
            trusts_fabrics: false,
        }
    }

    /// Whether something can move without news from a peer.
    #[inline(always)]
    pub(super) fn has_own_work(&self) -> bool {
        !self.backlogged.is_empty() || !self.copies.is_empty()
    }

    /// Counts `amount` of what an operation is owed as done.
    #[inline(always)]
    pub(super) fn settle(&mut self, id: OpId, amount: usize) {
        let op = &mut self.operations[id];
        op.owed = op.owed.saturating_sub(amount);
        if op.owed == 0 {
            self.complete(id);
        }
    }

    #[inline(always)]
    pub(super) fn complete(&mut self, id: OpId) {
        self.release_memory(id);
        self.operations.unfinished -= 1;
        self.news = true;
        let op = &mut self.operations[id];
        op.phase = Phase::Done;
        if op.detached || op.waker.is_some() {
            self.announce_completion(id);
        }
    }

    #[inline(never)]
    fn announce_completion(&mut self, id: OpId) {
        if let Some(waker) = self.operations[id].waker.take() {
            self.awaited -= 1;
            self.chores.push(Chore::Wake(waker));
        }
        if self.operations[id].detached {
            self.discard(id);
        }
    }

    /// Vacates an operation that is done, unread.
    pub(super) fn discard(&mut self, id: OpId) {
        let completion = self.operations.remove(id);
        if let Some(error) =
            completion.error.filter(|error| matches!(**error, Error::Collective { .. }))
        {
            self.unread_disagreement.get_or_insert(*error);
        }
        self.chores.extend(completion.output.map(Chore::Drop));
    }

    /// Takes an operation's memory away from the engine and from its peer.
    #[inline(always)]
    pub(super) fn release_memory(&mut self, id: OpId) {
        self.close_loan(id);
        let op = &mut self.operations[id];
        if op.phase == Phase::Receiving
            && let Some(sink) = op.memory.sink()
            && !sink.repair(op.completion.bytes)
        {
            op.completion.error.get_or_insert_with(|| Box::new(invalid_elements(sink.element())));
        }
        if matches!(&op.memory, Memory::Sink(sink) if sink.is_contiguous()) {
            // It owns nothing, and this spares the commonest case a copy and a call.
            std::mem::forget(std::mem::replace(&mut op.memory, Memory::Nothing));
        } else if let Memory::Allocated(allocated) =
            std::mem::replace(&mut op.memory, Memory::Nothing)
        {
            op.completion.output = Some(allocated.into_vec());
        }
    }

    #[inline(always)]
    pub(super) fn close_loan(&mut self, id: OpId) {
        if let Some(loan) = self.operations[id].loan.take() {
            self.loans.as_mut().expect("it gave the loan").close(loan);
        }
    }

    /// Ends an unfinished operation with `error`. No queued frame may refer to it any more.
    #[cold]
    pub(super) fn fail(&mut self, id: OpId, error: Error) {
        if let Phase::Posted(place) = self.operations[id].phase {
            self.posted.remove(place);
        }
        self.operations[id].completion.error = Some(Box::new(error));
        self.complete(id);
    }

    /// Gives up on `peer`: what involves it fails, now and later.
    #[cold]
    pub(super) fn lose(&mut self, peer: Peer, cause: &dyn std::fmt::Display) {
        if self.channel(peer).lost.is_some() {
            return;
        }
        tracing::debug!(peer = peer.index(), %cause, "lost a peer");
        let error = Error::PeerLost { peer: (self.describe_peer)(peer), cause: cause.to_string() };
        self.channel(peer).close(error.clone());
        self.first_lost_peer.get_or_insert_with(|| error.clone());
        self.fail_where(&error, |other, _| other == Some(peer));
        self.release_locks_of(peer);
    }

    /// Ends all communication. Nonblocking collectives fail by their own steps.
    #[cold]
    pub(super) fn shut_down(&mut self, error: Error) {
        if self.failure.is_none() {
            self.failure = Some(error.clone());
            self.channels.iter_mut().flatten().for_each(|channel| channel.close(error.clone()));
            self.fail_where(&error, |_, phase| phase != Phase::Running);
        }
    }

    fn fail_where(&mut self, error: &Error, doomed: impl Fn(Option<Peer>, Phase) -> bool) {
        let doomed = self.operations.iter_unfinished().filter(|(_, op)| doomed(op.peer, op.phase));
        for id in doomed.map(|(id, _)| id).collect::<Vec<_>>() {
            self.fail(id, error.clone());
        }
        self.news = true;
    }

    /// An empty vector for a payload, reused if one is at hand.
    pub(super) fn spare_buffer(&mut self) -> Vec<u8> {
        self.spare_buffers.pop().unwrap_or_default()
    }

    pub(super) fn recycle(&mut self, mut buffer: Vec<u8>) {
        // The longer a buffer, the fewer may lie under it: 8 MiB at most, whatever their sizes.
        const BYTES_TIMES_DEPTH_MAX: usize = 1 << 20;
        if buffer.capacity().max(256) * (self.spare_buffers.len() + 1) <= BYTES_TIMES_DEPTH_MAX {
            buffer.clear();
            self.spare_buffers.push(buffer);
        }
    }
}
