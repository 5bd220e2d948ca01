//! Collectives that only move data.
//!
//! Cost: one step for each piece, and two copies of every byte. A member reads `n` flags a step in
//! the all-to-all forms; in the rooted ones, only a gather's root does.

use std::ops::Range;

use super::pieces::{self, Copiers};
use super::segment::PAYLOAD_BYTES_MAX;
use super::steps::Steps;
use crate::Result;
use crate::collective::layout::BlocksMut;
use crate::data::{copy_bytes, copy_for_another_core, copy_from_memory, copy_to_memory};
use crate::tuning::Tuning;

/// The part `piece` of `member`'s block.
#[inline]
fn of_block(member: usize, block_bytes: usize, piece: &Range<usize>) -> Range<usize> {
    member * block_bytes + piece.start..member * block_bytes + piece.end
}

pub(super) async fn barrier(mut steps: Steps<'_>) -> Result<()> {
    steps.room(0).await?;
    steps.post_draft();
    steps.all_flags(0).await
}

pub(super) async fn broadcast(mut steps: Steps<'_>, root: usize, buffer: &mut [u8]) -> Result<()> {
    // Two members who take turns as the root write into the lines that they have last read.
    let takes_turns = steps.replace_root(root) != root && steps.members() == 2;
    // The root may have stored its pieces past the cache. If there are more than two, another reader
    // has usually fetched them already.
    let is_in_memory = !takes_turns
        && buffer.len() <= 2 * PAYLOAD_BYTES_MAX
        && buffer.len() >= Tuning::get().uncached_handover_bytes_min;
    // No inputs share the cache with these outputs, so twice as much of them fits.
    let leaves_cache = pieces::outputs_leave_cache(steps.members(), buffer.len() / 2);
    let copy = |to: &mut [u8], from: &[u8]| match (leaves_cache, is_in_memory) {
        (true, _) => copy_to_memory(to, from),
        (false, true) => copy_from_memory(to, from),
        (false, false) => copy_bytes(to, from),
    };
    for piece in pieces::cut(buffer.len(), PAYLOAD_BYTES_MAX, 1) {
        let piece = &mut buffer[piece];
        if steps.me() != root {
            steps.room(0).await?;
            steps.post_draft();
            if takes_turns {
                steps.pause_for_answer(piece.len());
            }
            steps.flag_of(root, piece.len()).await?;
            copy(piece, steps.flags().payload(root, piece.len()));
            continue;
        }
        if steps.segments().suits_common(piece.len()) {
            steps.common_room().await?;
            // A second root takes its own buffer, and the summaries tell of the mismatch.
            if let Some(draft) = steps.segments_mut().claim_common(piece.len()) {
                copy_for_another_core(draft, piece);
                steps.post_draft();
                continue;
            }
        }
        steps.room(piece.len()).await?;
        if takes_turns { steps.post(piece) } else { steps.post_one_way(piece) }
    }
    Ok(())
}

/// `input` is `None` where the root's block is in `output` already.
pub(super) async fn gather(
    mut steps: Steps<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let piece_bytes = pieces::stream_piece_bytes(steps.members(), block_bytes);
    for piece in pieces::cut(block_bytes, piece_bytes, 1) {
        let own = input.map(|input| &input[piece.clone()]);
        if steps.me() != root {
            steps.room(piece.len()).await?;
            steps.post_one_way(own.expect("only the root gathers in place"));
            continue;
        }
        steps.room(0).await?;
        steps.post_draft();
        if let Some(own) = own {
            copy_bytes(&mut output[of_block(root, block_bytes, &piece)], own);
        }
        steps.all_flags(piece.len()).await?;
        for member in steps.others() {
            let theirs = steps.flags().payload(member, piece.len());
            copy_bytes(&mut output[of_block(member, block_bytes, &piece)], theirs);
        }
    }
    Ok(())
}

/// `output` is `None` where the root leaves its block in `input`.
pub(super) async fn scatter(
    mut steps: Steps<'_>,
    root: usize,
    input: &[u8],
    mut output: Option<&mut [u8]>,
    block_bytes: usize,
) -> Result<()> {
    let (me, others) = (steps.me(), steps.members() - 1);
    let piece_bytes = pieces::stream_piece_bytes(others + 1, block_bytes * others) / others;
    for piece in pieces::cut(block_bytes, piece_bytes, 1) {
        let posted_bytes = others * piece.len();
        let own = if me == root {
            steps.room(posted_bytes).await?;
            post_for_others(&mut steps, input, block_bytes, &piece);
            &input[of_block(me, block_bytes, &piece)]
        } else {
            steps.room(0).await?;
            steps.post_draft();
            steps.flag_of(root, posted_bytes).await?;
            own_part(steps.flags().payload(root, posted_bytes), me, root, piece.len())
        };
        if let Some(output) = &mut output {
            copy_bytes(&mut output[piece], own);
        }
    }
    Ok(())
}

