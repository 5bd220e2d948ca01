//! Collectives that only move data.
//!
//! Cost: one step for each piece, and two copies of every byte. A member reads `n` notes a step in
//! the all-to-all forms; in the rooted ones, only a gather's root does.

use std::ops::Range;

use super::{Steps, pieces};
use crate::Result;
use crate::collective::select;
use crate::data::copy_bytes;

/// The part `piece` of `member`'s block.
#[inline(always)]
fn of_block(member: usize, block_bytes: usize, piece: &Range<usize>) -> Range<usize> {
    member * block_bytes + piece.start..member * block_bytes + piece.end
}

pub(in crate::collective) fn broadcast(
    mut steps: Steps<'_>,
    root: usize,
    buffer: &mut [u8],
) -> Result<()> {
    for piece in
        pieces(buffer.len(), select::board_stream_piece_bytes(steps.members(), buffer.len()), 1)
    {
        if steps.me() == root {
            steps.post(&buffer[piece])?;
        } else {
            steps.post(&[])?;
            copy_bytes(&mut buffer[piece.clone()], steps.read(root, piece.len())?);
        }
    }
    Ok(())
}

/// `input` is `None` where the root's block is in `output` already.
pub(in crate::collective) fn gather(
    mut steps: Steps<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    for piece in
        pieces(block_bytes, select::board_stream_piece_bytes(steps.members(), block_bytes), 1)
    {
        let own = input.map(|input| &input[piece.clone()]);
        if steps.me() != root {
            steps.post(own.expect("only the root gathers in place"))?;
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
pub(in crate::collective) fn scatter(
    mut steps: Steps<'_>,
    root: usize,
    input: &[u8],
    mut output: Option<&mut [u8]>,
    block_bytes: usize,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    let piece_bytes =
        select::board_stream_piece_bytes(members, block_bytes * (members - 1)) / (members - 1);
    for piece in pieces(block_bytes, piece_bytes, 1) {
        let own = if me == root {
            post_for_others(&mut steps, input, block_bytes, &piece)?;
            &input[of_block(me, block_bytes, &piece)]
        } else {
            steps.post(&[])?;
            read_own_part(&mut steps, root, piece.len())?
        };
        if let Some(output) = &mut output {
            copy_bytes(&mut output[piece], own);
        }
    }
    Ok(())
}

/// Each member's own block is in `buffer` already.
pub(in crate::collective) fn allgather(
    mut steps: Steps<'_>,
    buffer: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    for piece in pieces(block_bytes, select::board_exchange_piece_bytes(members), 1) {
        steps.post(&buffer[of_block(me, block_bytes, &piece)])?;
        let notes = steps.read_all()?;
        for member in (0..members).filter(|&member| member != me) {
            copy_bytes(
                &mut buffer[of_block(member, block_bytes, &piece)],
                notes.payload(member, piece.len()),
            );
        }
    }
    Ok(())
}

pub(in crate::collective) fn alltoall(
    mut steps: Steps<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let (me, members) = (steps.me(), steps.members());
    for piece in pieces(block_bytes, select::board_exchange_piece_bytes(members) / (members - 1), 1)
    {
        post_for_others(&mut steps, input.unwrap_or(output), block_bytes, &piece)?;
        if let Some(input) = input {
            let own = of_block(me, block_bytes, &piece);
            copy_bytes(&mut output[own.clone()], &input[own]);
        }
        steps.read_all()?;
        for member in (0..members).filter(|&member| member != me) {
            copy_bytes(
                &mut output[of_block(member, block_bytes, &piece)],
                read_own_part(&mut steps, member, piece.len())?,
            );
        }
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
    let draft = steps.draft((members - 1) * piece.len())?.0;
    for (part, member) in (0..members).filter(|&member| member != me).enumerate() {
        copy_bytes(
            &mut draft[part * piece.len()..][..piece.len()],
            &blocks[of_block(member, block_bytes, piece)],
        );
    }
    steps.post_draft();
    Ok(())
}

/// This member's part of what `writer` gave to [`post_for_others`].
#[inline(always)]
fn read_own_part<'s>(
    steps: &'s mut Steps<'_>,
    writer: usize,
    part_bytes: usize,
) -> Result<&'s [u8]> {
    let (part, parts) = (steps.me() - usize::from(steps.me() > writer), steps.members() - 1);
    Ok(&steps.read(writer, parts * part_bytes)?[part * part_bytes..][..part_bytes])
}
