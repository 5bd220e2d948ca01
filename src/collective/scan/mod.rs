//! Every member gets the values of the members before it, combined element by element.

mod chain;
mod recursive_doubling;

use super::blocks::{Pieces, piece_of};
use super::levels::{LEADER, Shape, among_leaders, within_node};
use super::node;
use super::scratch::Scratch;
use super::select::{self, Scan};
use crate::Result;
use crate::context::NodeMap;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// Whether a member's own value counts towards its result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Prefix {
    Inclusive,
    /// Member 0's `output` is not written.
    Exclusive,
}

pub(crate) async fn scan(
    round: Round<'_>,
    prefix: Prefix,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let round = round.sized(output.len());
    match Shape::of(round) {
        Shape::Nested(map)
            if map.is_contiguous() && output.len() <= select::piece_bytes(map.count()) =>
        {
            nested(round, map, prefix, input, output, reducer).await
        }
        _ => flat(round, prefix, input, output, reducer).await,
    }
}

async fn flat(
    round: Round<'_>,
    prefix: Prefix,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let algorithm = select::scan(round.size(), output.len());
    for piece in Pieces::new(output.len(), select::chain_piece_bytes(), reducer.element_bytes()) {
        let (input, output) = (piece_of(input, &piece), &mut output[piece]);
        match algorithm {
            Scan::RecursiveDoubling => {
                recursive_doubling::run(round, prefix, input, output, reducer).await?
            }
            Scan::Chain => chain::run(round, prefix, input, output, reducer).await?,
        }
    }
    Ok(())
}

/// A scan within each node, behind what the leaders' scan gives for the nodes before it.
async fn nested<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    prefix: Prefix,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let node = within_node(round, map);
    let mut of_nodes = Scratch::new(output.len());
    node::reduce(node, LEADER, Some(input.unwrap_or(output)), &mut of_nodes, reducer).await?;
    flat(node, prefix, input, output, reducer).await?;
    if let Some(leaders) = among_leaders(round, map) {
        flat(leaders, Prefix::Exclusive, None, &mut of_nodes, reducer).await?;
    }
    if map.my_node() > 0 {
        node::broadcast(node, LEADER, &mut of_nodes).await?;
        if prefix == Prefix::Exclusive && node.rank() == LEADER {
            output.copy_from_slice(&of_nodes);
        } else {
            reducer.prepend(&of_nodes, output);
        }
    }
    Ok(())
}
