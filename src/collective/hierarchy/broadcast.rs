//! Broadcast: among the leaders, and within each node.

use crate::Result;
use crate::collective::algorithm::broadcast::flat;
use crate::collective::blocks::Pieces;
use crate::collective::levels::{LEADER, Shape, among_leaders, leader_of, within_node};
use crate::collective::running::{Running, drive};
use crate::collective::{node, select};
use crate::context::NodeMap;
use crate::p2p::round::Round;

/// The root's `buffer` is only read.
#[inline(always)]
pub(crate) fn broadcast<'a>(round: Round<'a>, root: usize, buffer: &'a mut [u8]) -> Running<'a> {
    let round = round.sized(buffer.len());
    match Shape::of(round) {
        Shape::OneNode => node::broadcast(round, root, buffer),
        Shape::Flat => drive(round, || flat(round, root, buffer)),
        Shape::Nested(map) => drive(round, move || async move {
            // A node works on one piece, which is still in its leader's cache, while the next
            // travels.
            let piece_bytes = select::nested_broadcast_piece_bytes(map.count());
            for piece in Pieces::new(buffer.len(), piece_bytes, 1) {
                nested(round, map, root, &mut buffer[piece]).await?;
            }
            Ok(())
        }),
    }
}

/// Leaders first, then nodes; but a root that is no leader begins with its own node.
async fn nested<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    root: usize,
    buffer: &mut [u8],
) -> Result<()> {
    let node_first = map.node_of(root) == map.my_node() && leader_of(map, root) != root;
    if node_first {
        let local_root =
            map.members(map.my_node()).partition_point(|&member| (member as usize) < root);
        node::broadcast(within_node(round, map), local_root, buffer).await?;
    }
    if let Some(leaders) = among_leaders(round, map) {
        flat(leaders, map.node_of(root), buffer).await?;
    }
    if !node_first {
        node::broadcast(within_node(round, map), LEADER, buffer).await?;
    }
    Ok(())
}
