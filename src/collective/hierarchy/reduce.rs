//! Reduce: within each node, and then among the leaders.

use crate::Result;
use crate::collective::algorithm::reduce::flat;
use crate::collective::blocks::{Pieces, piece_of};
use crate::collective::levels::{LEADER, Shape, among_leaders, leader_of, within_node};
use crate::collective::running::{Running, drive};
use crate::collective::scratch::Scratch;
use crate::collective::{node, select};
use crate::context::NodeMap;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

#[inline(always)]
pub(crate) fn reduce<'a>(
    round: Round<'a>,
    root: usize,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
    reducer: &'a dyn Reducer,
) -> Running<'a> {
    let round = round.sized(input.unwrap_or(output).len());
    match Shape::of_reduction(round, reducer) {
        Shape::OneNode => node::reduce(round, Some(root), input, output, reducer),
        Shape::Flat => drive(round, || flat(round, root, input, output, reducer)),
        Shape::Nested(map) => drive(round, || nested(round, map, root, input, output, reducer)),
    }
}

/// Piece by piece, so that a node works on the next while its leader's last is on the network.
async fn nested<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let (node, is_root) = (within_node(round, map), round.rank() == root);
    let bytes = input.unwrap_or(output).len();
    for piece in Pieces::new(bytes, select::piece_bytes(map.count()), reducer.element_bytes()) {
        let Some(leaders) = among_leaders(round, map) else {
            node::reduce(
                node,
                Some(LEADER),
                Some(&input.unwrap_or(output)[piece.clone()]),
                &mut [],
                reducer,
            )
            .await?;
            if is_root {
                round.recv(leader_of(map, root), &mut output[piece]).await?;
            }
            continue;
        };
        let mut scratch;
        let (operand, total) = if is_root {
            (piece_of(input, &piece), &mut output[piece])
        } else {
            scratch = Scratch::new(piece.len());
            (Some(&input.unwrap_or(output)[piece]), &mut *scratch)
        };
        node::reduce(node, Some(LEADER), operand, total, reducer).await?;
        flat(leaders, map.node_of(root), None, total, reducer).await?;
        if !is_root && leader_of(map, root) == round.rank() {
            round.send(root, total).await?;
        }
    }
    Ok(())
}
