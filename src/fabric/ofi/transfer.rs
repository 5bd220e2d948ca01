//! One write, read or atomic between this rank's memory and a peer's, chunk by chunk.
//!
//! Long data moves in place, and is registered meanwhile. Short data, atomics, and what cannot be
//! registered pass through bounce buffers.
//!
//! Rule: its memory stays valid until it has ended, or the endpoint is gone.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;

use super::links::Links;
use crate::fabric::{Peer, Target};
use crate::sys::ofi::{AtomicOp, Buffer, Chunk, Local, Motion, Registration};

/// Larger chunks spread a call thinner; smaller ones let packets pass sooner, and make a revocation
/// wait less.
const CHUNK_BYTES_MAX: usize = 1 << 20;
/// Enough chunks in place, and enough bounce buffers, to keep the wire busy.
const IN_FLIGHT_MAX: [usize; 2] = [2, 16];

pub(super) struct Transfer {
    pub(super) id: u64,
    pub(super) peer: Peer,
    target: Target,
    motion: Motion,
    memory: *mut [u8],
    is_staged: bool,
    registration: Option<Registration>,
    chunk_bytes: usize,
    posted_bytes: usize,
    pub(super) chunks_in_flight: usize,
    /// A byte must be read back, to know that the writes are in memory.
    owes_read: bool,
    is_stopped: bool,
}

// SAFETY: the rule; any thread may use the memory.
unsafe impl Send for Transfer {}

/// What is left of a transfer.
pub(super) struct Ended {
    pub(super) bytes: usize,
    pub(super) was_staged: bool,
    pub(super) registration: Option<Registration>,
}

impl Transfer {
    /// # Safety
    /// The rule. `memory` is writable if anything comes back.
    pub(super) unsafe fn new(
        links: &mut Links,
        id: u64,
        (peer, target): (Peer, Target),
        motion: Motion,
        memory: *mut [u8],
    ) -> Self {
        let (mut registration, mut is_staged, mut chunk_bytes) = (None, true, 0);
        if let Some(endpoint) = links.endpoint() {
            if !matches!(motion, Motion::Atomic(_))
                && memory.len() > endpoint.sizes().buffer_bytes
                // SAFETY: the rule.
                && let Ok(made) = unsafe { endpoint.register_local(memory, motion.gives()) }
            {
                (registration, is_staged) = (made, false);
            }
            chunk_bytes = endpoint.chunk_bytes_max(motion, is_staged).min(CHUNK_BYTES_MAX);
        }
        Self {
            id,
            peer,
            target,
            motion,
            memory,
            is_staged,
            registration,
            chunk_bytes,
            posted_bytes: 0,
            chunks_in_flight: 0,
            owes_read: motion == Motion::Write
                && links.endpoint().is_some_and(|endpoint| !endpoint.confirms_delivery()),
            is_stopped: chunk_bytes == 0,
        }
    }

    /// It posts no more chunks.
    pub(super) fn stop(&mut self) {
        self.is_stopped = true;
    }

    pub(super) fn has_more(&self) -> bool {
        !self.is_stopped && (self.posted_bytes < self.memory.len() || self.owes_read)
    }

    pub(super) fn wants_to_post(&self) -> bool {
        self.has_more() && self.chunks_in_flight < IN_FLIGHT_MAX[usize::from(self.is_staged)]
    }

    pub(super) fn is_over(&self) -> bool {
        !self.has_more() && self.chunks_in_flight == 0
    }

    fn part(&self, range: Range<usize>) -> *mut [u8] {
        assert!(range.start <= range.end && range.end <= self.memory.len());
        let start = self.memory.cast::<u8>().wrapping_add(range.start);
        std::ptr::slice_from_raw_parts_mut(start, range.len())
    }

    /// Returns whether the provider took it.
    pub(super) fn post_chunk(&mut self, links: &mut Links) -> bool {
        let Some((address, endpoint, buffers)) = links.way_to(self.peer) else {
            self.stop();
            return false;
        };
        let is_read_back = self.posted_bytes == self.memory.len();
        let (at, motion) = match is_read_back {
            true => (self.posted_bytes - 1, Motion::Read),
            false => (self.posted_bytes, self.motion),
        };
        let range = at..self.memory.len().min(at + self.chunk_bytes);
        let (part, end) = (self.part(range.clone()), range.end);
        let local = if self.is_staged || is_read_back {
            if let Some(buffer) = buffers.last_mut().filter(|_| motion.gives()) {
                // SAFETY: the rule, and nobody writes what is to be given.
                buffer[..part.len()].copy_from_slice(unsafe { &*part });
            }
            Local::Staged(buffers)
        } else {
            Local::InPlace(part.cast(), self.registration.as_ref())
        };
        let to = (address, self.target.address.wrapping_add(at as u64), self.target.key);
        let chunk = Chunk { transfer: self.id, range };
        // SAFETY: the rule; it does not end while it has a chunk in flight.
        let is_taken = unsafe { endpoint.post_chunk(to, motion, local, chunk) };
        let is_taken = is_taken.unwrap_or_else(|cause| {
            self.stop();
            links.lose(self.peer, cause);
            false
        });
        if is_taken {
            (self.posted_bytes, self.chunks_in_flight) = (end, self.chunks_in_flight + 1);
            self.owes_read &= !is_read_back;
        }
        is_taken
    }

    pub(super) fn complete_chunk(
        &mut self,
        links: &mut Links,
        (mut range, buffer): (Range<usize>, Option<&Buffer>),
        outcome: io::Result<()>,
    ) {
        self.chunks_in_flight -= 1;
        if let Err(cause) = outcome {
            return links.lose(self.peer, cause);
        }
        if let Some(answer) = buffer.and_then(|buffer| self.motion.answer_in(buffer)) {
            if matches!(self.motion, Motion::Atomic(atomic) if atomic.op == AtomicOp::Swap) {
                range.end = range.start + range.len() / 2;
            }
            // SAFETY: the rule, and the promise of `new`.
            unsafe { &mut *self.part(range.clone()) }.copy_from_slice(&answer[..range.len()]);
        }
    }

    /// Once it [`is_over`](Self::is_over).
    pub(super) fn end(self, links: &Links) -> Ended {
        // Bytes for a lost peer may not have arrived.
        let bytes = links.address_of(self.peer).map_or(0, |_| self.posted_bytes);
        Ended { bytes, was_staged: self.is_staged, registration: self.registration }
    }
}
