//! Operations whose data a network moves by RDMA: long messages, and accesses to windows.
//!
//! In the rendezvous the receiver exposes its buffer, and the sender writes it.
//! Only a matched message is ever exposed, so revoking an unmatched send needs nobody's leave. The
//! sender's `Done` ends the writing, and counts the bytes. Any that are left, because a buffer could
//! not be registered or was revoked, follow in frames.
#![allow(unsafe_code)]

use std::sync::Arc;

use super::channel::{Stream, Transfers};
use super::frame::Frame;
use super::operation::{OpId, Operation, Phase};
use crate::Error;
use crate::fabric::{ExposedRegion, Peer, Rdma, RemoteKey, Target};
use crate::sys::ofi::Motion;

#[derive(Clone, Copy)]
struct Write {
    peer: Peer,
    send: OpId,
    receive: OpId,
}

impl Write {
    fn end(self, Transfers { operations, channels }: &mut Transfers, written: usize) {
        let Self { peer, send, receive } = self;
        if operations.is_done(send) {
            return;
        }
        channels.queue_control(peer, Frame::Done { receive, bytes: written });
        let range = written..operations[send].completion().bytes;
        if !range.is_empty() {
            channels.queue_stream(operations, peer, Stream { send, receive, range });
        }
        operations.settle(send, 1);
    }
}

fn end_access(Transfers { operations, channels }: &mut Transfers, id: OpId, bytes: usize) {
    let Some(op) = operations.get(id).filter(|op| op.phase() != Phase::Done) else { return };
    if bytes == op.completion().bytes {
        return operations.complete(id);
    }
    let broken = || Error::other("the network has failed an access to a window");
    operations.fail(id, channels.obstacle(op.peer()).unwrap_or_else(broken));
}

enum Purpose {
    Message(Write),
    Access(OpId),
}

pub(super) struct RdmaTransfers {
    rdma: Option<Arc<dyn Rdma>>,
    under_way: Vec<(RemoteKey, Purpose)>,
}

impl RdmaTransfers {
    pub(super) fn new(rdma: Option<Arc<dyn Rdma>>) -> Self {
        Self { rdma, under_way: Vec::new() }
    }

    pub(super) fn rdma(&self) -> Option<&Arc<dyn Rdma>> {
        self.rdma.as_ref()
    }

    fn rdma_to(&self, peer: Peer) -> Option<&Arc<dyn Rdma>> {
        self.rdma.as_ref().filter(|rdma| rdma.reaches(peer))
    }

    pub(super) fn reach(&self, peer: Peer) -> bool {
        self.rdma_to(peer).is_some()
    }

    /// While any is, the rank is part of no deadlock, though no frame is on its way.
    #[inline]
    pub(super) fn are_under_way(&self) -> bool {
        !self.under_way.is_empty()
    }

    /// Lets `peer` write the message of a matched receive, if RDMA reaches it.
    pub(super) fn expose_sink(
        &self,
        peer: Peer,
        op: &mut Operation,
    ) -> Option<(RemoteKey, Target)> {
        let (rdma, bytes) = (self.rdma_to(peer)?, op.completion().bytes);
        let memory = std::ptr::from_mut(op.sink()?.slice_mut(0..bytes)?);
        // SAFETY: the operation closes the region before it lets go of its memory, and frames bring
        // only what the peer has not written.
        let (region, target) = unsafe { ExposedRegion::written_by(rdma, peer, memory) }?;
        let key = region.key();
        op.keep_exposed(region);
        Some((key, target))
    }

    /// Starts to write a send that its receiver has cleared.
    pub(super) fn begin(
        &mut self,
        transfers: &mut Transfers,
        (send, receive): (OpId, OpId),
        to @ (peer, ..): (Peer, RemoteKey, Target),
    ) {
        let (op, write) = (&mut transfers.operations[send], Write { peer, send, receive });
        op.set_phase(Phase::Cleared);
        let region = self.rdma.as_ref().zip(op.source()).and_then(|(rdma, memory)| {
            // SAFETY: the operation closes the region before it lets go of its memory, and only reads that.
            unsafe { ExposedRegion::written_to(rdma, to, memory) }
        });
        let Some(region) = region else { return write.end(transfers, 0) };
        self.under_way.push((region.key(), Purpose::Message(write)));
        op.keep_exposed(region);
    }

    /// Starts `motion` on all the memory of `id`, which is contiguous, and a sink if anything comes back.
    pub(super) fn access(
        &mut self,
        (id, op): (OpId, &mut Operation),
        to: (Peer, Target),
        motion: Motion,
    ) {
        let (rdma, bytes) =
            (self.rdma.as_ref().expect("it has given the target"), op.completion().bytes);
        let memory = match motion {
            Motion::Write => op.source().map(|all| std::ptr::from_ref(&all[..bytes]).cast_mut()),
            _ => op.sink().and_then(|sink| sink.slice_mut(0..bytes)).map(std::ptr::from_mut),
        };
        // SAFETY: the operation closes the region before it lets go of its memory, and no frame is for it.
        let region = unsafe {
            ExposedRegion::accessing(rdma, to, motion, memory.expect("it is contiguous"))
        };
        self.under_way.push((region.key(), Purpose::Access(id)));
        op.keep_exposed(region);
    }

    /// Settles the transfers that are over, and returns whether there were any.
    #[inline(never)]
    pub(super) fn end(&mut self, transfers: &mut Transfers) -> bool {
        let before = self.under_way.len();
        while let Some((key, written)) = self.rdma.as_ref().and_then(|rdma| rdma.take_ended()) {
            if let Some(at) = self.under_way.iter().position(|&(other, _)| other == key) {
                match self.under_way.swap_remove(at).1 {
                    Purpose::Message(write) => write.end(transfers, written),
                    Purpose::Access(id) => end_access(transfers, id, written),
                }
            }
        }
        self.under_way.len() < before
    }
}
