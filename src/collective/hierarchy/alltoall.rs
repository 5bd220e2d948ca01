//! Alltoall of short blocks: a gather and a scatter within each node, and an alltoall among the
//! leaders.
//!
//! All blocks from one node to another travel as one *bundle*: a square table by sender and
//! receiver, as wide as the fullest node, so that all bundles have one length.

use crate::Result;
use crate::collective::algorithm::alltoall::{flat, pairwise};
use crate::collective::blocks::even;
use crate::collective::layout::{BlocksMut, Input};
use crate::collective::levels::{LEADER, Shape, among_leaders, within_node};
use crate::collective::running::{Running, drive};
use crate::collective::scratch::Scratch;
use crate::collective::{node, select};
use crate::context::NodeMap;
use crate::p2p::round::Round;

/// Blocks have one length.
#[inline(always)]
pub(crate) fn alltoall<'a>(
    round: Round<'a>,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
) -> Running<'a> {
    let round = round.sized(output.len());
    match Shape::of(round) {
        Shape::OneNode => node::alltoall(round, input, output),
        Shape::Nested(map) if suits_bundles(map, round.size(), output.len() / round.size()) => {
            drive(round, || bundled(round, map, input, output))
        }
        _ => drive(round, || flat(round, input, output)),
    }
}

/// Blocks have any lengths, on which sender and receiver agree. Empty ones do not travel, so a pair
/// with nothing to exchange needs no connection; except under `--check`, which thereby finds a pair
/// that disagrees.
#[inline(always)]
pub(crate) fn alltoallv<'a>(
    round: Round<'a>,
    input: Input<'a>,
    output: BlocksMut<'a>,
) -> Running<'a> {
    let bytes_min = usize::from(!round.context().is_checked());
    match Shape::of(round) {
        Shape::OneNode => node::alltoallv(round, input, output, bytes_min),
        _ => drive(round, move || pairwise::run(round, input, output, bytes_min)),
    }
}

fn width(map: &NodeMap) -> usize {
    (0..map.count()).map(|node| map.members(node).len()).max().unwrap_or(0)
}

/// Whether the blocks are short, and the bundles not mostly padding.
fn suits_bundles(map: &NodeMap, ranks: usize, block_bytes: usize) -> bool {
    select::bundles_blocks(block_bytes) && width(map) * map.count() <= 2 * ranks
}

async fn bundled<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<()> {
    let node = within_node(round, map);
    let mut rows = Scratch::new(if node.rank() == LEADER { node.size() * output.len() } else { 0 });
    node::gather(node, LEADER, Some(input.unwrap_or(output)), &mut rows).await?;
    if let Some(leaders) = among_leaders(round, map) {
        let (width, block_bytes) = (width(map), output.len() / round.size());
        let in_rows = |local: usize, rank: usize| even(local * round.size() + rank, block_bytes);
        let in_bundles =
            |node, sender, receiver| even((node * width + sender) * width + receiver, block_bytes);
        let bytes = map.count() * width * width * block_bytes;
        let mut scratch = Scratch::new(2 * bytes);
        let (outgoing, incoming) = scratch.split_at_mut(bytes);
        if map.count() * width != round.size() {
            outgoing.fill(0);
        }
        for_each_pair(map, |local, node, remote, rank| {
            outgoing[in_bundles(node, local, remote)].copy_from_slice(&rows[in_rows(local, rank)]);
        });
        flat(leaders, Some(outgoing), incoming).await?;
        for_each_pair(map, |local, node, remote, rank| {
            rows[in_rows(local, rank)].copy_from_slice(&incoming[in_bundles(node, remote, local)]);
        });
    }
    node::scatter(node, LEADER, &rows, Some(output)).await
}

/// Pairs each local rank here with each rank anywhere, given as its node, its local rank there and
/// its rank.
fn for_each_pair(map: &NodeMap, mut visit: impl FnMut(usize, usize, usize, usize)) {
    for local in 0..map.members(map.my_node()).len() {
        for node in 0..map.count() {
            for (remote, &rank) in map.members(node).iter().enumerate() {
                visit(local, node, remote, rank as usize);
            }
        }
    }
}
