//! One operation under way: its memory, its phase and its outcome.
//!
//! Rule: an operation's memory is replaced or dropped only after its exposed region has closed.
#![allow(unsafe_code)]

mod table;

use std::any::Any;
use std::ops::Range;
use std::panic::Location;
use std::sync::Arc;
use std::task::Waker;

pub(super) use self::table::Deferred;
pub(crate) use self::table::Operations;
use super::context_id::ContextId;
use super::leniency::takes_elements;
use super::matching::{Envelope, Key, Place};
use crate::Error;
use crate::data::{Allocated, ElementType, Region, RegionMut, Transfer, invalid_elements};
use crate::fabric::{ExposedRegion, Grant, Peer, RemoteKey, RemoteMemory};

/// Names an operation. A stale or forged one names nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpId {
    index: u32,
    generation: u32,
}

impl OpId {
    /// No two operations that exist at once have the same.
    pub(crate) fn index(self) -> u32 {
        self.index
    }

    #[inline]
    pub(crate) fn encode(self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.index)
    }

    #[inline]
    pub(crate) fn decode(word: u64) -> Self {
        Self { index: word as u32, generation: (word >> 32) as u32 }
    }
}

/// Names a task, likewise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TaskId {
    pub(super) index: u32,
    pub(super) generation: u32,
}

impl TaskId {
    pub(super) fn encode(self) -> u64 {
        OpId { index: self.index, generation: self.generation }.encode()
    }

    pub(super) fn decode(word: u64) -> Self {
        let OpId { index, generation } = OpId::decode(word);
        Self { index, generation }
    }
}

/// Who is told when an operation is done.
pub(super) enum Waiter {
    /// One of the program's.
    Future(Waker),
    Task(TaskId),
}

/// An operation as its caller sees it, for reports.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub(crate) site: &'static Location<'static>,
    /// The caller's own context, the other rank and the tag.
    pub(crate) key: Key,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Phase {
    Vacant,
    /// An eager send that the transport has not taken in full.
    Sending,
    /// A send that waits for the receiver's clear to send.
    Requested,
    /// A send whose last pieces are on their way out.
    Cleared,
    /// A receive in the posted queue.
    Posted(Place),
    /// A receive that has its match.
    Receiving,
    /// A receive that has all its message, which a device has yet to take.
    Uploading,
    /// A nonblocking collective.
    Running,
    Done,
}

/// Allocates for a message of that many bytes.
pub(crate) type Allocate = fn(usize) -> Option<Allocated>;
/// Fills a buffer with a payload's bytes from an offset on.
pub(crate) type Pack = Box<dyn Fn(usize, &mut [u8]) + Send>;

