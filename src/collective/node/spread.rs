//! Collectives that only move data.
//!
//! Cost: one step for each piece, and two copies of every byte. A member reads `n` flags a step in
//! the all-to-all forms; in the rooted ones, only a gather's root does.

use std::ops::Range;

use super::pieces::{self, Copiers};
use super::segment::PAYLOAD_BYTES_MAX;
use super::steps::Steps;
use crate::Result;
use crate::data::{copy_bytes, copy_from_memory, copy_to_memory};
use crate::tuning::Tuning;

/// The part `piece` of `member`'s block.
#[inline]
fn of_block(member: usize, block_bytes: usize, piece: &Range<usize>) -> Range<usize> {
    member * block_bytes + piece.start..member * block_bytes + piece.end
}

#[inline]
pub(super) fn broadcast(steps: &mut Steps<'_>, root: usize, buffer: &mut [u8]) -> Result<()> {
    // Two members who take turns as the root write into the lines that they have last read.
    let takes_turns =
        std::mem::replace(&mut steps.state.last_root, root) != root && steps.members() == 2;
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
        if steps.me() == root && takes_turns {
            steps.post(&buffer[piece])?;
        } else if steps.me() == root {
            steps.post_as_root(&buffer[piece])?;
        } else {
            steps.post(&[])?;
            if takes_turns {
                steps.pause_for_answer(piece.len());
            }
            copy(&mut buffer[piece.clone()], steps.read(root, piece.len())?);
        }
    }
    Ok(())
}

/// `input` is `None` where the root's block is in `output` already.
#[inline]
pub(super) fn gather(
    steps: &mut Steps<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    for piece in
        pieces::cut(block_bytes, pieces::stream_piece_bytes(steps.members(), block_bytes), 1)
    {
        let own = input.map(|input| &input[piece.clone()]);
        if steps.me() != root {
            steps.post_one_way(own.expect("only the root gathers in place"))?;
            continue;
        }
        steps.post(&[])?;
        if let Some(own) = own {
            copy_bytes(&mut output[of_block(root, block_bytes, &piece)], own);
        }
        for member in (0..steps.members()).filter(|&member| member != root) {
            copy_bytes(
                &mut output[of_block(member, block_bytes, &piece)],
                steps.read(member, piece.len())?,
            );
        }
    }
    Ok(())
}

/// `output` is `None` where the root leaves its block in `input`.
#[inline]
pub(super) fn scatter(
    steps: &mut Steps<'_>,
    root: usize,
    input: &[u8],
    mut output: Option<&mut [u8]>,
    block_bytes: usize,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    let piece_bytes =
        pieces::stream_piece_bytes(members, block_bytes * (members - 1)) / (members - 1);
    for piece in pieces::cut(block_bytes, piece_bytes, 1) {
        let own = if me == root {
            post_for_others(steps, input, block_bytes, &piece)?;
            &input[of_block(me, block_bytes, &piece)]
        } else {
            steps.post(&[])?;
            own_part(steps.read(root, (members - 1) * piece.len())?, me, root, piece.len())
        };
        if let Some(output) = &mut output {
            copy_bytes(&mut output[piece], own);
        }
    }
    Ok(())
}

/// Each member's own block is in `buffer` already.
#[inline]
pub(super) fn allgather(
    steps: &mut Steps<'_>,
    buffer: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    let leaves_cache = pieces::outputs_leave_cache(members, buffer.len());
    let deliver = |to: &mut [u8], from: &[u8]| {
        if leaves_cache { copy_to_memory(to, from) } else { copy_bytes(to, from) }
    };
    for piece in pieces::cut(block_bytes, pieces::exchange_piece_bytes(members), 1) {
        steps.post(&buffer[of_block(me, block_bytes, &piece)])?;
        let flags = steps.read_all(piece.len())?;
        for member in (0..members).filter(|&member| member != me) {
            deliver(
                &mut buffer[of_block(member, block_bytes, &piece)],
                flags.payload(member, piece.len()),
            );
        }
    }
    Ok(())
}

#[inline]
pub(super) fn alltoall(
    steps: &mut Steps<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    if pieces::swaps(block_bytes) {
        return swap_blocks(steps, input, output, block_bytes);
    }
    for piece in pieces::cut(block_bytes, pieces::exchange_piece_bytes(members) / (members - 1), 1)
    {
        post_for_others(steps, input.unwrap_or(output), block_bytes, &piece)?;
        if let Some(input) = input {
            let own = of_block(me, block_bytes, &piece);
            copy_bytes(&mut output[own.clone()], &input[own]);
        }
        let flags = steps.read_all(piece.len())?;
        for member in (0..members).filter(|&member| member != me) {
            let parts = flags.payload(member, (members - 1) * piece.len());
            copy_bytes(
                &mut output[of_block(member, block_bytes, &piece)],
                own_part(parts, me, member, piece.len()),
            );
        }
    }
    Ok(())
}

/// An alltoall through the pair slots.
#[inline(never)]
fn swap_blocks(
    steps: &mut Steps<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    steps.require_pair_slots()?;
    let others = (0..members).filter(|&member| member != me);
    let Copiers { fetch, deliver } = Copiers::new(members, output.len());
    let mut last: Option<Range<usize>> = None;
    for piece in pieces::cut(block_bytes, pieces::pair_slot_piece_bytes(members), 1) {
        for member in others.clone() {
            // Each pair slot is filled straight after it is emptied, while it is in the nearest
            // cache.
            if let Some(last) = &last {
                let slot = steps.flags().pair_slot_from(member, last.len());
                deliver(&mut output[of_block(member, block_bytes, last)], slot);
            }
            let part = &input.unwrap_or(output)[of_block(member, block_bytes, &piece)];
            fetch(steps.segments().pair_slot_for(member, part.len()), part);
        }
        steps.draft(0)?;
        steps.swap()?;
        if let Some(input) = input {
            let own = of_block(me, block_bytes, &piece);
            deliver(&mut output[own.clone()], &input[own]);
        }
        last = Some(piece);
    }
    let last = last.expect("an empty block is one piece");
    for member in others {
        let slot = steps.flags().pair_slot_from(member, last.len());
        deliver(&mut output[of_block(member, block_bytes, &last)], slot);
    }
    Ok(())
}

/// Posts `piece` of every other member's block, one after another.
#[inline(always)]
fn post_for_others(
    steps: &mut Steps<'_>,
    blocks: &[u8],
    block_bytes: usize,
    piece: &Range<usize>,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    let fill = steps.filler();
    let draft = steps.draft((members - 1) * piece.len())?.0;
    for (part, member) in (0..members).filter(|&member| member != me).enumerate() {
        fill(
            &mut draft[part * piece.len()..][..piece.len()],
            &blocks[of_block(member, block_bytes, piece)],
        );
    }
    steps.post_draft();
    Ok(())
}

/// This member's part of what `writer` gave to [`post_for_others`].
#[inline]
fn own_part(parts: &[u8], me: usize, writer: usize, part_bytes: usize) -> &[u8] {
    &parts[(me - usize::from(me > writer)) * part_bytes..][..part_bytes]
}
