//! Reductions that read the members' operands in place.
//!
//! Cost for `m` bytes. *Direct*: one step for each piece; whoever wants the result combines all
//! `n m` bytes. *Sliced*: one step more; each member combines one `n`th of every piece, so no
//! member touches more than `3m` bytes.

use std::ops::Range;

use super::{Steps, pieces};
use crate::Result;
use crate::collective::pattern::bracket::Bracket;
use crate::collective::scratch::Scratch;
use crate::collective::select;
use crate::data::copy_bytes;
use crate::data::op::Reducer;
use crate::fabric::shm::board::PAYLOAD_BYTES_MAX;

/// Whether a note can hold an element for each member.
#[inline(always)]
pub(in crate::collective) fn fits_board(members: usize, reducer: &dyn Reducer) -> bool {
    members.saturating_mul(reducer.element_bytes()) <= PAYLOAD_BYTES_MAX
}

#[inline]
pub(in crate::collective) fn allreduce(
    steps: &mut Steps<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    run(steps, None, input, output, reducer)
}

#[inline]
pub(in crate::collective) fn reduce(
    steps: &mut Steps<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    run(steps, Some(root), input, output, reducer)
}

/// Without a `root`, every member gets the result.
#[inline(always)]
fn run(
    steps: &mut Steps<'_>,
    root: Option<usize>,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let (me, members, bytes) = (steps.me(), steps.members(), input.unwrap_or(output).len());
    let wants_result = root.is_none_or(|root| root == me);
    if select::board_slices(members, bytes, root.is_some()) {
        return sliced(steps, wants_result, input, output, reducer);
    }
    let piece_bytes = match root {
        Some(_) => select::board_stream_piece_bytes(members, bytes),
        None => select::board_exchange_piece_bytes(members),
    };
    for piece in pieces(bytes, piece_bytes, reducer.element_bytes()) {
        let own = &input.unwrap_or(output)[piece.clone()];
        match root {
            Some(root) if root == me => steps.post(&[])?,
            Some(_) => steps.post_one_way(own)?,
            None => steps.post(own)?,
        }
        if !wants_result {
            continue;
        }
        let (notes, bytes) = (steps.read_all()?, piece.len());
        if members == 2 {
            let (theirs, out) = (notes.payload(1 - me, bytes), &mut output[piece.clone()]);
            match (input, me) {
                (Some(input), 0) => reducer.combine(out, &input[piece], theirs),
                (Some(input), _) => reducer.combine(out, theirs, &input[piece]),
                (None, 0) => reducer.append(out, theirs),
                (None, _) => reducer.prepend(theirs, out),
            }
            continue;
        }
        with_room(if input.is_none() { bytes } else { 0 }, |kept| {
            let own = input.map_or_else(
                || {
                    kept.copy_from_slice(&output[piece.clone()]);
                    &*kept
                },
                |input| &input[piece.clone()],
            );
            let operand = |member| if member == me { own } else { notes.payload(member, bytes) };
            fold(members, &operand, &mut output[piece.clone()], reducer);
        });
    }
    Ok(())
}

/// A note has a slot for each member. A member's own slot holds its result for the piece before,
/// and the others hold its operands for this piece, so one step serves both.
fn sliced(
    steps: &mut Steps<'_>,
    wants_result: bool,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let (me, members, bytes) = (steps.me(), steps.members(), input.unwrap_or(output).len());
    let element_bytes = reducer.element_bytes();
    let slice_bytes_max = select::board_exchange_piece_bytes(members) / members;
    let elements =
        (slice_bytes_max / element_bytes).clamp(1, (bytes / element_bytes).div_ceil(members));
    let slice_bytes = elements * element_bytes;
    let (note_bytes, others) = (members * slice_bytes, (0..members).filter(|&member| member != me));
    let slice = |piece: usize, member: usize| {
        let start = bytes.min(piece * note_bytes + member * slice_bytes);
        start..bytes.min(start + slice_bytes)
    };
    let slot = |member: usize, slice: &Range<usize>| {
        member * slice_bytes..member * slice_bytes + slice.len()
    };

    let fill = steps.filler();
    for piece in 0..=bytes.div_ceil(note_bytes) {
        let (draft, notes) = steps.draft(note_bytes)?;
        if let Some(own) = piece.checked_sub(1).map(|before| slice(before, me)) {
            let operand = |member| match member == me {
                true => &input.unwrap_or(output)[own.clone()],
                false => &notes.payload(member, note_bytes)[slot(me, &own)],
            };
            fold(members, &operand, &mut draft[slot(me, &own)], reducer);
            if wants_result {
                output[own.clone()].copy_from_slice(&draft[slot(me, &own)]);
            }
        }
        for (member, theirs) in others.clone().map(|member| (member, slice(piece, member))) {
            fill(&mut draft[slot(member, &theirs)], &input.unwrap_or(output)[theirs]);
        }
        steps.post_draft();

        let notes = steps.read_all()?;
        for member in others.clone().filter(|_| wants_result && piece > 0) {
            let theirs = slice(piece - 1, member);
            copy_bytes(
                &mut output[theirs.clone()],
                &notes.payload(member, note_bytes)[slot(member, &theirs)],
            );
        }
    }
    Ok(())
}

/// Combines two or more members' operands into `out`, in the one bracketing.
fn fold<'a>(
    members: usize,
    operand: &dyn Fn(usize) -> &'a [u8],
    out: &mut [u8],
    reducer: &dyn Reducer,
) {
    let bracket = Bracket::new(members, 0);
    let spare_bytes = out.len() * bracket.seats.ilog2() as usize;
    with_room(spare_bytes, |spare| {
        Fold { bracket, operand, reducer }.seats(0..bracket.seats, out, spare)
    });
}

/// Lends `bytes`, from the stack if they are few.
#[inline(always)]
fn with_room(bytes: usize, work: impl FnOnce(&mut [u8])) {
    let (mut near, mut far) = ([0_u128; 8], None);
    let room = bytemuck::bytes_of_mut(&mut near).get_mut(..bytes);
    work(room.unwrap_or_else(|| far.insert(Scratch::new(bytes))));
}

struct Fold<'f, 'a> {
    bracket: Bracket,
    operand: &'f dyn Fn(usize) -> &'a [u8],
    reducer: &'f dyn Reducer,
}

impl Fold<'_, '_> {
    /// `seats` hold two members or more. `spare` has room for a value at each level below.
    fn seats(&self, seats: Range<usize>, out: &mut [u8], spare: &mut [u8]) {
        let middle = seats.start.midpoint(seats.end);
        let [first, first_right, end] =
            [seats.start, middle, seats.end].map(|seat| self.bracket.holder(seat));
        if end - first == 2 {
            return self.reducer.combine(out, (self.operand)(first), (self.operand)(first + 1));
        }
        self.seats(seats.start..middle, out, spare);
        if end - first_right == 1 {
            return self.reducer.append(out, (self.operand)(first_right));
        }
        let (right, spare) = spare.split_at_mut(out.len());
        self.seats(middle..seats.end, right, spare);
        self.reducer.append(out, right);
    }
}
