//! The origin's side of an access by frames.
//!
//! Long contiguous data goes straight between the program's buffer and the fabric. All else is
//! copied into *batches*, each of which lists the runs that it is for.

use std::any::Any;
use std::ops::Range;
use std::panic::Location;

use super::super::channel::{Outgoing, Payload};
use super::super::frame::{Frame, PAYLOAD_BYTES_MAX};
use super::super::observation::{Need, Wait};
use super::super::operation::{Memory, OpId, Origin, Phase};
use super::super::protocol::Protocol;
use super::super::runtime::Entered;
use super::super::{Engine, Key};
use super::order::{Order, Run, Verb};
use super::target::COPIED_BYTES_MAX;
use super::{Place, Thoroughness};
use crate::Result;
use crate::data::op::atomic::Change;
use crate::data::{Region, RegionMut};
use crate::fabric::Peer;
use crate::fabric::router::Route;

/// A batch stays in cache on both sides, and holds a part's latch for microseconds.
const BATCH_BYTES_MAX: usize = 32 << 10;
/// An origin waits rather than queue more for one target.
const QUEUED_FRAMES_MAX: usize = 128;
/// Writes wait for this many to share a system call, or for the flush that follows them.
const HELD_FRAMES_MAX: usize = 64;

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
    /// With the operands, and room for the old values. The operands are copied at once.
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
struct Revoker<'a, 'r> {
    engine: &'a mut Entered<'r>,
    id: Option<OpId>,
}

impl Drop for Revoker<'_, '_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.engine.revoke(id);
        }
    }
}

impl Protocol {
    /// An operation with `to` that is owed `owed`, for `bytes` of `memory`.
    pub(super) fn insert_access(
        &mut self,
        to: Address,
        phase: Phase,
        memory: Memory,
        (bytes, owed): (usize, usize),
    ) -> Result<OpId> {
        let peer = self.window(to.window).of.roll.peers[to.rank];
        self.obstacle(Some(peer)).map_or(Ok(()), Err)?;
        let key = Key {
            context: crate::engine::ContextId::from_bits(to.window),
            source: to.rank as u32,
            tag: 0,
        };
        let origin = Origin { site: to.site, key };
        let (id, op) = self.operations.insert(phase, origin, Some(peer), memory);
        (op.completion.bytes, op.owed) = (bytes, owed);
        Ok(id)
    }

    /// Queues `order` for the `packed` part of `place`, with `data` after the list of its runs.
    fn queue_batch(
        &mut self,
        (peer, mut order): (Peer, Order),
        place: &Place<'_>,
        packed: Range<usize>,
        data: Option<(&Region<'_>, Range<usize>)>,
    ) {
        let is_bare = place.shape.is_none() && data.is_none();
        let mut payload = if is_bare { Vec::new() } else { self.spare_buffer() };
        (order.bytes, order.position) = (packed.len(), packed.start);
        if place.shape.is_some() {
            place.for_each_run(packed, |offset, bytes| {
                payload.extend(bytemuck::bytes_of::<Run>(&[offset as u64, bytes as u64]));
            });
            (order.is_scattered, order.offset) = (true, payload.len() / size_of::<Run>());
        } else {
            order.offset = place.offset.wrapping_add(packed.start);
        }
        if let Some((region, range)) = data {
            region.pack(range, &mut payload);
        }
        order.payload_bytes = payload.len() as u32;
        let payload = if is_bare { Payload::None } else { Payload::Packed(payload) };
        self.queue(
            peer,
            Outgoing { header: Frame::Window(order).encode(), payload, settles: None },
        );
    }
}

impl Engine {
    /// Has an operation that is not collected yet give `output`, which holds its memory.
    pub(crate) fn entrust(&mut self, id: OpId, output: Box<dyn Any + Send>) {
        self.protocol.operations[id].completion.output = Some(output);
    }

    /// Writes now, unless the frames for `peer` gain by waiting for others.
    fn push_orders(&mut self, peer: Peer, bytes: usize, wants_answer: bool) {
        let (poll, channel) = (self.polls, self.protocol.channel(peer));
        let is_first_question = wants_answer && channel.last_write_poll.replace(poll) != Some(poll);
        if is_first_question
            || bytes > COPIED_BYTES_MAX
            || channel.queued_frames().is_multiple_of(HELD_FRAMES_MAX)
            || matches!(self.router.route(peer), Route::Shm(_))
        {
            self.protocol.flush(&mut self.router);
        }
    }
}

impl Entered<'_> {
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
        let (verb, change, data, sink) = match access {
            Access::Put(data) => (Verb::Put, Change::replace(1), Some(data), None),
            Access::Get(sink) => (Verb::Get, Change::keep(1), None, Some(sink)),
            Access::Update(change, data, None) => (Verb::Accumulate, change, Some(data), None),
            Access::Update(change, data, sink) => (Verb::Fetch, change, Some(data), sink),
        };
        let is_long_put =
            is_long && verb == Verb::Put && data.as_ref().and_then(Region::as_slice).is_some();
        let is_long_get = is_long && verb == Verb::Get;
        let step = if is_long_put || is_long_get { PAYLOAD_BYTES_MAX } else { BATCH_BYTES_MAX };
        if is_unchecked && verb != Verb::Get && place.bytes > step && !self.check(to, place)? {
            return match until {
                Until::Return | Until::Collected if sink.is_some() => self.report_refusal(to),
                _ => Ok(()),
            }
            .map(|()| None);
        }

