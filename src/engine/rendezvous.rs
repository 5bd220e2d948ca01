//! What follows a request to send, once it has its match.
//!
//! The receiver answers with a clear to send, and the payload comes in frames. But if the sender has
//! exposed its buffer, and that is very long or the sender is not there to write frames, there is a
//! *single copy*, straight from buffer to buffer, by both ranks at once.
//!
//! For that the message is cut into chunks. The receiver reads them from one end, and invites the
//! sender to write them from the other; a counter in the receiver's exposed region hands each chunk to
//! one of them. So either can finish alone while the other computes. A chunk that cannot be copied, or
//! whose region was closed, travels in frames instead.
//!
//! The lower rank always starts at the front, whichever way the message goes. Buffers that two ranks
//! use again and again then keep each half in one core's cache.
//!
//! Over a network with RDMA the sender has all the chunks: see [`rdma`](super::rdma).
//!
//! Within a node, a receiver whose memory is a device's offers a *landing* there. A sender whose
//! device can reach it copies the message over, and the payload never comes to the host.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::channel::{Outgoing, Payload, Stream, Transfers};
use super::frame::{Frame, Violation};
use super::operation::{OpId, Operation, Operations, Phase};
use super::rdma::RdmaTransfers;
use crate::data::Landing;
use crate::fabric::router::Router;
use crate::fabric::{Copied, Peer, RemoteKey, RemoteMemory, Target};
use crate::sys::cpu::PAGE_BYTES;
use crate::tuning::Tuning;

const UNREQUESTED: Violation = "an answer to a request to send that was not made";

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

/// One rank's part in a single copy.
struct SingleCopy {
    remote: Arc<dyn RemoteMemory>,
    peer: Peer,
    send: OpId,
    receive: OpId,
    /// Of the peer's region.
    key: RemoteKey,
    chunks: Chunks,
    /// How many chunks this rank has copied.
    done: usize,
    is_receiver: bool,
}

impl SingleCopy {
    /// Reads one chunk, and returns whether there is more to do.
    fn read(&mut self, transfers: &mut Transfers) -> bool {
        let (op, count) = (&mut transfers.operations[self.receive], self.chunks.count());
        let mut missing = self.done..self.done;
        if op.exposed().map_or(self.done < count, |exposed| exposed.take_chunk()) {
            let range = self.chunks.bytes(self.done..self.done + 1);
            let into = op.sink().and_then(|sink| sink.slice_mut(range.clone()));
            let into = into.expect("it is contiguous");
            if self.remote.read(self.peer, self.key, range.start, into) == Copied::Done {
                self.done += 1;
                transfers.operations.settle(self.receive, range.len());
                return true;
            }
            missing.end = op.exposed().map_or(count, |exposed| self.done + 1 + exposed.take_rest());
        }
        self.end_reading(transfers, self.chunks.bytes(missing));
        false
    }

    fn end_reading(&self, transfers: &mut Transfers, missing: Range<usize>) {
        let (&Self { peer, send, receive, .. }, bytes) = (self, missing.len());
        let frame = Frame::ClearToSend { send, receive, offset: missing.start, bytes };
        transfers.channels.queue_control(peer, frame);
        transfers.operations.settle(receive, 1);
    }

    /// Writes one chunk, and returns whether there is more to do.
    fn write(&mut self, Transfers { operations, channels }: &mut Transfers) -> bool {
        let Self { peer, send, receive, key, chunks, done, .. } = *self;
        if let Some(memory) = operations[send].source().filter(|_| done < chunks.count()) {
            let range = chunks.bytes(done..done + 1);
            match self.remote.write(peer, key, range.start, &memory[range.clone()]) {
                Copied::Done => {
                    self.done += 1;
                    return true;
                }
                Copied::Refused => {
                    channels.queue_stream(operations, peer, Stream { send, receive, range })
                }
                Copied::Unclaimed => {}
            }
        }
        if done > 0 {
            channels
                .queue_control(peer, Frame::Done { receive, bytes: chunks.bytes(0..done).len() });
        }
        operations.settle(send, 1);
        false
    }
}