/// What an operation reads or writes. A `'static` region here is a revocable borrow.
pub(crate) enum Memory {
    /// A receive without memory discards what it gets.
    Nothing,
    Source(Region<'static>),
    /// A payload over which no slice may be made, since others write it meanwhile.
    Shared(Pack),
    /// The payload of a send whose caller has left.
    Copied(Vec<u8>),
    Sink(RegionMut<'static>),
    /// A receive of unknown length, before its match.
    Unsized(ElementType, Allocate),
    Allocated(Box<Allocated>),
}

/// How an operation ended.
pub(crate) struct Completion {
    /// For a receive: what it matched.
    pub(crate) envelope: Envelope,
    pub(crate) bytes: usize,
    pub(crate) error: Option<Box<Error>>,
    /// The vector of a receive of unknown length, or a collective's result.
    pub(crate) output: Option<Box<dyn Any + Send>>,
}

impl Completion {
    /// Of an operation that has matched nothing.
    pub(crate) fn empty(error: Option<Box<Error>>) -> Self {
        let key = Key { context: ContextId::WORLD, source: 0, tag: 0 };
        let envelope = Envelope { key, element: ElementType::BYTES, stamp: 0 };
        Self { envelope, bytes: 0, error, output: None }
    }
}

pub(crate) struct Operation {
    generation: u32,
    phase: Phase,
    /// Nobody will collect it.
    is_detached: bool,
    /// A receive from any source that a death only stalls.
    pub(super) outlasts_deaths: bool,
    origin: Origin,
    /// `None` for a receive from any source, before its match.
    peer: Option<Peer>,
    /// It is done when this reaches zero: bytes to come for a receive, and one for each other step.
    owed: usize,
    /// Before `memory` and `completion`, which may own the bytes, so that it is dropped first.
    exposed: Option<ExposedRegion>,
    memory: Memory,
    completion: Completion,
    waiter: Option<Waiter>,
}

impl Operation {
    #[inline]
    pub(crate) fn phase(&self) -> Phase {
        self.phase
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin
    }

    #[inline]
    pub(crate) fn peer(&self) -> Option<Peer> {
        self.peer
    }

    #[inline]
    pub(crate) fn completion(&self) -> &Completion {
        &self.completion
    }

    pub(crate) fn is_detached(&self) -> bool {
        self.is_detached
    }

    /// Whether a future of the program's awaits it.
    pub(super) fn is_awaited(&self) -> bool {
        matches!(self.waiter, Some(Waiter::Future(_)))
    }

    pub(crate) fn reads_shared_memory(&self) -> bool {
        matches!(self.memory, Memory::Shared(_))
    }

    /// The payload of a send, if it is one slice.
    pub(super) fn source(&self) -> Option<&[u8]> {
        match &self.memory {
            Memory::Source(region) => region.as_slice(),
            Memory::Copied(bytes) => Some(bytes),
            _ => None,
        }
    }

    /// The way to its memory, if that is foreign.
    #[inline]
    pub(super) fn transfer(&self) -> Option<&dyn Transfer> {
        match &self.memory {
            Memory::Source(region) => region.transfer(),
            Memory::Sink(region) => region.transfer(),
            _ => None,
        }
    }

    /// Appends part of a send's payload to `to`.
    pub(super) fn pack(&self, part: Range<usize>, to: &mut Vec<u8>) {
        match &self.memory {
            Memory::Source(region) => region.pack(part, to),
            _ => {
                let start = to.len();
                to.resize(start + part.len(), 0);
                self.pack_into(part.start, &mut to[start..]);
            }
        }
    }

    /// Fills `into` with a send's payload from `offset` on.
    pub(super) fn pack_into(&self, offset: usize, into: &mut [u8]) {
        match &self.memory {
            Memory::Source(region) => region.pack_into(offset, into),
            Memory::Shared(pack) => pack(offset, into),
            Memory::Copied(bytes) => into.copy_from_slice(&bytes[offset..][..into.len()]),
            _ => unreachable!("only sends have frames with a payload"),
        }
    }

    #[inline]
    pub(super) fn sink(&mut self) -> Option<&mut RegionMut<'static>> {
        match &mut self.memory {
            Memory::Sink(region) => Some(region),
            Memory::Allocated(allocated) => Some(allocated.region()),
            _ => None,
        }
    }

    pub(super) fn exposed(&self) -> Option<&ExposedRegion> {
        self.exposed.as_ref()
    }

    /// Lets the peer read a send's payload, if it is one slice and `remote` has room.
    pub(super) fn expose_source(&mut self, remote: &Arc<dyn RemoteMemory>) -> Option<RemoteKey> {
        let memory = std::ptr::from_ref(self.source()?).cast_mut();
        // SAFETY: the rule; a send's memory is only read meanwhile.
        self.exposed = unsafe { ExposedRegion::new(remote, memory, Grant::Read) };
        self.exposed().map(ExposedRegion::key)
    }

    /// Lets the peer write so many `chunks` of a receive's message, likewise.
    ///
    /// # Safety
    /// From then on the caller touches only the chunks that it has taken from the exposed region.
    pub(super) unsafe fn expose_sink(
        &mut self,
        remote: &Arc<dyn RemoteMemory>,
        chunks: u32,
    ) -> Option<RemoteKey> {
        let bytes = self.completion.bytes;
        let memory = std::ptr::from_mut(self.sink()?.slice_mut(0..bytes)?);
        // SAFETY: the rule, and the caller's promise.
        self.exposed = unsafe { ExposedRegion::new(remote, memory, Grant::Write { chunks }) };
        self.exposed().map(ExposedRegion::key)
    }

    /// Keeps a region of its memory exposed for as long as the rule allows.
    pub(super) fn keep_exposed(&mut self, region: ExposedRegion) {
        self.exposed = Some(region);
    }

    pub(super) fn set_phase(&mut self, phase: Phase) {
        self.phase = phase;
    }

    /// Sets its length, and how much it is owed.
    pub(crate) fn expect(&mut self, bytes: usize, owed: usize) {
        (self.completion.bytes, self.owed) = (bytes, owed);
    }

    pub(super) fn owe_one_more(&mut self) {
        self.owed += 1;
    }

    pub(super) fn set_envelope(&mut self, envelope: Envelope) {
        self.completion.envelope = envelope;
    }

    /// It goes on, and will end with the first error that it was given.
    pub(crate) fn note_error(&mut self, error: Box<Error>) {
        self.completion.error.get_or_insert(error);
    }

    pub(crate) fn take_error(&mut self) -> Option<Box<Error>> {
        self.completion.error.take()
    }

    /// Has it give `output`, which may own its memory. It must have no output yet.
    pub(crate) fn set_output(&mut self, output: Box<dyn Any + Send>) {
        self.completion.output = Some(output);
    }

    /// Gives a receive its match. If the message does not fit, the receive gets an error in place of
    /// its memory, and consumes the message all the same.
    #[inline(always)]
    pub(super) fn bind(&mut self, peer: Peer, envelope: Envelope, bytes: usize) {
        (self.phase, self.peer, self.owed) = (Phase::Receiving, Some(peer), bytes);
        (self.completion.envelope, self.completion.bytes) = (envelope, bytes);
        if !matches!(&self.memory, Memory::Sink(sink) if sink.element() == envelope.element && bytes <= sink.bytes())
            && let Err(error) = self.fit_message()
        {
            (self.memory, self.completion.error) = (Memory::Nothing, Some(error));
        }
    }

    /// Checks a receive's message against its memory, allocating that if need be.
    #[inline(never)]
    fn fit_message(&mut self) -> Result<(), Box<Error>> {
        let Completion { envelope: Envelope { key, element, .. }, bytes, .. } = self.completion;
        let (from, tag, site) = (key.source as usize, key.tag, self.origin.site);
        let (expected, element_bytes) = match &self.memory {
            Memory::Sink(sink) => (sink.element(), sink.element_bytes()),
            Memory::Unsized(expected, _) => (*expected, expected.bytes()),
            _ => return Ok(()),
        };
        let agrees = || element.agrees_with(expected) || takes_elements(site, element, expected);
        if bytes > 0 && !(agrees() && bytes.is_multiple_of(element_bytes)) {
            let sent = match element == ElementType::BYTES {
                true => format!("{bytes} bytes"),
                false => element.to_string(),
            };
            let expected = expected.to_string();
            return Err(Error::ElementType { from, tag, sent, expected, site: None }
                .at(site)
                .into());
        }
        if let Memory::Unsized(_, allocate) = self.memory {
            let allocated = allocate(bytes).ok_or_else(|| Error::OutOfMemory { bytes })?;
            self.memory = Memory::Allocated(Box::new(allocated));
        }
        match self.sink().map(|sink| sink.bytes()) {
            Some(buffer_bytes) if buffer_bytes < bytes => {
                let sent_bytes = bytes;
                Err(Error::Truncated { from, tag, sent_bytes, buffer_bytes, site: None }
                    .at(site)
                    .into())
            }
            _ => Ok(()),
        }
    }

    /// Takes its memory away from the engine and from its peer. Unless it `waits`, it returns false
    /// if a device is not done with that, and must be called again.
    #[inline(always)]
    fn release_memory(&mut self, waits: bool) -> bool {
        self.exposed = None;
        let (bytes, is_receiving) = (self.completion.bytes, self.phase == Phase::Receiving);
        if is_receiving
            && let Some(sink) = self.sink()
            && !sink.repair(bytes)
        {
            let error = invalid_elements(sink.element());
            self.note_error(Box::new(error.at(self.origin.site)));
        }
        if matches!(&self.memory, Memory::Sink(sink) if sink.is_contiguous()) {
            // It owns nothing, and this spares the commonest case a copy and a call.
            std::mem::forget(std::mem::replace(&mut self.memory, Memory::Nothing));
            return true;
        }
        if let Some(transfer) = self.transfer() {
            if !waits && !transfer.flush() {
                return false;
            }
            transfer.finish().unwrap_or_else(|error| self.note_error(Box::new(error)));
        }
        if let Memory::Allocated(allocated) = std::mem::replace(&mut self.memory, Memory::Nothing) {
            self.completion.output = Some(allocated.into_vec());
        }
        true
    }
}
