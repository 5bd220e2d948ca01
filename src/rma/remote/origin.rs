//! The origin's side of an access by frames.
//!
//! Long data for one run of the window goes straight between the program's buffer and the transport. All else is
//! copied into *batches*, each of which lists the runs that it is for.

use std::ops::Range;
use std::panic::Location;

use super::engine::{WindowEngine, service};
use super::op::{COPIED_BYTES_MAX, Opcode, RmaOp, Run};
use super::registry::Service;
use crate::Result;
use crate::data::op::atomic::{Change, Effect};
use crate::data::{Region, RegionMut};
use crate::engine::{
    ContextId, Frame, Key, Memory, Need, OpId, Origin, Outgoing, PAYLOAD_BYTES_MAX, Payload, Phase,
    Wait,
};
use crate::fabric::Peer;
use crate::rma::place::Place;

/// A batch stays in cache on both sides, and holds a part's latch for microseconds.
const BATCH_BYTES_MAX: usize = 32 << 10;
/// An origin waits rather than queue more for one target.
const QUEUED_FRAMES_MAX: usize = 128;
/// Writes wait for this many to share a system call, or for the flush that follows them.
const HELD_FRAMES_MAX: usize = 64;
/// Where a write is cheap, fewer let the target answer while the origin goes on asking.
const HELD_QUESTIONS_MAX: usize = 16;

/// One member of one window, and the call that addresses it.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    pub(crate) window: u64,
    pub(crate) rank: usize,
    pub(crate) site: &'static Location<'static>,
}

/// Each region is at least as long as the place needs. A `'static` one is a revocable borrow.
pub(crate) enum Access {
    Put(Region<'static>),
    Get(RegionMut<'static>),
    /// With the operands, and room for the old values. If there is, the operands are copied at once.
    Update(Change, Region<'static>, Option<RegionMut<'static>>),
}

/// How long an access may use the program's buffers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Until {
    /// The call waits for what it has to.
    Return,
    /// The next flush waits for it.
    Flush,
    /// The caller gets an operation to collect, unless none is needed.
    Collected,
}

/// Takes the program's buffer back on every way out but the planned one.
pub(super) struct Revoker<'a, 'r> {
    pub(super) engine: &'a mut WindowEngine<'r>,
    pub(super) id: Option<OpId>,
}

impl Revoker<'_, '_> {
    pub(super) fn await_access(self, to: Address, peer: Peer) -> Result<()> {
        let Some(id) = self.id else { return Ok(()) };
        let describe = || Wait::all("an access to a window", [Need::Peer(peer)]).at(to.site);
        let completion = self.engine.wait_for(describe, |engine| engine.collect(id))?;
        completion.error.map_or(Ok(()), |error| Err(*error))
    }
}

impl Drop for Revoker<'_, '_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.engine.revoke(id);
        }
    }
}

impl Service<'_> {
    /// An operation with `to` that is owed `owed`, for `bytes` of `memory`.
    pub(super) fn insert_access(
        &mut self,
        to: Address,
        phase: Phase,
        memory: Memory,
        (bytes, owed): (usize, usize),
    ) -> Result<OpId> {
        let peer = self.window(to.window).of.members.peers[to.rank];
        self.channels.obstacle(Some(peer)).map_or(Ok(()), Err)?;
        let key = Key { context: ContextId::from_bits(to.window), source: to.rank as u32, tag: 0 };
        let origin = Origin { site: to.site, key };
        let (id, op) = self.operations.insert(phase, origin, Some(peer), memory);
        op.expect(bytes, owed);
        Ok(id)
    }

    /// Queues `rma` for the `packed` part of `place`, with `data` after the list of its runs.
    fn queue_batch(
        &mut self,
        (peer, mut rma): (Peer, RmaOp),
        place: &Place<'_>,
        packed: Range<usize>,
        data: Option<(&Region<'_>, Range<usize>)>,
    ) {
        let is_bare = place.shape.is_none() && data.is_none();
        let mut payload = if is_bare { Vec::new() } else { self.channels.spare_buffer() };
        (rma.bytes, rma.position) = (packed.len(), packed.start);
        if place.shape.is_some() {
            place.for_each_run(packed, |offset, bytes| {
                payload.extend(bytemuck::bytes_of::<Run>(&[offset as u64, bytes as u64]));
            });
            (rma.is_scattered, rma.offset) = (true, payload.len() / size_of::<Run>());
        } else {
            rma.offset = place.offset.wrapping_add(packed.start);
        }
        if let Some((region, range)) = data {
            region.pack(range, &mut payload);
        }
        rma.payload_bytes = payload.len() as u32;
        let payload = if is_bare { Payload::None } else { Payload::Packed(payload) };
        self.channels.queue(peer, Outgoing::new(Frame::Active(rma.encode()), payload, None));
    }
}