pub(super) struct Rendezvous {
    me: Peer,
    remotes: Vec<Arc<dyn RemoteMemory>>,
    /// The peers on this node, ascending. Only they are trusted with a landing.
    neighbors: Vec<Peer>,
    /// Oldest first.
    copies: VecDeque<SingleCopy>,
    pub(super) rdma: RdmaTransfers,
}

impl Rendezvous {
    pub(super) fn new(me: Peer, router: &Router) -> Self {
        let (remotes, neighbors) = (router.remote_memories(), router.neighbors());
        Self {
            me,
            remotes,
            neighbors,
            copies: VecDeque::new(),
            rdma: RdmaTransfers::new(router.rdma()),
        }
    }

    pub(super) fn is_neighbor(&self, peer: Peer) -> bool {
        self.neighbors.binary_search(&peer).is_ok()
    }

    pub(super) fn remote_memory(&self, peer: Peer) -> Option<&Arc<dyn RemoteMemory>> {
        self.remotes.iter().find(|remote| remote.reaches(peer))
    }

    #[inline]
    pub(super) fn has_copies(&self) -> bool {
        !self.copies.is_empty()
    }

    /// The key for a request to send that could be written by RDMA.
    pub(super) fn offer_write(&self, peer: Peer, send: &Operation) -> Option<RemoteKey> {
        (send.source().is_some() && self.rdma.reach(peer)).then_some(RemoteKey::OFFER)
    }

    /// Answers the request that `receive` has just matched. `key` is of the sender's buffer.
    pub(super) fn answer(
        &mut self,
        Transfers { operations, channels }: &mut Transfers,
        peer: Peer,
        (send, receive): (OpId, OpId),
        key: Option<RemoteKey>,
    ) {
        if let Some(error) = channels.obstacle(Some(peer)) {
            return operations.fail(receive, error);
        }
        let op = &mut operations[receive];
        let bytes = if op.sink().is_some() { op.completion().bytes } else { 0 };
        if let Some(transfer) = op.transfer().filter(|_| bytes > 0 && self.is_neighbor(peer))
            && let Some(landing) = transfer.landing(bytes)
        {
            let (frame, landing) = (Frame::ClearToLand { send, receive }, landing.into());
            return channels.queue(peer, Outgoing::new(frame, Payload::Packed(landing), None));
        }
        let is_one_slice = bytes > 0 && op.sink().is_some_and(|sink| sink.is_contiguous());
        if is_one_slice
            && key.is_some()
            && let Some((key, target)) = self.rdma.expose_sink(peer, op)
        {
            return channels
                .queue_control(peer, Frame::ClearToWrite { send, receive, key, target });
        }
        let remote = self.remote_memory(peer).filter(|remote| {
            bytes > Tuning::get().attended_frames_bytes_max || !remote.is_attended(peer)
        });
        let (true, Some(key), Some(remote)) = (is_one_slice, key, remote.cloned()) else {
            channels.queue_control(peer, Frame::ClearToSend { send, receive, offset: 0, bytes });
            if bytes == 0 {
                operations.complete(receive);
            }
            return;
        };
        let chunks = Chunks::of(bytes, self.me, peer);
        // SAFETY: `read` takes each chunk before it fills it, and the sender puts into frames only the
        // chunks that it has taken or been asked for.
        if let Some(key) = unsafe { op.expose_sink(&remote, chunks.count() as u32) } {
            let target = Target::default();
            channels.queue_control(peer, Frame::ClearToWrite { send, receive, key, target });
        }
        op.owe_one_more();
        let copy =
            SingleCopy { remote, peer, send, receive, key, chunks, done: 0, is_receiver: true };
        self.copies.push_back(copy);
        operations.announce_news();
    }

