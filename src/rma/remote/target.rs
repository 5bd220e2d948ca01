//! The target's side: RMA operations are carried out as they arrive, by whichever thread drives the
//! engine. They may be anything.
//!
//! Others may write the window meanwhile, so no transport gets a slice of it: data is copied in and
//! out through a [`Span`].

use std::panic::Location;

use smallvec::SmallVec;

use super::op::{COPIED_BYTES_MAX, Opcode, Refusal, RmaOp, Run};
use super::registry::{Exposure, Keeper, Service, Windows};
use crate::data::op::atomic::{Change, Effect};
use crate::engine::{
    ActiveHeader, ContextId, Frame, Handler, Key, Memory, OpId, Origin, Outgoing,
    PAYLOAD_BYTES_MAX, Payload, Phase, Transfers, Violation,
};
use crate::fabric::Peer;
use crate::rma::span::{Span, gather, scatter};

const MALFORMED: Violation = "an RMA operation that makes no sense";

type Runs = SmallVec<[Span; 1]>;

impl Handler for Windows {
    fn receive(
        &mut self,
        transfers: &mut Transfers,
        from: Peer,
        header: &ActiveHeader,
        at: usize,
        piece: &[u8],
    ) -> Result<(), Violation> {
        let rma = RmaOp::decode(header).ok_or("an RMA operation of an unknown kind")?;
        let (mut service, length) = (Service::new(self, transfers), rma.payload_bytes as usize);
        if piece.len() == length && (rma.opcode != Opcode::Accumulate || length <= COPIED_BYTES_MAX)
        {
            return service.handle(from, rma, piece);
        }
        if rma.opcode == Opcode::Put && !rma.is_scattered && rma.bytes == length {
            return service.store(from, &rma, at, piece);
        }
        if rma.opcode == Opcode::Accumulate && !rma.is_scattered && rma.bytes == length {
            let kernels = service.window_of(from, &rma).ok_or(MALFORMED)?.of.kernels;
            let change = Change::decode(rma.detail, length, kernels);
            if let Some(change @ Change { effect: Effect::Combine(_), .. }) = change {
                service.accumulate(from, &rma, change, at, piece);
                return Ok(());
            }
        }
        let partial = service.windows.partial_payloads.remove(&from);
        let mut payload = partial.unwrap_or_else(|| service.channels.spare_buffer());
        payload.extend_from_slice(piece);
        if payload.len() < length {
            service.windows.partial_payloads.insert(from, payload);
        } else {
            service.handle(from, rma, &payload)?;
            service.channels.recycle(payload);
        }
        Ok(())
    }

    fn lose(&mut self, transfers: &mut Transfers, peer: Peer) {
        self.partial_payloads.remove(&peer);
        Service::new(self, transfers).release_locks_of(peer);
    }
}

impl Exposure {
    fn admit(&self, origin: u32) -> Result<(), Refusal> {
        self.admits(origin as usize).then_some(()).ok_or(Refusal::NoEpoch)
    }

    fn row(&self, rma: &RmaOp) -> Result<(Span, &Keeper), Refusal> {
        self.admit(rma.rank)?;
        self.find(rma.offset, rma.bytes).ok_or(Refusal::OutOfBounds)
    }

    fn runs(&self, rma: &RmaOp, list: &[u8]) -> Result<Runs, Refusal> {
        if !rma.is_scattered {
            return Ok(Runs::from_buf([self.row(rma)?.0]));
        }
        self.admit(rma.rank)?;
        let find = |[offset, bytes]: Run| Some(self.find(offset as usize, bytes as usize)?.0);
        runs_in(list).map(find).collect::<Option<_>>().ok_or(Refusal::OutOfBounds)
    }
}

fn runs_in(list: &[u8]) -> impl Iterator<Item = Run> {
    list.chunks_exact(size_of::<Run>()).map(bytemuck::pod_read_unaligned)
}

/// Separates the list of runs from the data behind it.
fn split_payload<'a>(rma: &RmaOp, payload: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    if !rma.is_scattered {
        return Some((&[], payload));
    }
    let (list, data) = payload.split_at_checked(rma.offset.checked_mul(size_of::<Run>())?)?;
    let total = runs_in(list).try_fold(0_u64, |sum, [_, bytes]| sum.checked_add(bytes))?;
    (total == rma.bytes as u64).then_some((list, data))
}