        let (peer, mut order) = self.protocol.window(to.window).order_to(to.rank, verb);
        let (mut data, wants_answer, bytes) = (data, sink.is_some(), place.bytes);
        let work = match (sink, data.take_if(|_| is_long_put)) {
            (Some(sink), _) => Some((Phase::Receiving, Memory::Sink(sink), bytes)),
            (_, Some(source)) => {
                Some((Phase::Sending, Memory::Source(source), bytes.div_ceil(step)))
            }
            (None, None) => None,
        };
        let insert =
            |(phase, memory, owed)| self.protocol.insert_access(to, phase, memory, (bytes, owed));
        let id = work.map(insert).transpose()?;
        (order.detail, order.answer) =
            (change.code, id.filter(|_| wants_answer).unwrap_or(order.answer));
        let mut guard = Revoker { engine: self, id };
        let engine = &mut *guard.engine;

        for packed in place.batches(step, change.element_bytes) {
            if packed.start > 0 {
                engine.push_orders(peer, step, false);
                engine.drain(|_| false);
            }
            engine.make_room(to, peer)?;
            if let (true, Some(id)) = (is_long_put, id) {
                let (offset, bytes) = (place.offset.wrapping_add(packed.start), packed.len());
                let order = Order { offset, bytes, payload_bytes: bytes as u32, ..order };
                let (header, payload) = (Frame::Window(order).encode(), Payload::Of(id, packed));
                engine.protocol.queue(peer, Outgoing { header, payload, settles: Some(id) });
                continue;
            }
            let operands = change.operand_bytes(packed.start)..change.operand_bytes(packed.end);
            let data = data.as_ref().filter(|_| !operands.is_empty()).map(|data| (data, operands));
            engine.protocol.queue_batch((peer, order), place, packed, data);
        }

        let link = engine.protocol.link(to.window, to.rank);
        link.is_dirty = !wants_answer;
        link.last_answered = if wants_answer { id } else { link.last_answered };
        link.last_long_get = if is_long_get { id } else { link.last_long_get };
        link.last_long_put = if is_long_put { id } else { link.last_long_put };
        if let (Some(id), Until::Return) = (id, until) {
            let describe = || Wait::all("an access to a window", [Need::Peer(peer)]).at(to.site);
            let completion = engine.wait_for(describe, |engine| engine.collect(id))?;
            return completion.error.map_or(Ok(None), |error| Err(*error));
        }
        engine.attendance.urgent |= bytes >= super::super::URGENT_BYTES_MIN;
        engine.push_orders(peer, if wants_answer { 0 } else { bytes }, wants_answer);
        let id = guard.id.take();
        if let (Some(id), Until::Flush) = (id, until) {
            guard.engine.leave_to_flush(to, id);
            return Ok(None);
        }
        Ok(id)
    }

    /// Nobody will collect `id`.
    pub(super) fn leave_to_flush(&mut self, to: Address, id: OpId) {
        if !self.is_done(id) {
            self.protocol.operations[id].detached = true;
        }
        let op = &mut self.protocol.operations[id];
        if let Some(error) = op.completion.error.take() {
            self.protocol.link(to.window, to.rank).refusal.get_or_insert(error);
        }
        self.collect(id);
    }

    fn make_room(&mut self, to: Address, peer: Peer) -> Result<()> {
        if self.protocol.channel(peer).queued_frames() >= QUEUED_FRAMES_MAX {
            let describe = || Wait::all("an access to a window", [Need::Peer(peer)]).at(to.site);
            self.wait_for(describe, |engine| {
                (engine.protocol.channel(peer).queued_frames() < HELD_FRAMES_MAX).then_some(())
            })?;
        }
        // A lost peer has failed the operation, and taken its memory.
        self.obstacle(Some(peer)).map_or(Ok(()), Err)
    }

    /// Whether all of `place` exists, so that a write in many frames is made whole or not at all.
    /// If not, the next flush says so.
    fn check(&mut self, to: Address, place: &Place<'_>) -> Result<bool> {
        let (peer, order) = self.protocol.window(to.window).order_to(to.rank, Verb::Check);
        let answer = self.protocol.insert_access(to, Phase::Receiving, Memory::Nothing, (0, 1))?;
        let step = if place.shape.is_some() { BATCH_BYTES_MAX } else { place.bytes };
        for packed in place.batches(step, 1) {
            self.make_room(to, peer).inspect_err(|_| _ = self.revoke(answer))?;
            self.protocol.queue_batch((peer, Order { answer, ..order }), place, packed, None);
        }
        self.protocol.queue_order((peer, Order { verb: Verb::Flush, answer, ..order }));
        let describe = || Wait::all("an access to a window", [Need::Peer(peer)]).at(to.site);
        let Some(error) = self.wait_for(describe, |engine| engine.collect(answer))?.error else {
            return Ok(true);
        };
        self.protocol.link(to.window, to.rank).refusal.get_or_insert(error);
        Ok(false)
    }

    fn report_refusal(&mut self, to: Address) -> Result<()> {
        self.flush_window(to.window, Some(to.rank).into(), Thoroughness::Target, ("flush", to.site))
    }
}
