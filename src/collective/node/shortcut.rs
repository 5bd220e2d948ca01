//! The commonest collectives on one node, straight from their entry point to the segments.
//!
//! The `async fn`s take the same steps, but their overhead is more than a cache line takes to move.
//! Each function gives `None`, having done nothing, if the call has to go that way.

use super::steps::{self, Steps};
use super::{combine, pieces, spread};
use crate::Result;
use crate::collective::blocks::even;
use crate::collective::levels::Shape;
use crate::data::copy_bytes;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

#[inline(always)]
fn on_segments(
    round: Round<'_>,
    bytes: usize,
    run: impl FnOnce(&mut Steps<'_>) -> Result<()>,
) -> Option<Result<()>> {
    if !matches!(Shape::of(round), Shape::OneNode) {
        return None;
    }
    steps::run_if_leased(round, bytes, run)
}

#[inline(always)]
pub(crate) fn barrier(round: Round<'_>) -> Option<Result<()>> {
    on_segments(round, 0, |steps| steps.barrier())
}

#[inline(always)]
pub(crate) fn broadcast(round: Round<'_>, root: usize, buffer: &mut [u8]) -> Option<Result<()>> {
    if !pieces::suits_broadcast(round.size(), buffer.len()) {
        return None;
    }
    on_segments(round.sized(buffer.len()), buffer.len(), |steps| {
        spread::broadcast(steps, root, buffer)
    })
}

#[inline(always)]
pub(crate) fn allreduce(
    round: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Option<Result<()>> {
    if !combine::fits_segments(round.size(), reducer) {
        return None;
    }
    on_segments(round.sized(output.len()), output.len(), |steps| {
        combine::allreduce(steps, input, output, reducer)
    })
}

#[inline(always)]
pub(crate) fn allgather(
    round: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Option<Result<()>> {
    let block_bytes = crate::collective::blocks::block_bytes(round.size(), input, output);
    on_segments(round.sized(block_bytes), block_bytes, |steps| {
        if let Some(input) = input {
            copy_bytes(&mut output[even(round.rank(), block_bytes)], input);
        }
        spread::allgather(steps, output, block_bytes)
    })
}

#[inline(always)]
pub(crate) fn alltoall(
    round: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Option<Result<()>> {
    let block_bytes = output.len() / round.size();
    on_segments(round.sized(output.len()), block_bytes, |steps| {
        spread::alltoall(steps, input, output, block_bytes)
    })
}
