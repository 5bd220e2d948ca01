//! Reductions that read the members' operands in place.
//!
//! Cost for `m` bytes. *Direct*: one step for each piece; whoever wants the result combines all
//! `n m` bytes. *Sliced*: one step more; each member combines one `n`th of every piece, so no
//! member touches more than `3m` bytes.

use std::ops::Range;

use super::pieces::{self, Copiers};
use super::segment::{PAYLOAD_BYTES_MAX, pair_slot_bytes};
use super::steps::Steps;
use crate::Result;
use crate::collective::algorithm::pattern::bracket::Bracket;
use crate::collective::scratch::Scratch;
use crate::data::op::Reducer;
use crate::data::{copy_bytes, copy_for_another_core};
use crate::sys::cpu::LINE_BYTES;

/// Operands are folded in parts of this length, so that the partial results stay in the nearest
/// cache.
const FOLDED_BYTES_MAX: usize = 8 << 10;

/// Whether a pair slot can hold an element.
#[inline]
pub(super) fn fits_segments(members: usize, reducer: &dyn Reducer) -> bool {
    reducer.element_bytes() <= LINE_BYTES
        || reducer.element_bytes() <= pair_slot_bytes(members).min(PAYLOAD_BYTES_MAX)
}

#[inline]
pub(super) fn allreduce(
    steps: &mut Steps<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    run(steps, None, input, output, reducer)
}

#[inline]
pub(super) fn reduce(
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
    if pieces::slices(members, bytes, root.is_some()) {
        return sliced(steps, wants_result, input, output, reducer);
    }
    let piece_bytes = match root {
        Some(_) => pieces::stream_piece_bytes(members, bytes),
        None => pieces::exchange_piece_bytes(members),
    };
    for piece in pieces::cut(bytes, piece_bytes, reducer.element_bytes()) {
        let own = &input.unwrap_or(output)[piece.clone()];
        match root {
            Some(root) if root == me => steps.post(&[])?,
            Some(_) => steps.post_one_way(own)?,
            None => steps.post(own)?,
        }
        if !wants_result {
            continue;
        }
        let (flags, bytes) = (steps.read_all(piece.len())?, piece.len());
        if members == 2 {
            let (theirs, out) = (flags.payload(1 - me, bytes), &mut output[piece.clone()]);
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
                    copy_bytes(kept, &output[piece.clone()]);
                    &*kept
                },
                |input| &input[piece.clone()],
            );
            let operand = |member| if member == me { own } else { flags.payload(member, bytes) };
            fold(members, &operand, &mut output[piece.clone()], reducer);
        });
    }
    Ok(())
}

/// In each step the pair slots carry the operands of a piece to those who combine its slices, and the
/// flags carry the results of the piece before.
fn sliced(
    steps: &mut Steps<'_>,
    wants_result: bool,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    steps.require_pair_slots()?;
    let (me, members, bytes) = (steps.me(), steps.members(), input.unwrap_or(output).len());
    let element_bytes = reducer.element_bytes();
    let elements = bytes / element_bytes;
    let elements_max = (pieces::slice_bytes_max(members) / element_bytes).max(1);
    let piece_count = elements.div_ceil(members * elements_max);
    let grain = (pieces::slice_alignment(piece_count) / element_bytes).max(1);
    let slice_elements = elements.div_ceil(members * piece_count).next_multiple_of(grain);
    let slice_bytes = slice_elements.min(elements_max) * element_bytes;
    let others = (0..members).filter(|&member| member != me);
    let slice = |piece: usize, member: usize| {
        let start = bytes.min((piece * members + member) * slice_bytes);
        start..bytes.min(start + slice_bytes)
    };

    let Copiers { fetch, deliver } = Copiers::new(members, bytes);
    for piece in 0..=piece_count {
        let own = piece.checked_sub(1).map_or(0..0, |before| slice(before, me));
        let (draft, flags) = steps.draft(own.len())?;
        if !own.is_empty() {
            // The result is made elsewhere first: the draft's lines are still with their last
            // readers.
            with_room(own.len(), |result| {
                let operand = |member| match member == me {
                    true => &input.unwrap_or(output)[own.clone()],
                    false => flags.pair_slot_from(member, own.len()),
                };
                fold(members, &operand, result, reducer);
                copy_for_another_core(draft, result);
                if wants_result {
                    deliver(&mut output[own.clone()], result);
                }
            });
        }
        let flags = if piece < piece_count {
            for (member, theirs) in others.clone().map(|member| (member, slice(piece, member))) {
                fetch(
                    steps.segments().pair_slot_for(member, theirs.len()),
                    &input.unwrap_or(output)[theirs],
                );
            }
            steps.swap()?
        } else {
            steps.post_draft();
            steps.read_all(0)?
        };
        for member in others.clone().filter(|_| wants_result && piece > 0) {
            let theirs = slice(piece - 1, member);
            deliver(&mut output[theirs.clone()], flags.payload(member, theirs.len()));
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
    let parts = pieces::cut(out.len(), FOLDED_BYTES_MAX, reducer.element_bytes());
    let part_bytes = parts.clone().next().map_or(0, |first| first.len());
    with_room(part_bytes * bracket.leaves.ilog2() as usize, |spare| {
        for part in parts {
            let fold = Fold { bracket, operand, part: part.clone(), reducer };
            fold.leaves(0..bracket.leaves, &mut out[part], spare);
        }
    });
}

/// Gives `work` so many bytes, from the stack if they are few.
#[inline(always)]
fn with_room(bytes: usize, work: impl FnOnce(&mut [u8])) {
    let (mut near, mut far) = ([0_u128; 8], None);
    let room = bytemuck::bytes_of_mut(&mut near).get_mut(..bytes);
    work(room.unwrap_or_else(|| far.insert(Scratch::new(bytes))));
}

struct Fold<'f, 'a> {
    bracket: Bracket,
    operand: &'f dyn Fn(usize) -> &'a [u8],
    /// The range of each operand that is combined.
    part: Range<usize>,
    reducer: &'f dyn Reducer,
}

impl Fold<'_, '_> {
    /// `leaves` hold two members or more. `spare` has room for a value at each level below.
    fn leaves(&self, leaves: Range<usize>, out: &mut [u8], spare: &mut [u8]) {
        let operand = |member| &(self.operand)(member)[self.part.clone()];
        let middle = leaves.start.midpoint(leaves.end);
        let [first, first_right, end] =
            [leaves.start, middle, leaves.end].map(|leaf| self.bracket.holder(leaf));
        if end - first == 2 {
            return self.reducer.combine(out, operand(first), operand(first + 1));
        }
        self.leaves(leaves.start..middle, out, spare);
        if end - first_right == 1 {
            return self.reducer.append(out, operand(first_right));
        }
        let (right, spare) = spare.split_at_mut(out.len());
        self.leaves(middle..leaves.end, right, spare);
        self.reducer.append(out, right);
    }
}