impl Service<'_> {
    /// Writes a piece of a contiguous put. Its right to the memory is looked up for each piece, since
    /// the program may attach or take back memory in between.
    fn store(&mut self, peer: Peer, rma: &RmaOp, at: usize, piece: &[u8]) -> Result<(), Violation> {
        match self.window_of(peer, rma).ok_or(MALFORMED)?.row(rma) {
            Ok((all, _)) => all.cut(at, piece.len()).expect("it is part of the put").write(piece),
            Err(refusal) => self.refuse(peer, rma, refusal, 0),
        }
        Ok(())
    }

    /// The same for arithmetic, in a window that was just found. The start of an element waits for
    /// the next piece.
    fn accumulate(&mut self, peer: Peer, rma: &RmaOp, change: Change, at: usize, piece: &[u8]) {
        let mut split = self.windows.partial_payloads.remove(&peer).unwrap_or_default();
        let mut at = at - split.len();
        let missing = split.len().next_multiple_of(change.element_bytes) - split.len();
        let (end, piece) = piece.split_at(missing.min(piece.len()));
        split.extend_from_slice(end);
        if end.len() == missing {
            let (whole, start) = piece.split_at(piece.len() - piece.len() % change.element_bytes);
            let batch_bytes = COPIED_BYTES_MAX.next_multiple_of(change.element_bytes);
            for operands in split.chunks(batch_bytes).chain(whole.chunks(batch_bytes)) {
                match self.window(rma.window).row(rma) {
                    Ok((all, _)) => {
                        let run = all.cut(at, operands.len()).expect("it is part of the update");
                        self.update(rma, (&[run], change), operands, None);
                    }
                    Err(refusal) => self.refuse(peer, rma, refusal, 0),
                }
                at += operands.len();
            }
            split = start.to_vec();
        }
        if !split.is_empty() {
            self.windows.partial_payloads.insert(peer, split);
        }
    }

    fn update(
        &mut self,
        rma: &RmaOp,
        (runs, change): (&[Span], Change),
        operands: &[u8],
        old: Option<&mut [u8]>,
    ) {
        let window = &self.windows.by_id[&rma.window].of;
        let updater = window.backing.own_updater();
        if old.is_some() || !updater.try_combine(runs, change, operands, window.is_guarded) {
            let mut scratch = self.channels.spare_buffer();
            scratch.resize(runs.iter().map(|run| run.bytes()).sum(), 0);
            updater.update(runs, change, operands, &mut scratch, old);
            self.channels.recycle(scratch);
        }
    }

    fn handle(&mut self, peer: Peer, rma: RmaOp, payload: &[u8]) -> Result<(), Violation> {
        let is_answered = match rma.opcode {
            Opcode::Get | Opcode::Fetch => true,
            Opcode::Put | Opcode::Accumulate | Opcode::Check => false,
            _ if payload.is_empty() => return self.handle_signal(peer, rma),
            _ => return Err(MALFORMED),
        };
        let (list, data) = split_payload(&rma, payload).ok_or(MALFORMED)?;
        let window = self.window_of(peer, &rma).ok_or(MALFORMED)?;
        let change = match rma.opcode {
            Opcode::Put => Some(Change::replace(1)),
            Opcode::Get | Opcode::Check => Some(Change::keep(1)),
            _ => Change::decode(rma.detail, rma.bytes, window.of.kernels),
        };
        let bytes_max = if rma.opcode == Opcode::Check { usize::MAX } else { PAYLOAD_BYTES_MAX };
        if !(1..=bytes_max).contains(&rma.bytes)
            || change.is_some_and(|change| change.operand_bytes(rma.bytes) != data.len())
        {
            return Err(MALFORMED);
        }
        let runs = window.runs(&rma, list);
        match runs.and_then(|runs| Ok((runs, change.ok_or(Refusal::UnknownOperator)?))) {
            Ok((runs, change)) => self.carry_out(peer, &rma, (&runs, change), data),
            Err(why) => self.refuse(peer, &rma, why, if is_answered { rma.bytes } else { 0 }),
        }
        Ok(())
    }

    fn carry_out(&mut self, peer: Peer, rma: &RmaOp, work: (&[Span], Change), data: &[u8]) {
        let ((runs, _), bytes) = (work, rma.bytes);
        let is_long = bytes > COPIED_BYTES_MAX && !rma.is_scattered;
        let mut buffer = || {
            let mut buffer = self.channels.spare_buffer();
            buffer.resize(bytes, 0);
            buffer
        };
        let (payload, settles) = match rma.opcode {
            Opcode::Check => return,
            Opcode::Put => return scatter(runs, data),
            Opcode::Get if is_long => self.stream_answer(peer, rma),
            Opcode::Get => {
                let mut values = buffer();
                gather(runs, &mut values);
                (Payload::Packed(values), None)
            }
            opcode => {
                let mut old = (opcode == Opcode::Fetch).then(buffer);
                self.update(rma, work, data, old.as_deref_mut());
                let Some(old) = old else { return };
                (Payload::Packed(old), None)
            }
        };
        let frame = Frame::Data { receive: rma.answer, offset: rma.position, bytes };
        self.channels.queue(peer, Outgoing::new(frame, payload, settles));
    }

    /// Lets the answer to a get be read from the window piece by piece, as it goes out.
    fn stream_answer(&mut self, peer: Peer, rma: &RmaOp) -> (Payload, Option<OpId>) {
        let (span, keeper) = self.window(rma.window).row(rma).expect("it was just found");
        let keeper = Box::new(keeper.clone());
        let pack = move |offset, into: &mut [u8]| {
            span.cut(offset, into.len()).expect("it is part of the get").read(into);
        };
        let key = Key { context: ContextId::from_bits(rma.window), source: rma.rank, tag: 0 };
        let (origin, memory) =
            (Origin { site: Location::caller(), key }, Memory::Shared(Box::new(pack)));
        let (id, op) = self.operations.insert(Phase::Sending, origin, Some(peer), memory);
        op.expect(rma.bytes, 1);
        op.set_output(keeper);
        self.operations.detach(id);
        (Payload::Of(id, 0..rma.bytes), Some(id))
    }
}