/// The lengths of an allgather's blocks.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) longest: usize,
    pub(super) total: usize,
}

/// Blocks have any lengths, and each flag states its member's.
pub(super) async fn allgather(
    mut steps: Steps<'_>,
    input: Option<&[u8]>,
    mut output: BlocksMut<'_>,
    Extent { longest, total }: Extent,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    let leaves_cache = pieces::outputs_leave_cache(members, total);
    let deliver = |to: &mut [u8], from: &[u8]| {
        if leaves_cache { copy_to_memory(to, from) } else { copy_bytes(to, from) }
    };
    let own_bytes = output.block(me).len();
    steps.state_length(own_bytes);
    for piece in pieces::cut(longest, pieces::exchange_piece_bytes(members), 1) {
        let own = pieces::within(&piece, own_bytes);
        steps.room(own.len()).await?;
        steps.post(&input.unwrap_or_else(|| output.block(me))[own.clone()]);
        if let Some(input) = input {
            deliver(&mut output.block(me)[own.clone()], &input[own]);
        }
        let next_bytes = output.block(usize::from(me == 0)).len();
        steps.all_posts(next_bytes).await?;
        for member in steps.others() {
            let block = output.block(member);
            steps.check(member, block.len())?;
            let part = pieces::within(&piece, block.len());
            deliver(&mut block[part.clone()], steps.flags().payload(member, part.len()));
        }
    }
    Ok(())
}

/// An alltoall in which each member posts all its blocks.
pub(super) async fn alltoall_posted(
    mut steps: Steps<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let (me, others) = (steps.me(), steps.members() - 1);
    for piece in pieces::cut(block_bytes, pieces::exchange_piece_bytes(others + 1) / others, 1) {
        steps.room(others * piece.len()).await?;
        post_for_others(&mut steps, input.unwrap_or(output), block_bytes, &piece);
        if let Some(input) = input {
            let own = of_block(me, block_bytes, &piece);
            copy_bytes(&mut output[own.clone()], &input[own]);
        }
        steps.all_flags(piece.len()).await?;
        for member in steps.others() {
            let parts = steps.flags().payload(member, others * piece.len());
            copy_bytes(
                &mut output[of_block(member, block_bytes, &piece)],
                own_part(parts, me, member, piece.len()),
            );
        }
    }
    Ok(())
}

/// An alltoall through the pair slots.
pub(super) async fn alltoall_swapped(
    mut steps: Steps<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    steps.require_pair_slots().await?;
    let Copiers { fetch, deliver } = Copiers::new(members, output.len());
    let mut last: Option<Range<usize>> = None;
    for piece in pieces::cut(block_bytes, pieces::pair_slot_piece_bytes(members), 1) {
        for member in steps.others() {
            // Each pair slot is filled straight after it is emptied, while it is in the nearest
            // cache.
            if let Some(last) = &last {
                let slot = steps.flags().pair_slot_from(member, last.len());
                deliver(&mut output[of_block(member, block_bytes, last)], slot);
            }
            let part = &input.unwrap_or(output)[of_block(member, block_bytes, &piece)];
            fetch(steps.pair_slot_for(member, part.len()), part);
        }
        steps.room(0).await?;
        steps.swap().await?;
        if let Some(input) = input {
            let own = of_block(me, block_bytes, &piece);
            deliver(&mut output[own.clone()], &input[own]);
        }
        last = Some(piece);
    }
    let last = last.expect("an empty block is one piece");
    for member in steps.others() {
        let slot = steps.flags().pair_slot_from(member, last.len());
        deliver(&mut output[of_block(member, block_bytes, &last)], slot);
    }
    Ok(())
}

/// Posts `piece` of every other member's block, one after another.
#[inline(always)]
fn post_for_others(steps: &mut Steps<'_>, blocks: &[u8], block_bytes: usize, piece: &Range<usize>) {
    let (fill, others, count) = (steps.filler(), steps.others(), steps.members() - 1);
    let draft = steps.draft(count * piece.len()).0;
    for (part, member) in others.enumerate() {
        fill(
            &mut draft[part * piece.len()..][..piece.len()],
            &blocks[of_block(member, block_bytes, piece)],
        );
    }
    steps.post_draft();
}

/// This member's part of what `writer` gave to [`post_for_others`].
#[inline]
fn own_part(parts: &[u8], me: usize, writer: usize, part_bytes: usize) -> &[u8] {
    &parts[(me - usize::from(me > writer)) * part_bytes..][..part_bytes]
}
