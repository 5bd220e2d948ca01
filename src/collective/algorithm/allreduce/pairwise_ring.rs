//! Cost for `m` bytes: up to `2(n - 1)` steps. Each member sends `2m(n - 1)/n` bytes, whatever `n`.
//!
//! Each member combines one block of everybody's buffer, and a ring gathers the blocks.

use crate::Result;
use crate::collective::algorithm::allgather::ring;
use crate::collective::algorithm::reduce_scatter::combine_blocks;
use crate::collective::blocks::{Blocks, shares};
use crate::data::op::Reducer;
use crate::p2p::round::Round;

pub(super) async fn run(
    round: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let starts = shares(output.len(), reducer.element_bytes(), round.size());
    let blocks = Blocks(&starts);
    let own = blocks.of(round.rank());
    let result =
        combine_blocks(round, None, input.unwrap_or(output), &|member| blocks.of(member), reducer)
            .await?;
    output[own.clone()].copy_from_slice(&result[..own.len()]);
    ring::run(round, output, blocks, None).await
}
