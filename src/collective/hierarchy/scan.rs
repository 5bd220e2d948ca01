//! Scan: within each node, and among the leaders.

use crate::Result;
use crate::collective::algorithm::scan::{Prefix, flat};
use crate::collective::levels::{LEADER, Shape, among_leaders, within_node};
use crate::collective::scratch::Scratch;
use crate::collective::{node, select};
use crate::context::NodeMap;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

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
