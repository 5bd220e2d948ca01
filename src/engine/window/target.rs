//! The target's side: orders are carried out as they arrive, by whichever thread drives the engine.
//! They may be anything.
#![allow(unsafe_code)]

use std::panic::Location;

use smallvec::SmallVec;

use super::super::Key;
use super::super::channel::{Outgoing, Payload};
use super::super::frame::{Frame, PAYLOAD_BYTES_MAX};
use super::super::inbound::{Inbound, Violation};
use super::super::operation::{Memory, Operation, Origin, Phase};
use super::super::protocol::Protocol;
use super::order::{Order, Refusal, Run, Verb};
use super::{Exposure, Keeper, Span, gather, scatter};
use crate::data::Region;
use crate::data::op::atomic::Change;
use crate::fabric::Peer;

/// Up to here a copy costs less than an operation that lends the memory.
pub(super) const COPIED_BYTES_MAX: usize = 8 << 10;

const MALFORMED: Violation = "an order for a window that makes no sense";

type Runs = SmallVec<[Span; 1]>;

/// An order whose payload is under way.
pub(in crate::engine) struct Arrival {
    order: Order,
    left: usize,
    /// `None` for a contiguous put, which is stored piece by piece. Its right to the memory is
    /// looked up for each, since the program may take the memory back meanwhile.
    gathered: Option<Vec<u8>>,
}

impl Exposure {
    fn admit(&self, origin: u32) -> Result<(), Refusal> {
        let holds_lock =
            || self.links.get(&(origin as usize)).is_some_and(|link| link.locks != [0, 0]);
        let is_admitted = !self.of.is_guarded || self.openings > 0 || holds_lock();
        is_admitted.then_some(()).ok_or(Refusal::NoEpoch)
    }

    fn row(&self, order: &Order) -> Result<(Span, &Keeper), Refusal> {
        self.admit(order.rank)?;
        self.find(order.offset, order.bytes).ok_or(Refusal::OutOfBounds)
    }

    fn runs(&self, order: &Order, list: &[u8]) -> Result<Runs, Refusal> {
        if !order.is_scattered {
            return Ok(Runs::from_buf([self.row(order)?.0]));
        }
        self.admit(order.rank)?;
        let find = |[offset, bytes]: Run| Some(self.find(offset as usize, bytes as usize)?.0);
        runs_in(list).map(find).collect::<Option<_>>().ok_or(Refusal::OutOfBounds)
    }
}

pub(super) fn is_lent_answer(op: &Operation) -> bool {
    op.completion.output.as_ref().is_some_and(|output| output.is::<Keeper>())
}

fn runs_in(list: &[u8]) -> impl Iterator<Item = Run> {
    list.chunks_exact(size_of::<Run>()).map(bytemuck::pod_read_unaligned)
}

/// Parts the list of runs from the data behind it.
fn split_payload<'a>(order: &Order, payload: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    if !order.is_scattered {
        return Some((&[], payload));
    }
    let (list, data) = payload.split_at_checked(order.offset.checked_mul(size_of::<Run>())?)?;
    let total = runs_in(list).try_fold(0_u64, |sum, [_, bytes]| sum.checked_add(bytes))?;
    (total == order.bytes as u64).then_some((list, data))
}

impl Protocol {
    /// The window that `order` names, if `peer` is the member that it claims to be.
    pub(super) fn ordered_window(&self, peer: Peer, order: &Order) -> Option<&Exposure> {
        let window = self.windows.by_id.get(&order.window)?;
        (window.of.roll.peers.get(order.rank as usize) == Some(&peer)).then_some(window)
    }

    /// Acts on a header that `rest` follows, and returns how much of that it took.
    #[inline(never)]
    pub(in crate::engine) fn begin_order(
        &mut self,
        peer: Peer,
        order: Order,
        rest: &[u8],
    ) -> Result<usize, Violation> {
        let left = order.payload_bytes as usize;
        if let Some(payload) = rest.get(..left) {
            return self.obey(peer, order, payload).map(|()| left);
        }
        let is_stored = order.verb == Verb::Put && !order.is_scattered && order.bytes == left;
        let gathered = (!is_stored).then(|| self.spare_buffer());
        self.channel(peer).inbound = Inbound::Order(Box::new(Arrival { order, left, gathered }));
        Ok(0)
    }

    /// Where the rest of the put that `peer` is sending belongs.
    fn rest_of_put(&self, peer: Peer, arrival: &Arrival) -> Result<Span, Option<Refusal>> {
        let Arrival { order, left, .. } = arrival;
        let (all, _) = self.ordered_window(peer, order).ok_or(None)?.row(order)?;
        Ok(all.cut(order.bytes - left, *left).expect("it is the end of the put"))
    }

    fn arrival(&self, peer: Peer) -> Option<&Arrival> {
        match &self.channels.get(peer.index())?.as_ref()?.inbound {
            Inbound::Order(arrival) => Some(arrival),
            _ => None,
        }
    }

    /// For a fabric to read the rest of a put into.
    pub(in crate::engine) fn lend_window(&mut self, peer: Peer) -> &mut [u8] {
        let put = self.arrival(peer).filter(|arrival| arrival.gathered.is_none());
        match put.map(|put| self.rest_of_put(peer, put)) {
            // SAFETY: the window keeps the memory while `self` is borrowed, and the fabric is rmpi's.
            Some(Ok(span)) if self.trusts_fabrics => unsafe { span.as_mut_slice() },
            _ => &mut [],
        }
    }

