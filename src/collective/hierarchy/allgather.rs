//! Allgather: a gather within each node, an allgather among the leaders, and a broadcast.

use crate::Result;
use crate::collective::algorithm::allgather::flat;
use crate::collective::algorithm::gather;
use crate::collective::algorithm::pattern::direct::check_own;
use crate::collective::blocks::{Blocks, block_bytes, even};
use crate::collective::layout::BlocksMut;
use crate::collective::levels::{LEADER, NodeOrder, Shape, among_leaders, within_node};
use crate::collective::node;
use crate::collective::running::{Running, drive};
use crate::collective::scratch::Scratch;
use crate::context::NodeMap;
use crate::p2p::round::Round;

/// Blocks have one length.
#[inline(always)]
pub(crate) fn allgather<'a>(
    round: Round<'a>,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
) -> Running<'a> {
    let block_bytes = block_bytes(round.size(), input, output);
    let round = round.sized(block_bytes);
    let shape = Shape::of(round);
    if let Shape::OneNode = shape {
        return node::allgather(round, input, output, block_bytes);
    }
    if let Some(input) = input {
        output[even(round.rank(), block_bytes)].copy_from_slice(input);
    }
    match shape {
        Shape::Nested(map) => drive(round, || nested(round, map, output, block_bytes)),
        _ => drive(round, move || async move {
            flat(round, output, Blocks(&|member| member * block_bytes)).await
        }),
    }
}

/// Blocks have any lengths, on which all members agree, and each member places them as it likes.
#[inline(always)]
pub(crate) fn allgatherv<'a>(
    round: Round<'a>,
    input: Option<&'a [u8]>,
    mut output: BlocksMut<'a>,
) -> Running<'a> {
    if let Some(Err(error)) = input.map(|input| check_own(input, output.block(round.rank()))) {
        return Running::Over(Some(Err(error)));
    }
    let total = (0..round.size()).map(|member| output.block(member).len()).sum();
    let round = round.sized(total);
    let by_messages = move |output| drive(round, move || allgatherv_placed(round, input, output));
    match Shape::of(round) {
        Shape::OneNode => node::allgatherv(round, input, (output, total), by_messages),
        _ => by_messages(output),
    }
}

async fn allgatherv_placed(
    round: Round<'_>,
    input: Option<&[u8]>,
    mut output: BlocksMut<'_>,
) -> Result<()> {
    let (rank, size) = (round.rank(), round.size());
    if let Some(input) = input {
        output.block(rank).copy_from_slice(input);
    }
    let mut table = Scratch::new((size + 1) * size_of::<usize>());
    let starts: &mut [usize] = bytemuck::cast_slice_mut(&mut table);
    starts[0] = 0;
    for member in 0..size {
        starts[member + 1] = starts[member] + output.block(member).len();
    }
    if let Some(packed) = output.as_packed(starts) {
        return allgatherv_packed(round, packed, starts).await;
    }
    let (mut packed, place) =
        (Scratch::new(starts[size]), |member| starts[member]..starts[member + 1]);
    packed[place(rank)].copy_from_slice(output.block(rank));
    allgatherv_packed(round, &mut packed, starts).await?;
    for member in 0..size {
        output.block(member).copy_from_slice(&packed[place(member)]);
    }
    Ok(())
}

/// Member `m`'s block is `buffer[starts[m]..starts[m + 1]]`, and its own is there already.
async fn allgatherv_packed(round: Round<'_>, buffer: &mut [u8], starts: &[usize]) -> Result<()> {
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
