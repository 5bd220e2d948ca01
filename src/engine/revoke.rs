//! How a caller leaves an operation that is not done. Nothing here waits for a match, and nothing
//! calls a fabric or user code.

use std::any::Any;

use super::operation::{Memory, OpId, Phase};
use super::protocol::{Chore, Protocol};

impl Protocol {
    /// Takes a receive that has no match yet out of the engine. Returns whether it did.
    pub(super) fn withdraw(&mut self, id: OpId) -> bool {
        let Some(Phase::Posted(place)) = self.operations.get(id).map(|op| op.phase) else {
            return false;
        };
        self.posted.remove(place);
        self.detach(id);
        self.complete(id);
        true
    }

    /// Gives the caller's memory back at once. A send goes on from a copy; a receive is withdrawn,
    /// or discards what it matched. Returns whether a message is lost by that.
    pub(super) fn revoke(&mut self, id: OpId) -> bool {
        if self.withdraw(id) {
            return false;
        }
        if self.operations.get(id).is_some_and(|op| op.phase == Phase::Receiving) {
            self.abandon_pull(id);
        }
        let Some(op) = self.operations.get(id) else { return false };
        let phase = op.phase;
        match (phase, &op.memory) {
            (Phase::Done, _) => {
                let has_message = op.completion.error.is_none();
                self.discard(id);
                return has_message;
            }
            (Phase::Receiving, _) => self.release_memory(id),
            (_, Memory::Source(region)) => {
                let mut copy = Vec::new();
                region.pack(0..region.bytes(), &mut copy);
                self.close_loan(id);
                self.operations[id].memory = Memory::Copied(copy);
            }
            _ => {}
        }
        self.detach(id);
        phase == Phase::Receiving
    }

    /// Lets a send finish from `owner`, which holds its memory.
    pub(super) fn adopt(&mut self, id: OpId, owner: Box<dyn Any + Send>) {
        self.operations[id].completion.output = Some(owner);
        if self.operations[id].phase == Phase::Done {
            self.discard(id);
        } else {
            self.detach(id);
        }
    }

    fn detach(&mut self, id: OpId) {
        let op = &mut self.operations[id];
        op.detached = true;
        if let Some(waker) = op.waker.take() {
            self.awaited -= 1;
            self.chores.push(Chore::Wake(waker));
        }
    }
}
