//! The target's side of locks, flushes and signals: the operations that touch no memory.

use super::op::{Opcode, Refusal, RmaOp};
use super::registry::{QueuedLock, Service, Signal};
use crate::engine::{Exclusion, Frame, Phase, Violation};
use crate::fabric::Peer;
use crate::rma::control::Sleepers;

fn exclusion_of(rma: &RmaOp) -> Exclusion {
    if rma.detail == 0 { Exclusion::Shared } else { Exclusion::Exclusive }
}

impl Service<'_> {
    /// Acts on an RMA operation that has no payload and touches no memory.
    pub(super) fn handle_signal(&mut self, peer: Peer, rma: RmaOp) -> Result<(), Violation> {
        let (id, rank) = (rma.window, rma.rank as usize);
        let Some(window) = self.window_of(peer, &rma) else {
            // These may come after a rank that nobody needs frames from has dropped its window, or has freed it
            // in a call that failed elsewhere.
            let is_late = matches!(
                rma.opcode,
                Opcode::Nudge | Opcode::Posted | Opcode::Completed | Opcode::Left
            );
            return is_late
                .then_some(())
                .ok_or("an RMA operation for a window that does not exist");
        };
        match rma.opcode {
            Opcode::Flush => self.acknowledge(peer, &rma),
            Opcode::Lock => match window.of.backing.own_control().request(exclusion_of(&rma)) {
                Some(turn) => {
                    self.windows.queued_locks.push(QueuedLock { peer, rma, turn });
                    self.grant_locks();
                }
                None => self.refuse(peer, &rma, Refusal::QueueFull, 1),
            },
            Opcode::Unlock => {
                let held = &mut self.link(id, rank).locks[exclusion_of(&rma) as usize];
                *held = held.checked_sub(1).ok_or("an unlock without a lock")?;
                // An origin waits for its gets before it unlocks, but safety cannot rest on that.
                self.copy_answers(id, Some(peer));
                self.acknowledge(peer, &rma);
                let control = self.window(id).of.backing.own_control();
                let sleepers = control.release(exclusion_of(&rma));
                self.wake_for_lock(id, sleepers);
            }
            Opcode::Refused => return self.hear_refusal(peer, &rma),
            Opcode::Posted => self.hear_signal(id, rank, Signal::Posted),
            Opcode::Completed => self.hear_signal(id, rank, Signal::Completed),
            Opcode::Nudge => self.hear_nudge(),
            Opcode::Left => self.hear_left(id),
            Opcode::Closed if self.hear_closed(id) => {}
            _ => return Err("the end of a window that is in use"),
        }
        Ok(())
    }

    fn acknowledge(&mut self, peer: Peer, rma: &RmaOp) {
        self.channels.queue_control(peer, Frame::Done { receive: rma.answer, bytes: 1 });
    }

    fn hear_refusal(&mut self, peer: Peer, rma: &RmaOp) -> Result<(), Violation> {
        let refusal = Refusal::decode(rma.detail).ok_or("a refusal for no reason")?;
        let (error, id) = (Box::new(refusal.into_error(rma.rank as usize)), rma.answer);
        let is_awaited = self.operations.is_in_phase(id, peer, Phase::Receiving);
        if is_awaited && !self.operations[id].is_detached() {
            self.operations[id].note_error(error);
        } else {
            self.link(rma.window, rma.rank as usize).refusal.get_or_insert(error);
        }
        if is_awaited {
            self.operations.settle(id, rma.bytes);
        }
        Ok(())
    }

    pub(super) fn hear_signal(&mut self, id: u64, from: usize, signal: Signal) {
        self.link(id, from).signals[signal as usize] += 1;
        self.operations.announce_news();
    }

    fn hear_nudge(&mut self) {
        self.operations.announce_news();
        self.grant_locks();
    }

    /// Answers the requests whose turn has come, and asks to be woken for the others.
    fn grant_locks(&mut self) {
        let (mut queued, mut lost) = (std::mem::take(&mut self.windows.queued_locks), Vec::new());
        queued.retain(|QueuedLock { peer, rma, turn }| {
            let window = &self.window(rma.window).of;
            let control = window.backing.own_control();
            if !control.has_come(*turn) {
                control.announce_sleep(window.local_rank);
                if !control.has_come(*turn) {
                    return true;
                }
            }
            self.link(rma.window, rma.rank as usize).locks[exclusion_of(rma) as usize] += 1;
            self.acknowledge(*peer, rma);
            lost.extend(self.channels.to(*peer).is_lost().then_some(*peer));
            false
        });
        self.windows.queued_locks = queued;
        lost.into_iter().for_each(|peer| self.release_locks_of(peer));
    }

    /// Gives back what a lost peer holds, so that nobody waits for it. A lock on a part that a card
    /// can write stays taken, since a write that has begun cannot be stopped.
    pub(super) fn release_locks_of(&mut self, peer: Peer) {
        let mut held = Vec::new();
        for (&id, window) in self.windows.by_id.iter_mut().filter(|(_, it)| !it.of.is_on_card) {
            let links = window.links.iter_mut();
            for (_, link) in links.filter(|(rank, _)| window.of.members.peers[**rank] == peer) {
                for exclusion in [Exclusion::Shared, Exclusion::Exclusive] {
                    let count = std::mem::take(&mut link.locks[exclusion as usize]);
                    held.extend(std::iter::repeat_n((id, exclusion), count));
                    // It may not know that it is lost, and go on with single copies.
                    window.of.published.retain(|_| count == 0);
                }
            }
        }
        for (id, exclusion) in held {
            let sleepers = self.window(id).of.backing.own_control().release(exclusion);
            self.wake_for_lock(id, sleepers);
        }
    }

    pub(super) fn wake_for_lock(&mut self, id: u64, sleepers: Sleepers) {
        let window = &self.window(id).of;
        let (local_size, own) = (window.neighbors.len(), window.local_rank);
        for local_rank in (0..local_size).filter(|&local_rank| sleepers.contains(local_rank)) {
            if local_rank == own {
                self.hear_nudge();
            } else {
                let window = self.window(id);
                let rma = window.op_to(window.of.neighbors[local_rank] as usize, Opcode::Nudge);
                self.queue_op(rma);
            }
        }
    }

    /// Tells the origin, whose operation is then owed `settled` less.
    pub(super) fn refuse(&mut self, peer: Peer, rma: &RmaOp, why: Refusal, settled: usize) {
        let (_, bare) = self.window(rma.window).op_to(rma.rank as usize, Opcode::Refused);
        let refusal = RmaOp { detail: why as u32, answer: rma.answer, bytes: settled, ..bare };
        self.queue_op((peer, refusal));
    }
}
