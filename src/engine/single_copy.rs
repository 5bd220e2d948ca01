//! Long messages within a node: one copy, straight from buffer to buffer, by both ranks at once.
//!
//! The message is cut into chunks. The receiver pulls them from one end, and invites the sender to
//! push them from the other; a counter in the receiver's loan hands each chunk to one of them. So
//! either can finish alone while the other computes. A chunk that the kernel refuses, or whose
//! loan was revoked, travels in frames instead.
//!
//! The lower rank always starts at the front, whichever way the message goes. Buffers that two ranks
//! use again and again then keep each half in one core's cache.
//!
//! Rule: an operation's memory changes only after `close_loan`, which `release_memory` calls.
#![allow(unsafe_code)]

use std::ops::Range;

use super::channel::Stream;
use super::frame::Frame;
use super::inbound::Violation;
use super::operation::{OpId, Phase};
use super::protocol::Protocol;
use crate::fabric::Peer;
use crate::fabric::shm::{Copied, Ticket};
use crate::sys::cpu::PAGE_BYTES;

/// Larger chunks spread a system call thinner; smaller ones share the work more evenly and make a
/// revocation wait less.
const CHUNK_BYTES_MAX: usize = 512 << 10;

#[derive(Clone, Copy)]
struct Chunks {
    message_bytes: usize,
    chunk_bytes: usize,
    /// Whether this rank counts them from the last.
    is_from_back: bool,
}

impl Chunks {
    /// An even number of them, so that two ranks finish together.
    fn of(message_bytes: usize, me: Peer, peer: Peer) -> Self {
        let count = 2 * message_bytes.div_ceil(2 * CHUNK_BYTES_MAX).max(1);
        Self {
            message_bytes,
            chunk_bytes: message_bytes.div_ceil(count).next_multiple_of(PAGE_BYTES).max(PAGE_BYTES),
            is_from_back: me > peer,
        }
    }

    fn count(self) -> usize {
        self.message_bytes.div_ceil(self.chunk_bytes)
    }

    fn bytes(self, mut chunks: Range<usize>) -> Range<usize> {
        if self.is_from_back {
            chunks = self.count() - chunks.end..self.count() - chunks.start;
        }
        let start_of = |chunk: usize| self.message_bytes.min(chunk * self.chunk_bytes);
        start_of(chunks.start)..start_of(chunks.end)
    }
}

/// One rank's part in a transfer.
#[derive(Clone, Copy)]
pub(super) struct SingleCopy {
    peer: Peer,
    send: OpId,
    receive: OpId,
    /// The peer's.
    loan: Ticket,
    chunks: Chunks,
    /// How many chunks this rank has copied.
    done: usize,
    is_pull: bool,
}

impl Protocol {
    pub(super) fn lend_source(&mut self, send: OpId, peer: Peer) -> Option<Ticket> {
        let (loans, op) = (
            self.loans.as_mut().filter(|loans| loans.may_reach(peer))?,
            &mut self.operations[send],
        );
        // SAFETY: the rule; a send's memory is only read meanwhile.
        op.loan = unsafe { loans.lend_to_read(op.memory.source_slice()?) };
        op.loan.as_ref().map(|loan| loan.ticket())
    }

    /// Returns `false` if the message has to come in frames.
    pub(super) fn start_pull(
        &mut self,
        receive: OpId,
        peer: Peer,
        send: OpId,
        loan: Ticket,
    ) -> bool {
        let Some(loans) = self.loans.as_mut().filter(|loans| loans.may_reach(peer)) else {
            return false;
        };
        let op = &mut self.operations[receive];
        let chunks = Chunks::of(op.completion.bytes, self.me, peer);
        let Some(memory) =
            op.memory.sink().and_then(|sink| sink.slice_mut(0..chunks.message_bytes))
        else {
            return false;
        };
        // SAFETY: the rule; the loan's counter keeps the two ranks on different chunks.
        op.loan = unsafe { loans.lend_to_write(memory, chunks.count() as u32) };
        op.owed += 1;
        if let Some(loan) = op.loan.as_ref().map(|loan| loan.ticket()) {
            self.queue_control(peer, Frame::Share { send, receive, loan });
        }
        self.queue_copy(SingleCopy { peer, send, receive, loan, chunks, done: 0, is_pull: true });
        true
    }

