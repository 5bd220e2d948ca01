//! The table of operations under way, and what has to follow when one ends. The rule of the parent
//! module holds here too.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::Location;

use super::{Completion, Memory, OpId, Operation, Origin, Phase, TaskId, Waiter};
use crate::Error;
use crate::data::Transfer;
use crate::fabric::Peer;

/// User code that must run once the lock is released.
pub(in crate::engine) enum Deferred {
    Wake(Waiter),
    Drop(Box<dyn Any + Send>),
}

#[derive(Default)]
pub(crate) struct Operations {
    table: Vec<Operation>,
    vacant: Vec<u32>,
    /// How many are neither vacant nor done.
    unfinished: usize,
    /// How many are awaited by futures of the program's.
    awaited: usize,
    /// Those that have been [`Phase::Uploading`].
    uploading: Vec<OpId>,
    deferred: VecDeque<Deferred>,
    /// Something has happened that a sleeping thread may be waiting for.
    has_news: bool,
    /// The first that failed a collective whose result nobody took.
    unread_disagreement: Option<Error>,
}

impl Operations {
    /// The operation is owed one step.
    #[inline(always)]
    pub(crate) fn insert(
        &mut self,
        phase: Phase,
        origin: Origin,
        peer: Option<Peer>,
        memory: Memory,
    ) -> (OpId, &mut Operation) {
        let index = self.vacant.pop().unwrap_or_else(|| self.grow());
        self.unfinished += 1;
        let op = &mut self.table[index as usize];
        (op.phase, op.is_detached, op.origin, op.peer, op.owed) = (phase, false, origin, peer, 1);
        op.outlasts_deaths = false;
        // A vacant entry has no memory, so there is nothing to drop.
        std::mem::forget(std::mem::replace(&mut op.memory, memory));
        (OpId { index, generation: op.generation }, op)
    }

    #[cold]
    fn grow(&mut self) -> u32 {
        let completion = Completion::empty(None);
        self.table.push(Operation {
            generation: 0,
            phase: Phase::Vacant,
            is_detached: false,
            outlasts_deaths: false,
            origin: Origin { site: Location::caller(), key: completion.envelope.key },
            peer: None,
            owed: 0,
            exposed: None,
            memory: Memory::Nothing,
            completion,
            waiter: None,
        });
        u32::try_from(self.table.len() - 1).expect("operations number fewer than 2^32")
    }

    #[inline]
    pub(crate) fn get(&self, id: OpId) -> Option<&Operation> {
        let op = self.table.get(id.index as usize)?;
        (op.generation == id.generation && op.phase != Phase::Vacant).then_some(op)
    }

    #[inline]
    pub(in crate::engine) fn get_mut(&mut self, id: OpId) -> Option<&mut Operation> {
        let op = self.table.get_mut(id.index as usize)?;
        (op.generation == id.generation && op.phase != Phase::Vacant).then_some(op)
    }

    /// Whether `id` names an operation in `phase` whose other side is `peer`.
    #[inline]
    pub(crate) fn is_in_phase(&self, id: OpId, peer: Peer, phase: Phase) -> bool {
        self.get(id).is_some_and(|op| op.phase == phase && op.peer == Some(peer))
    }

    /// One that was collected or revoked counts as done.
    #[inline]
    pub(crate) fn is_done(&self, id: OpId) -> bool {
        self.get(id).is_none_or(|op| op.phase == Phase::Done)
    }

    pub(crate) fn unfinished(&self) -> impl Iterator<Item = (OpId, &Operation)> {
        let all = (0..).zip(&self.table);
        all.filter(|(_, op)| !matches!(op.phase, Phase::Vacant | Phase::Done))
            .map(|(index, op)| (OpId { index, generation: op.generation }, op))
    }

    #[inline]
    pub(in crate::engine) fn has_unfinished(&self) -> bool {
        self.unfinished > 0
    }

    #[inline]
    pub(in crate::engine) fn has_awaited(&self) -> bool {
        self.awaited > 0
    }

    /// Counts `amount` of what an operation is owed as done.
    pub(crate) fn settle(&mut self, id: OpId, amount: usize) {
        let op = &mut self[id];
        op.owed = op.owed.saturating_sub(amount);
        if op.owed == 0 {
            self.complete(id);
        }
    }

    /// It must be in no queue of receives, and no queued frame may refer to it.
    #[inline]
    pub(in crate::engine) fn complete(&mut self, id: OpId) {
        self.has_news = true;
        let op = &mut self[id];
        if !op.release_memory(false) {
            op.phase = Phase::Uploading;
            return self.uploading.push(id);
        }
        op.phase = Phase::Done;
        let is_awaited = op.is_detached || op.waiter.is_some();
        self.unfinished -= 1;
        if is_awaited {
            self.announce_completion(id);
        }
    }

    #[inline]
    pub(in crate::engine) fn has_uploads(&self) -> bool {
        !self.uploading.is_empty()
    }

    /// Completes the receives that their devices have taken, and returns whether there were any.
    #[cold]
    pub(in crate::engine) fn end_uploads(&mut self) -> bool {
        let before = self.unfinished;
        for id in std::mem::take(&mut self.uploading) {
            match self.get(id).filter(|op| op.phase == Phase::Uploading) {
                Some(op) if op.transfer().is_none_or(Transfer::flush) => self.complete(id),
                Some(_) => self.uploading.push(id),
                None => {}
            }
        }
        self.unfinished < before
    }

