//! Every member gets its block of all members' values, combined element by element. The bits are
//! those that an allreduce gives.

pub(super) mod pairwise;

use super::allreduce;
use super::blocks::Blocks;
use super::levels::Shape;
use super::scratch::Scratch;
use super::select::{self, ReduceScatter};
use crate::Result;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// Member `m`'s block is `input[starts(m)..starts(m + 1)]`, the same on all members.
pub(crate) async fn reduce_scatter(
    round: Round<'_>,
    input: &[u8],
    starts: &(dyn Fn(usize) -> usize + Sync),
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let (round, blocks) = (round.sized(input.len()), Blocks(starts));
    match select::reduce_scatter(round.size(), input.len()) {
        ReduceScatter::Allreduce => {
            let mut all = Scratch::new(input.len());
            allreduce(round, Some(input), &mut all, reducer).await?;
            output.copy_from_slice(&all[blocks.of(round.rank())]);
            Ok(())
        }
        ReduceScatter::Pairwise => {
            let nodes = if let Shape::Nested(map) = Shape::of_reduction(round, reducer) {
                Some(map)
            } else {
                None
            };
            Box::pin(pairwise::run(round, nodes, input, blocks, output, reducer)).await
        }
    }
}
