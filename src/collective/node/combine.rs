//! Reductions that read the members' operands in place.
//!
//! Cost for `m` bytes. *Direct*: one step for each piece; whoever wants the result combines all
//! `n m` bytes. *Sliced*: one step more; each member combines one `n`th of every piece, so no
//! member touches more than `3m` bytes. *In the tree*: one step; no member combines more than
//! `m log n` bytes.

use super::fold::{fold, prepend_windows, with_room};
use super::pieces::{self, Copiers};
use super::steps::Steps;
use crate::Result;
use crate::collective::algorithm::scan::Prefix;
use crate::collective::layout::Places;
use crate::data::op::Reducer;
use crate::data::{copy_bytes, copy_for_another_core};

/// The buffers of a reduction.
pub(super) struct Reduction<'a> {
    /// Without one, every member gets the result.
    pub(super) root: Option<usize>,
    pub(super) input: Option<&'a [u8]>,
    pub(super) output: &'a mut [u8],
    pub(super) reducer: &'a dyn Reducer,
}

pub(super) async fn direct(mut steps: Steps<'_>, reduction: Reduction<'_>) -> Result<()> {
    let Reduction { root, input, output, reducer } = reduction;
    let (me, members, bytes) = (steps.me(), steps.members(), input.unwrap_or(output).len());
    let piece_bytes = match root {
        Some(_) => pieces::stream_piece_bytes(members, bytes),
        None => pieces::exchange_piece_bytes(members),
    };
    for piece in pieces::cut(bytes, piece_bytes, reducer.element_bytes()) {
        let bytes = piece.len();
        steps.room(if root == Some(me) { 0 } else { bytes }).await?;
        let own = &input.unwrap_or(output)[piece.clone()];
        match root {
            Some(root) if root == me => steps.post_draft(),
            Some(_) => {
                steps.post_one_way(own);
                continue;
            }
            None => steps.post(own),
        }
        let flags = steps.all_flags(bytes).await.map(|()| steps.flags())?;
        let out = &mut output[piece.clone()];
        if members == 2 {
            let theirs = flags.payload(1 - me, bytes);
            match (input, me) {
                (Some(input), 0) => reducer.combine(out, &input[piece], theirs),
                (Some(input), _) => reducer.combine(out, theirs, &input[piece]),
                (None, 0) => reducer.append(out, theirs),
                (None, _) => reducer.prepend(theirs, out),
            }
            continue;
        }
        with_room(if input.is_none() { bytes } else { 0 }, |kept| {
            let own = match input {
                Some(input) => &input[piece],
                None => {
                    copy_bytes(kept, out);
                    kept
                }
            };
            let operand = |member| if member == me { own } else { flags.payload(member, bytes) };
            fold(members, &operand, out, reducer);
        });
    }
    Ok(())
}

/// The operands fit a small slot.
pub(super) async fn in_tree(mut steps: Steps<'_>, reduction: Reduction<'_>) -> Result<()> {
    let Reduction { root, input, output, reducer } = reduction;
    let bytes = input.unwrap_or(output).len();
    steps.room(bytes).await?;
    steps.post_operand(input.unwrap_or(output), reducer);
    if root.is_none_or(|root| root == steps.me()) {
        steps.all_flags(0).await?;
        let flags = steps.flags();
        match flags.combined(bytes) {
            Some(total) => copy_bytes(output, total),
            // The members' element types differ, and yet agree.
            None => fold(steps.members(), &|member| flags.payload(member, bytes), output, reducer),
        }
    }
    Ok(())
}

