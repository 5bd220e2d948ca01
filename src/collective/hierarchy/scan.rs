//! Scan: within each node, and from node to node.

use crate::Result;
use crate::collective::algorithm::scan::{Prefix, flat};
use crate::collective::blocks::{Pieces, piece_of};
use crate::collective::levels::{LEADER, Shape, among_leaders, within_node};
use crate::collective::node;
use crate::collective::running::{Running, drive};
use crate::collective::scratch::Scratch;
use crate::collective::select::{self, Scan};
use crate::context::NodeMap;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

#[inline(always)]
pub(crate) fn scan<'a>(
    round: Round<'a>,
    prefix: Prefix,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
    reducer: &'a dyn Reducer,
) -> Running<'a> {
    let round = round.sized(output.len());
    match Shape::of(round) {
        Shape::OneNode => node::scan(round, prefix, input, output, reducer),
        Shape::Nested(map) if map.is_contiguous() => {
            match select::scan_across_nodes(map.count(), output.len()) {
                Scan::Chain => drive(round, || chained(round, map, prefix, input, output, reducer)),
                Scan::RecursiveDoubling => {
                    drive(round, || nested(round, map, prefix, input, output, reducer))
                }
            }
        }
        _ => drive(round, || flat(round, prefix, input, output, reducer)),
    }
}

/// Each node's last member hands its result to the next node's first, who puts it before its own
/// value. Nobody waits for a later rank, so pieces and calls follow each other down the chain.
async fn chained<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    prefix: Prefix,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let (node, rank) = (within_node(round, map), round.rank());
    let from = rank.checked_sub(1).filter(|_| node.rank() == 0);
    let to = Some(rank + 1).filter(|&to| node.rank() + 1 == node.size() && to < round.size());
    for piece in Pieces::new(output.len(), select::chain_piece_bytes(), reducer.element_bytes()) {
        let (input, output) = (piece_of(input, &piece), &mut output[piece]);
        let mut own = Scratch::copy_of(input.unwrap_or(output));
        if let Some(from) = from {
            round.recv(from, output).await?;
            reducer.prepend(output, &mut own);
        }
        node::scan(node, prefix, Some(&own), output, reducer).await?;
        let Some(to) = to else { continue };
        if prefix == Prefix::Exclusive && node.rank() > 0 {
            reducer.prepend(output, &mut own);
        }
        round.send(to, if prefix == Prefix::Exclusive { &own } else { output }).await?;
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
    node::reduce(node, Some(LEADER), Some(input.unwrap_or(output)), &mut of_nodes, reducer).await?;
    node::scan(node, prefix, input, output, reducer).await?;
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