impl WindowEngine<'_> {
    /// Writes now, unless the frames for `peer` gain by waiting for others. Those that want an answer
    /// always do, after the first of a burst: nobody may look at it before a wait.
    fn push_ops(&mut self, peer: Peer, bytes: usize, wants_answer: bool) {
        let is_costly = self.gains_by_coalescing(peer);
        let held_max = if is_costly { HELD_FRAMES_MAX } else { HELD_QUESTIONS_MAX };
        let may_wait = match wants_answer {
            true => !self.begins_burst(peer),
            false => is_costly && bytes <= COPIED_BYTES_MAX,
        };
        if !may_wait || self.service().channels.to(peer).queued_frames().is_multiple_of(held_max) {
            self.flush();
        }
    }

    /// Starts an access of at least one byte. Returns an operation only for [`Until::Collected`].
    /// With `is_unchecked` only the target knows its bounds.
    pub(crate) fn access(
        &mut self,
        to: Address,
        (place, is_unchecked): (&Place<'_>, bool),
        access: Access,
        until: Until,
    ) -> Result<Option<OpId>> {
        let is_row = place.shape.is_none();
        let is_long = is_row && place.bytes > COPIED_BYTES_MAX;
        let (opcode, change, data, sink) = match access {
            Access::Put(data) => (Opcode::Put, Change::replace(1), Some(data), None),
            Access::Get(sink) => (Opcode::Get, Change::keep(1), None, Some(sink)),
            Access::Update(change, data, None) => (Opcode::Accumulate, change, Some(data), None),
            Access::Update(change, data, sink) => (Opcode::Fetch, change, Some(data), sink),
        };
        let is_streamed = opcode == Opcode::Put
            || opcode == Opcode::Accumulate && matches!(change.effect, Effect::Combine(_));
        let is_long_write = is_long && is_streamed;
        let is_long_get = is_long && opcode == Opcode::Get;
        let step = if is_long_write || is_long_get { PAYLOAD_BYTES_MAX } else { BATCH_BYTES_MAX };
        if is_unchecked && opcode != Opcode::Get && place.bytes > step && !self.check(to, place)? {
            // Old values that will never come cannot wait for a flush to say so.
            let is_told_now = sink.is_some() && until != Until::Flush;
            let refusal = self.service().link(to.window, to.rank).refusal.take_if(|_| is_told_now);
            return refusal.map_or(Ok(None), |error| Err(*error));
        }

        let (peer, mut rma) = self.service().window(to.window).op_to(to.rank, opcode);
        let (mut data, wants_answer, bytes) = (data, sink.is_some(), place.bytes);
        let work = match (sink, data.take_if(|_| is_long_write)) {
            (Some(sink), _) => Some((Phase::Receiving, Memory::Sink(sink), bytes)),
            (_, Some(source)) => Some((
                Phase::Sending,
                Memory::Source(source),
                place.batches(step, change.element_bytes).count(),
            )),
            (None, None) => None,
        };
        let insert =
            |(phase, memory, owed)| self.service().insert_access(to, phase, memory, (bytes, owed));
        let id = work.map(insert).transpose()?;
        (rma.detail, rma.answer) = (change.code, id.filter(|_| wants_answer).unwrap_or(rma.answer));
        let mut guard = Revoker { engine: self, id };
        let engine = &mut *guard.engine;

        for packed in place.batches(step, change.element_bytes) {
            if packed.start > 0 {
                engine.push_ops(peer, step, false);
                engine.drain(|_| false);
            }
            engine.make_room(to, peer)?;
            if let (true, Some(id)) = (is_long_write, id) {
                let (offset, bytes) = (place.offset.wrapping_add(packed.start), packed.len());
                let rma = RmaOp { offset, bytes, payload_bytes: bytes as u32, ..rma };
                let outgoing =
                    Outgoing::new(Frame::Active(rma.encode()), Payload::Of(id, packed), Some(id));
                engine.service().channels.queue(peer, outgoing);
                continue;
            }
            let operands = change.operand_bytes(packed.start)..change.operand_bytes(packed.end);
            let data = data.as_ref().filter(|_| !operands.is_empty()).map(|data| (data, operands));
            engine.service().queue_batch((peer, rma), place, packed, data);
        }

        let mut windows = engine.service();
        let link = windows.link(to.window, to.rank);
        link.is_dirty = !wants_answer;
        link.last_answered = if wants_answer { id } else { link.last_answered };
        link.last_long_get = if is_long_get { id } else { link.last_long_get };
        link.last_long_write = if is_long_write { id } else { link.last_long_write };
        if id.is_some() && until == Until::Return {
            return guard.await_access(to, peer).map(|()| None);
        }
        engine.leave_transfer(bytes);
        engine.push_ops(peer, bytes, wants_answer);
        let id = guard.id.take();
        if let (Some(id), Until::Flush) = (id, until) {
            guard.engine.leave_to_flush(to, id);
            return Ok(None);
        }
        Ok(id)
    }

    /// Nobody will collect `id`.
    fn leave_to_flush(&mut self, to: Address, id: OpId) {
        let mut service = self.service();
        if let Some(error) = service.operations[id].take_error() {
            service.link(to.window, to.rank).refusal.get_or_insert(error);
        }
        service.operations.detach(id);
    }

    fn make_room(&mut self, to: Address, peer: Peer) -> Result<()> {
        if self.service().channels.to(peer).queued_frames() >= QUEUED_FRAMES_MAX {
            let describe = || Wait::all("an access to a window", [Need::Peer(peer)]).at(to.site);
            self.wait_for(describe, |engine| {
                (service(engine).channels.to(peer).queued_frames() < HELD_FRAMES_MAX).then_some(())
            })?;
        }
        // A lost peer has failed the operation, and taken its memory.
        self.obstacle(Some(peer)).map_or(Ok(()), Err)
    }

    /// Whether all of `place` exists, so that a write in many frames is made whole or not at all.
    /// If not, the next flush says so.
    fn check(&mut self, to: Address, place: &Place<'_>) -> Result<bool> {
        let (peer, rma) = self.service().window(to.window).op_to(to.rank, Opcode::Check);
        let answer = self.service().insert_access(to, Phase::Receiving, Memory::Nothing, (0, 1))?;
        let step = if place.shape.is_some() { BATCH_BYTES_MAX } else { place.bytes };
        for packed in place.batches(step, 1) {
            self.make_room(to, peer).inspect_err(|_| _ = self.revoke(answer))?;
            self.service().queue_batch((peer, RmaOp { answer, ..rma }), place, packed, None);
        }
        self.service().queue_op((peer, RmaOp { opcode: Opcode::Flush, answer, ..rma }));
        let describe = || Wait::all("an access to a window", [Need::Peer(peer)]).at(to.site);
        let Some(error) = self.wait_for(describe, |engine| engine.collect(answer))?.error else {
            return Ok(true);
        };
        self.service().link(to.window, to.rank).refusal.get_or_insert(error);
        Ok(false)
    }
}
