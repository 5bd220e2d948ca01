//! Gather: within each node, and then among the leaders.

use crate::Result;
use crate::collective::algorithm::gather::flat;
use crate::collective::blocks::{Blocks, block_bytes, even};
use crate::collective::levels::{LEADER, NodeOrder, Shape, among_leaders, leader_of, within_node};
use crate::collective::running::{Running, drive};
use crate::collective::scratch::Scratch;
use crate::collective::{node, select};
use crate::context::NodeMap;
use crate::p2p::round::Round;

/// Blocks have one length. Only the root may have no `input`.
#[inline(always)]
pub(crate) fn gather<'a>(
    round: Round<'a>,
    root: usize,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
) -> Running<'a> {
    let block_bytes = block_bytes(round.size(), input, output);
    let round = round.sized(block_bytes);
    match Shape::of(round) {
        Shape::OneNode => node::gather(round, root, input, output),
        Shape::Nested(map) if select::bundles_blocks(block_bytes) => {
            drive(round, || nested(round, map, root, input, output))
        }
        _ => drive(round, move || async move {
            flat(round, root, input, output, Blocks(&|member| member * block_bytes)).await
        }),
    }
}

async fn nested<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<()> {
    let (rank, node, collector) = (round.rank(), within_node(round, map), leader_of(map, root));
    let block_bytes = block_bytes(round.size(), input, output);
    let own = input.unwrap_or_else(|| &output[even(rank, block_bytes)]);
    let mut of_node =
        Scratch::new(if node.rank() == LEADER { node.size() * block_bytes } else { 0 });
    node::gather(node, LEADER, Some(own), &mut of_node).await?;

    if let Some(leaders) = among_leaders(round, map) {
        let order = NodeOrder::new(map);
        let mut by_node =
            Scratch::new(if rank == collector { round.size() * block_bytes } else { 0 });
        let starts = |node| order.start(node) * block_bytes;
        flat(leaders, map.node_of(root), Some(&of_node), &mut by_node, Blocks(&starts)).await?;
        if rank == root {
            order.sort_by_rank(&by_node, output, block_bytes);
        } else if rank == collector {
            round.send(root, &by_node).await?;
        }
    } else if rank == root {
        let mut by_node = Scratch::new(output.len());
        round.recv(collector, &mut by_node).await?;
        NodeOrder::new(map).sort_by_rank(&by_node, output, block_bytes);
    }
    Ok(())
}