    pub(super) fn handle_share(
        &mut self,
        peer: Peer,
        send: OpId,
        receive: OpId,
        loan: Ticket,
    ) -> Result<(), Violation> {
        if !self.is_in_phase(send, peer, Phase::Offered) {
            return Err("an answer to an offer that was not made");
        }
        let op = &mut self.operations[send];
        op.owed += 1;
        let chunks = Chunks::of(op.completion.bytes, self.me, peer);
        self.queue_copy(SingleCopy { peer, send, receive, loan, chunks, done: 0, is_pull: false });
        Ok(())
    }

    fn queue_copy(&mut self, copy: SingleCopy) {
        self.copies.push_back(copy);
        self.news = true;
    }

    /// Copies one chunk of the oldest transfer.
    #[inline(never)]
    pub(super) fn copy_chunk(&mut self) {
        let Some(mut copy) = self.copies.pop_front() else { return };
        let op = self.operations.get(if copy.is_pull { copy.receive } else { copy.send });
        let has_failed = op.is_none_or(|op| op.phase == Phase::Done);
        if !has_failed && if copy.is_pull { self.pull(&mut copy) } else { self.push(&mut copy) } {
            self.copies.push_front(copy);
        }
    }

    /// Returns whether there is more to do.
    fn pull(&mut self, copy: &mut SingleCopy) -> bool {
        let (loans, op) =
            (self.loans.as_mut().expect("a pull needs them"), &mut self.operations[copy.receive]);
        let mut wanted = copy.done..copy.done;
        if op.loan.as_ref().map_or(copy.done < copy.chunks.count(), |loan| loans.take(loan)) {
            let range = copy.chunks.bytes(copy.done..copy.done + 1);
            let into = op
                .memory
                .sink()
                .and_then(|sink| sink.slice_mut(range.clone()))
                .expect("it is contiguous");
            if loans.pull(copy.peer, copy.loan, range.start, into) == Copied::Done {
                copy.done += 1;
                self.settle(copy.receive, range.len());
                return true;
            }
            wanted.end = op
                .loan
                .as_ref()
                .map_or(copy.chunks.count(), |loan| copy.done + 1 + loans.take_rest(loan) as usize);
        }
        self.end_pull(copy, copy.chunks.bytes(wanted));
        false
    }

    fn end_pull(
        &mut self,
        &SingleCopy { peer, send, receive, .. }: &SingleCopy,
        wanted: Range<usize>,
    ) {
        self.queue_control(
            peer,
            Frame::Accept { send, receive, offset: wanted.start, bytes: wanted.len() },
        );
        self.settle(receive, 1);
    }

    /// Stops pulling for a receive that is about to lose its memory. The chunks that nobody has
    /// taken count as received.
    pub(super) fn abandon_pull(&mut self, receive: OpId) {
        let Some(index) =
            self.copies.iter().position(|copy| copy.is_pull && copy.receive == receive)
        else {
            return;
        };
        let copy = self.copies.remove(index).expect("just found");
        let loans = self.loans.as_ref().expect("a pull needs them");
        let loan = self.operations[receive].loan.as_ref();
        let end =
            loan.map_or(copy.chunks.count(), |loan| copy.done + loans.take_rest(loan) as usize);
        self.settle(receive, copy.chunks.bytes(copy.done..end).len());
        self.end_pull(&copy, 0..0);
    }

    /// Returns whether there is more to do.
    fn push(&mut self, copy: &mut SingleCopy) -> bool {
        let SingleCopy { peer, send, receive, chunks, .. } = *copy;
        let chunks_left = chunks.count() - copy.done;
        if let (Some(loans), Some(memory), 1..) =
            (&mut self.loans, self.operations[send].memory.source_slice(), chunks_left)
        {
            let range = chunks.bytes(copy.done..copy.done + 1);
            match loans.push(peer, copy.loan, range.start, &memory[range.clone()]) {
                Copied::Done => {
                    copy.done += 1;
                    return true;
                }
                Copied::Refused => self.queue_stream(peer, Stream { send, receive, range }),
                Copied::Unclaimed => {}
            }
        }
        if copy.done > 0 {
            self.queue_control(
                peer,
                Frame::Pushed { receive, bytes: chunks.bytes(0..copy.done).len() },
            );
        }
        self.settle(send, 1);
        false
    }
}