    /// Takes the next `count` bytes of a payload: `piece`, or else what was lent.
    #[inline(never)]
    pub(in crate::engine) fn continue_order(
        &mut self,
        peer: Peer,
        piece: Option<&[u8]>,
        count: usize,
    ) -> Result<usize, Violation> {
        let Inbound::Order(mut arrival) = std::mem::take(&mut self.channel(peer).inbound) else {
            unreachable!("a payload is under way")
        };
        let count = count.min(arrival.left);
        let (piece, is_last) = (piece.map(|piece| &piece[..count]), count == arrival.left);
        if let (Some(gathered), Some(piece)) = (&mut arrival.gathered, piece) {
            gathered.extend_from_slice(piece);
        } else if let Some(piece) = piece {
            match self.rest_of_put(peer, &arrival) {
                Ok(rest) => rest.cut(0, count).expect("no more is left").write(piece),
                // For each piece, since memory may be attached before the next.
                Err(Some(refusal)) => self.refuse(peer, &arrival.order, refusal, 0),
                Err(None) => return Err(MALFORMED),
            }
        }
        arrival.left -= count;
        if !is_last {
            self.channel(peer).inbound = Inbound::Order(arrival);
        } else if let Some(payload) = arrival.gathered {
            self.obey(peer, arrival.order, &payload)?;
            self.recycle(payload);
        }
        Ok(count)
    }

    fn obey(&mut self, peer: Peer, order: Order, payload: &[u8]) -> Result<(), Violation> {
        let is_answered = match order.verb {
            Verb::Get | Verb::Fetch => true,
            Verb::Put | Verb::Accumulate | Verb::Check => false,
            _ if payload.is_empty() => return self.obey_signal(peer, order),
            _ => return Err(MALFORMED),
        };
        let (list, data) = split_payload(&order, payload).ok_or(MALFORMED)?;
        let window = self.ordered_window(peer, &order).ok_or(MALFORMED)?;
        let change = match order.verb {
            Verb::Put => Some(Change::replace(1)),
            Verb::Get | Verb::Check => Some(Change::keep(1)),
            _ => Change::decode(order.detail, order.bytes, window.of.kernels),
        };
        let bytes_max = if order.verb == Verb::Check { usize::MAX } else { PAYLOAD_BYTES_MAX };
        if !(1..=bytes_max).contains(&order.bytes)
            || change.is_some_and(|change| change.operand_bytes(order.bytes) != data.len())
        {
            return Err(MALFORMED);
        }
        let runs = window.runs(&order, list);
        match runs.and_then(|runs| Ok((runs, change.ok_or(Refusal::UnknownOperator)?))) {
            Ok((runs, change)) => self.carry_out(peer, &order, (&runs, change), data),
            Err(why) => self.refuse(peer, &order, why, if is_answered { order.bytes } else { 0 }),
        }
        Ok(())
    }

    fn carry_out(&mut self, peer: Peer, order: &Order, work: (&[Span], Change), data: &[u8]) {
        let ((runs, change), bytes) = (work, order.bytes);
        let is_lent = bytes > COPIED_BYTES_MAX && !order.is_scattered && self.trusts_fabrics;
        let mut buffer = || {
            let mut buffer = self.spare_buffer();
            buffer.resize(bytes, 0);
            buffer
        };
        let (payload, settles) = match order.verb {
            Verb::Check => return,
            Verb::Put => return scatter(runs, data),
            Verb::Get if is_lent => self.lend_answer(peer, order),
            Verb::Get => {
                let mut values = buffer();
                gather(runs, &mut values);
                (Payload::Packed(values), None)
            }
            verb => {
                let (mut scratch, mut old) = (buffer(), (verb == Verb::Fetch).then(buffer));
                let control = self.window(order.window).of.backing.own_control();
                control.update(runs, change, data, &mut scratch, old.as_deref_mut());
                self.recycle(scratch);
                let Some(old) = old else { return };
                (Payload::Packed(old), None)
            }
        };
        let header = Frame::Data { receive: order.answer, offset: order.position, bytes }.encode();
        self.queue(peer, Outgoing { header, payload, settles });
    }

    /// Lets the answer to a get go straight from the window.
    fn lend_answer(&mut self, peer: Peer, order: &Order) -> (Payload, Option<super::OpId>) {
        let (span, keeper) = self.window(order.window).row(order).expect("it was just found");
        let keeper = keeper.clone();
        // SAFETY: the operation holds the keeper, and the fabric is rmpi's.
        let memory = Memory::Source(Region::of(unsafe { span.as_slice() }));
        let key = Key {
            context: crate::engine::ContextId::from_bits(order.window),
            source: order.rank,
            tag: 0,
        };
        let origin = Origin { site: Location::caller(), key };
        let (id, op) = self.operations.insert(Phase::Sending, origin, Some(peer), memory);
        op.completion.output = Some(Box::new(keeper));
        op.detached = true;
        (Payload::Of(id, 0..order.bytes), Some(id))
    }

    /// Tells the origin, whose operation is then owed `settled` less.
    pub(super) fn refuse(&mut self, peer: Peer, order: &Order, why: Refusal, settled: usize) {
        let (_, bare) = self.window(order.window).order_to(order.rank as usize, Verb::Refused);
        let refusal = Order { detail: why as u32, answer: order.answer, bytes: settled, ..bare };
        self.queue_order((peer, refusal));
    }
}
