//! Every member gets every member's block.

mod bruck;
mod recursive_doubling;
pub(super) mod ring;

use super::blocks::{Blocks, Places, even};
use super::levels::{LEADER, NodeOrder, Shape, among_leaders, within_node};
use super::pattern::direct::copy_own;
use super::scratch::Scratch;
use super::select::{self, Allgather};
use super::{gather, node};
use crate::Result;
use crate::context::NodeMap;
use crate::p2p::round::Round;

/// Blocks have one length.
pub(crate) async fn allgather(
    round: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<()> {
    let block_bytes = gather::block_bytes(round, input, output);
    let round = round.sized(block_bytes);
    if let Some(input) = input {
        output[even(round.rank(), block_bytes)].copy_from_slice(input);
    }
    match Shape::of(round) {
        Shape::OneNode => node::allgather(round, output).await,
        Shape::Flat => flat(round, output, Blocks(&|member| member * block_bytes)).await,
        Shape::Nested(map) => nested(round, map, output, block_bytes).await,
    }
}

/// Blocks have any lengths, on which all members agree, and each member places them as it likes.
pub(crate) async fn allgatherv(
    round: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    places: Places<'_>,
) -> Result<()> {
    let (rank, size) = (round.rank(), round.size());
    if let Some(input) = input {
        copy_own(input, &mut output[places(rank)])?;
    }
    let mut table = Scratch::new((size + 1) * size_of::<usize>());
    let starts: &mut [usize] = bytemuck::cast_slice_mut(&mut table);
    starts[0] = 0;
    for member in 0..size {
        starts[member + 1] = starts[member] + places(member).len();
    }
    let packed_place = |member: usize| starts[member]..starts[member + 1];
    if (0..size).all(|member| places(member).is_empty() || places(member) == packed_place(member)) {
        return allgatherv_packed(round, &mut output[..starts[size]], starts).await;
    }
    let mut packed = Scratch::new(starts[size]);
    packed[packed_place(rank)].copy_from_slice(&output[places(rank)]);
    allgatherv_packed(round, &mut packed, starts).await?;
    for member in 0..size {
        output[places(member)].copy_from_slice(&packed[packed_place(member)]);
    }
    Ok(())
}

/// Member `m`'s block is `buffer[starts[m]..starts[m + 1]]`, and its own is there already.
async fn allgatherv_packed(round: Round<'_>, buffer: &mut [u8], starts: &[usize]) -> Result<()> {
    let round = round.sized(buffer.len());
    let map = match Shape::of(round) {
        Shape::Nested(map) if map.is_contiguous() => map,
        _ => return flat(round, buffer, Blocks(&|member| starts[member])).await,
    };
    let node = within_node(round, map);
    let first = round.rank() - node.rank();
    let local_starts = |member: usize| starts[first + member] - starts[first];
    let (own, of_node) = (
        starts[round.rank()]..starts[round.rank() + 1],
        starts[first]..starts[first + node.size()],
    );
    if let Some(leaders) = among_leaders(round, map) {
        gather::flat(node, LEADER, None, &mut buffer[of_node], Blocks(&local_starts)).await?;
        let first_of =
            |node: usize| map.leaders().get(node).map_or(round.size(), |&leader| leader as usize);
        flat(leaders, buffer, Blocks(&|node| starts[first_of(node)])).await?;
    } else {
        gather::flat(node, LEADER, Some(&buffer[own]), &mut [], Blocks(&local_starts)).await?;
    }
    node::broadcast(node, LEADER, buffer).await
}

/// An allgather in place for members in any order, on a context that serves for this one call.
pub(crate) async fn allgather_among(round: Round<'_>, buffer: &mut [u8]) -> Result<()> {
    let block_bytes = buffer.len() / round.size();
    flat(round.sized(buffer.len()), buffer, Blocks(&|member| member * block_bytes)).await
}

/// Each member's own block is in `buffer` already.
pub(super) async fn flat(round: Round<'_>, buffer: &mut [u8], blocks: Blocks<'_>) -> Result<()> {
    match select::allgather(round.size(), buffer.len()) {
        Allgather::RecursiveDoubling if round.size().is_power_of_two() => {
            recursive_doubling::run(round, buffer, blocks).await
        }
        Allgather::RecursiveDoubling | Allgather::Bruck => bruck::run(round, buffer, blocks).await,
        Allgather::Ring => ring::run(round, buffer, blocks, None).await,
    }
}

async fn nested<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    buffer: &mut [u8],
    block_bytes: usize,
) -> Result<()> {
    let (node, own) = (within_node(round, map), even(round.rank(), block_bytes));
    if let Some(leaders) = among_leaders(round, map) {
        let order = NodeOrder::new(map);
        let starts = |node| order.start(node) * block_bytes;
        let of_node = Blocks(&starts).of(map.my_node());
        buffer.copy_within(own, of_node.start);
        node::gather(node, LEADER, None, &mut buffer[of_node]).await?;
        flat(leaders, buffer, Blocks(&starts)).await?;
        if !map.is_contiguous() {
            order.sort_by_rank(&Scratch::copy_of(buffer), buffer, block_bytes);
        }
    } else {
        node::gather(node, LEADER, Some(&buffer[own]), &mut []).await?;
    }
    node::broadcast(node, LEADER, buffer).await
}
