//! Every member has a block for each member, and gets a block from each.

mod bruck;
mod bundled;
mod pairwise;
mod sparse;

pub(crate) use pairwise::{run as alltoallv, run_in_place as alltoallv_in_place};
pub(crate) use sparse::run as alltoall_sparse;

use super::blocks::even;
use super::levels::Shape;
use super::node;
use super::select::{self, Alltoall};
use crate::Result;
use crate::p2p::round::Round;

/// Blocks have one length.
pub(crate) async fn alltoall(
    round: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<()> {
    let round = round.sized(output.len());
    match Shape::of(round) {
        Shape::OneNode => node::alltoall(round, input, output).await,
        Shape::Nested(map) if bundled::suits(map, round.size(), output.len() / round.size()) => {
            bundled::run(round, map, input, output).await
        }
        _ => flat(round, input, output).await,
    }
}

pub(super) async fn flat(round: Round<'_>, input: Option<&[u8]>, output: &mut [u8]) -> Result<()> {
    let block_bytes = output.len() / round.size();
    let places = |member| even(member, block_bytes);
    match (select::alltoall(round.size(), block_bytes), input) {
        (Alltoall::Bruck, _) => bruck::run(round, input, output).await,
        (Alltoall::Pairwise, Some(input)) => {
            pairwise::run(round, &|to| &input[places(to)], output, &places).await
        }
        (Alltoall::Pairwise, None) => pairwise::run_in_place(round, output, &places).await,
    }
}