    /// As [`complete`](Self::complete), with `error`.
    #[cold]
    pub(in crate::engine) fn fail(&mut self, id: OpId, error: Error) {
        self[id].completion.error = Some(Box::new(error));
        self.complete(id);
    }

    #[inline(never)]
    fn announce_completion(&mut self, id: OpId) {
        self.wake(id);
        if self[id].is_detached {
            self.discard(id);
        }
    }

    fn wake(&mut self, id: OpId) {
        self.awaited -= usize::from(self[id].is_awaited());
        let waiter = self[id].waiter.take();
        self.deferred.extend(waiter.map(Deferred::Wake));
    }

    pub(in crate::engine) fn wake_task(&mut self, task: TaskId) {
        self.deferred.push_back(Deferred::Wake(Waiter::Task(task)));
    }

    /// Has `waiter` woken when an unfinished operation is done.
    pub(in crate::engine) fn wake_when_done(&mut self, id: OpId, waiter: Waiter) {
        if let Some(Waiter::Future(earlier)) = self[id].waiter.replace(waiter) {
            self.awaited -= 1;
            self.drop_later(Box::new(earlier));
        }
        self.awaited += usize::from(self[id].is_awaited());
    }

    /// Vacates an operation, if it is done.
    #[inline]
    pub(crate) fn collect(&mut self, id: OpId) -> Option<Completion> {
        let op = self.table.get_mut(id.index as usize)?;
        if op.generation != id.generation || op.phase != Phase::Done {
            return None;
        }
        (op.phase, op.generation) = (Phase::Vacant, op.generation.wrapping_add(1));
        self.vacant.push(id.index);
        let Completion { envelope, bytes, error, output } = &mut op.completion;
        Some(Completion {
            envelope: *envelope,
            bytes: *bytes,
            error: error.take(),
            output: output.take(),
        })
    }

    /// Vacates an operation unread, if it is done.
    fn discard(&mut self, id: OpId) {
        let Some(Completion { error, output, .. }) = self.collect(id) else { return };
        if let Some(error) = error.filter(|error| matches!(**error, Error::Collective { .. })) {
            self.unread_disagreement.get_or_insert(*error);
        }
        self.deferred.extend(output.map(Deferred::Drop));
    }

    /// Says that nobody will collect an operation, which leaves the table once it is done.
    pub(crate) fn detach(&mut self, id: OpId) {
        self[id].is_detached = true;
        self.wake(id);
        self.discard(id);
    }

    /// Gives the caller's memory back and detaches the operation. A send goes on from a copy, and a
    /// receive discards the rest of its message. Returns whether a message is lost by that.
    ///
    /// A receive must have its match, and must not be reading from its sender's memory.
    pub(crate) fn revoke(&mut self, id: OpId) -> bool {
        let Some(op) = self.get_mut(id) else { return false };
        let loses_message = match op.phase {
            Phase::Done => op.completion.error.is_none(),
            phase => matches!(phase, Phase::Receiving | Phase::Uploading),
        };
        if matches!(op.phase, Phase::Receiving | Phase::Uploading) {
            op.release_memory(true);
        } else if matches!(op.memory, Memory::Source(_)) && op.completion.output.is_some() {
            // It owns its memory, and a card that is writing from that could not go on from a copy.
        } else if matches!(op.memory, Memory::Source(_) | Memory::Shared(_)) {
            let mut copy = Vec::new();
            op.pack(0..op.completion.bytes, &mut copy);
            op.exposed = None;
            // Foreign memory that has failed is touched no more, and stays to fail its frames.
            if op.transfer().is_none_or(|transfer| transfer.finish().is_ok()) {
                op.memory = Memory::Copied(copy);
            }
        }
        self.detach(id);
        loses_message
    }

    /// Drops `value` once the lock is released, and then has waiters look at their conditions.
    pub(crate) fn drop_later(&mut self, value: Box<dyn Any + Send>) {
        self.deferred.push_back(Deferred::Drop(value));
    }

    #[inline]
    pub(in crate::engine) fn has_deferred(&self) -> bool {
        !self.deferred.is_empty()
    }

    pub(in crate::engine) fn take_deferred(&mut self) -> Option<Deferred> {
        self.deferred.pop_front()
    }

    /// Has every waiting thread look at its condition again.
    #[inline]
    pub(crate) fn announce_news(&mut self) {
        self.has_news = true;
    }

    pub(in crate::engine) fn has_news(&self) -> bool {
        self.has_news
    }

    #[inline]
    pub(in crate::engine) fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub(in crate::engine) fn unread_disagreement(&self) -> Option<&Error> {
        self.unread_disagreement.as_ref()
    }
}

impl std::ops::Index<OpId> for Operations {
    type Output = Operation;

    #[inline]
    fn index(&self, id: OpId) -> &Operation {
        let op = &self.table[id.index as usize];
        debug_assert!(op.generation == id.generation);
        op
    }
}

impl std::ops::IndexMut<OpId> for Operations {
    #[inline]
    fn index_mut(&mut self, id: OpId) -> &mut Operation {
        let op = &mut self.table[id.index as usize];
        debug_assert!(op.generation == id.generation);
        op
    }
}