    pub(super) fn handle_clear_to_write(
        &mut self,
        transfers: &mut Transfers,
        peer: Peer,
        (send, receive): (OpId, OpId),
        (key, target): (RemoteKey, Target),
    ) -> Result<(), Violation> {
        if !transfers.operations.is_in_phase(send, peer, Phase::Requested) {
            return Err(UNREQUESTED);
        }
        if self.rdma.reach(peer) {
            self.rdma.begin(transfers, (send, receive), (peer, key, target));
            return Ok(());
        }
        let operations = &mut transfers.operations;
        // Otherwise the receiver reads all the chunks.
        if let Some(remote) = self.remote_memory(peer).cloned() {
            let chunks = Chunks::of(operations[send].completion().bytes, self.me, peer);
            let copy = SingleCopy {
                remote,
                peer,
                send,
                receive,
                key,
                chunks,
                done: 0,
                is_receiver: false,
            };
            self.copies.push_back(copy);
            operations[send].owe_one_more();
            operations.announce_news();
        }
        Ok(())
    }

    pub(super) fn handle_clear_to_send(
        Transfers { operations, channels }: &mut Transfers,
        peer: Peer,
        (send, receive): (OpId, OpId),
        (offset, bytes): (usize, usize),
    ) -> Result<(), Violation> {
        let fits = |length: usize| offset.checked_add(bytes).is_some_and(|end| end <= length);
        if !operations.is_in_phase(send, peer, Phase::Requested)
            || !fits(operations[send].completion().bytes)
        {
            return Err(UNREQUESTED);
        }
        operations[send].set_phase(Phase::Cleared);
        if bytes > 0 {
            let range = offset..offset + bytes;
            channels.queue_stream(operations, peer, Stream { send, receive, range });
        }
        operations.settle(send, 1);
        Ok(())
    }

    #[cold]
    pub(super) fn handle_clear_to_land(
        &self,
        transfers: &mut Transfers,
        peer: Peer,
        (send, receive): (OpId, OpId),
        landing: &Landing,
    ) -> Result<(), Violation> {
        if !transfers.operations.is_in_phase(send, peer, Phase::Requested)
            || !self.is_neighbor(peer)
        {
            return Err(UNREQUESTED);
        }
        let op = &mut transfers.operations[send];
        let bytes = op.completion().bytes;
        if !op.transfer().is_some_and(|transfer| transfer.copy_to(landing)) {
            return Self::handle_clear_to_send(transfers, peer, (send, receive), (0, bytes));
        }
        op.set_phase(Phase::Cleared);
        // An empty part of the send's memory holds the frame back until the copy is done.
        let (frame, payload) = (Frame::Done { receive, bytes }, Payload::Of(send, 0..0));
        transfers.channels.queue(peer, Outgoing::new(frame, payload, Some(send)));
        Ok(())
    }

    /// The send leaves the engine as a withdrawn receive does, unless a fault has called it back.
    #[cold]
    pub(super) fn handle_retracted(operations: &mut Operations, peer: Peer, send: OpId) {
        if operations.is_in_phase(send, peer, Phase::Requested) {
            if operations[send].completion().error.is_none() {
                operations.detach(send);
            }
            operations.complete(send);
        }
    }

    /// Copies one chunk of the oldest single copy.
    pub(super) fn copy_chunk(&mut self, transfers: &mut Transfers) {
        let Some(copy) = self.copies.front_mut() else { return };
        let goes_on = match copy.is_receiver {
            true => !transfers.operations.is_done(copy.receive) && copy.read(transfers),
            false => !transfers.operations.is_done(copy.send) && copy.write(transfers),
        };
        if !goes_on {
            self.copies.pop_front();
        }
    }

    /// Stops reading for a receive that is about to lose its memory. The chunks that nobody has taken
    /// count as received.
    pub(super) fn abandon(&mut self, transfers: &mut Transfers, receive: OpId) {
        let is_meant = |copy: &SingleCopy| copy.is_receiver && copy.receive == receive;
        let copy = self.copies.iter().position(is_meant).and_then(|at| self.copies.remove(at));
        let Some(copy) = copy.filter(|_| !transfers.operations.is_done(receive)) else { return };
        let exposed = transfers.operations[receive].exposed();
        let end = exposed.map_or(copy.chunks.count(), |exposed| copy.done + exposed.take_rest());
        transfers.operations.settle(receive, copy.chunks.bytes(copy.done..end).len());
        copy.end_reading(transfers, 0..0);
    }
}
