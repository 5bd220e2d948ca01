//! Scatter: among the leaders, and then within each node.

use crate::Result;
use crate::collective::algorithm::scatter::flat;
use crate::collective::blocks::{Blocks, block_bytes};
use crate::collective::levels::{LEADER, NodeOrder, Shape, among_leaders, leader_of, within_node};
use crate::collective::running::{Running, drive};
use crate::collective::scratch::Scratch;
use crate::collective::{node, select};
use crate::context::NodeMap;
use crate::p2p::round::Round;

/// Blocks have one length. Only the root may have no `output`: its block then stays where it is.
#[inline(always)]
pub(crate) fn scatter<'a>(
    round: Round<'a>,
    root: usize,
    input: &'a [u8],
    output: Option<&'a mut [u8]>,
) -> Running<'a> {
    let block_bytes = block_bytes(round.size(), output.as_deref(), input);
    let round = round.sized(block_bytes);
    match Shape::of(round) {
        Shape::OneNode => node::scatter(round, root, input, output),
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
    input: &[u8],
    output: Option<&mut [u8]>,
) -> Result<()> {
    let (rank, node, dealer) = (round.rank(), within_node(round, map), leader_of(map, root));
    let block_bytes = block_bytes(round.size(), output.as_deref(), input);
    let mut by_node =
        Scratch::new(if rank == root || rank == dealer { round.size() * block_bytes } else { 0 });
    if rank == root {
        NodeOrder::new(map).sort_by_node(input, &mut by_node, block_bytes);
        if rank != dealer {
            round.send(dealer, &by_node).await?;
        }
    } else if rank == dealer {
        round.recv(root, &mut by_node).await?;
    }

    let mut of_node =
        Scratch::new(if node.rank() == LEADER { node.size() * block_bytes } else { 0 });
    if let Some(leaders) = among_leaders(round, map) {
        let order = NodeOrder::new(map);
        let starts = |node| order.start(node) * block_bytes;
        flat(leaders, map.node_of(root), &by_node, Some(&mut of_node), Blocks(&starts)).await?;
    }
    let mut unwanted = Scratch::new(if output.is_none() { block_bytes } else { 0 });
    node::scatter(node, LEADER, &of_node, Some(output.unwrap_or(&mut unwanted))).await
}