/// In each step the pair slots carry the operands of a piece to those who combine its slices, and the
/// flags carry the results of the piece before.
pub(super) async fn sliced(mut steps: Steps<'_>, reduction: Reduction<'_>) -> Result<()> {
    let Reduction { root, input, output, reducer } = reduction;
    steps.require_pair_slots().await?;
    let (me, members, bytes) = (steps.me(), steps.members(), input.unwrap_or(output).len());
    let (wants_result, element_bytes) =
        (root.is_none_or(|root| root == me), reducer.element_bytes());
    let elements = bytes / element_bytes;
    let elements_max = (pieces::slice_bytes_max(members) / element_bytes).max(1);
    let piece_count = elements.div_ceil(members * elements_max);
    let grain = (pieces::slice_alignment(piece_count) / element_bytes).max(1);
    let slice_elements = elements.div_ceil(members * piece_count).next_multiple_of(grain);
    let slice_bytes = slice_elements.min(elements_max) * element_bytes;
    let slice = |piece: usize, member: usize| {
        let start = bytes.min((piece * members + member) * slice_bytes);
        start..bytes.min(start + slice_bytes)
    };

    let Copiers { fetch, deliver } = Copiers::new(members, bytes);
    for piece in 0..=piece_count {
        let own = piece.checked_sub(1).map_or(0..0, |before| slice(before, me));
        steps.room(own.len()).await?;
        if !own.is_empty() {
            let (draft, flags) = steps.draft(own.len());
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
        if piece < piece_count {
            for (member, theirs) in steps.others().map(|member| (member, slice(piece, member))) {
                fetch(steps.pair_slot_for(member, theirs.len()), &input.unwrap_or(output)[theirs]);
            }
            steps.swap().await?;
        } else {
            steps.post_draft();
            if wants_result {
                steps.all_flags(0).await?;
            }
        }
        for member in steps.others().filter(|_| wants_result && piece > 0) {
            let theirs = slice(piece - 1, member);
            deliver(&mut output[theirs.clone()], steps.flags().payload(member, theirs.len()));
        }
    }
    Ok(())
}

/// A reduce-scatter in one step, in which each member posts all its blocks.
pub(super) async fn scatter_posted(
    mut steps: Steps<'_>,
    input: &[u8],
    places: Places<'_>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    steps.room(input.len()).await?;
    steps.post(input);
    steps.all_flags(input.len()).await?;
    let (me, flags) = (steps.me(), steps.flags());
    let whole = |member| if member == me { input } else { flags.payload(member, input.len()) };
    fold(steps.members(), &|member| &whole(member)[places.of(me)], output, reducer);
    Ok(())
}

/// A reduce-scatter through the pair slots, which takes an equal stretch of every block in a step.
pub(super) async fn scatter_swapped(
    mut steps: Steps<'_>,
    input: &[u8],
    places: Places<'_>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    steps.require_pair_slots().await?;
    let (me, members) = (steps.me(), steps.members());
    let longest = (0..members).map(|member| places.of(member).len()).max().unwrap_or(0);
    for piece in pieces::cut(longest, pieces::slice_bytes_max(members), reducer.element_bytes()) {
        let stretch = |member| {
            let block = &input[places.of(member)];
            &block[pieces::within(&piece, block.len())]
        };
        for member in steps.others() {
            copy_bytes(steps.pair_slot_for(member, stretch(member).len()), stretch(member));
        }
        steps.room(0).await?;
        steps.swap().await?;
        let (own, flags, part) = (stretch(me), steps.flags(), pieces::within(&piece, output.len()));
        let operand =
            |member| if member == me { own } else { flags.pair_slot_from(member, own.len()) };
        fold(members, &operand, &mut output[part], reducer);
    }
    Ok(())
}

/// One step, in which a member waits only for those before it.
pub(super) async fn scan(
    mut steps: Steps<'_>,
    prefix: Prefix,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let (me, bytes) = (steps.me(), output.len());
    let posted_bytes = if me + 1 < steps.members() { bytes } else { 0 };
    steps.room(posted_bytes).await?;
    steps.post_one_way(&input.unwrap_or(output)[..posted_bytes]);
    for member in 0..me {
        steps.flag_of(member, bytes).await?;
    }
    let flags = steps.flags();
    let (nearest, first_width) = match (prefix, me.checked_sub(1)) {
        (Prefix::Inclusive, _) => (input, 1),
        (Prefix::Exclusive, before) => (before.map(|before| flags.payload(before, bytes)), 2),
    };
    if let Some(nearest) = nearest {
        copy_bytes(output, nearest);
    }
    let operand = |member| flags.payload(member, bytes);
    prepend_windows(me, first_width..usize::MAX, &operand, output, reducer);
    Ok(())
}
