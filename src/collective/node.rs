//! Collectives among the ranks of one node: the node phase of a call that spans several nodes, or
//! the whole of a call that does not.
//!
//! `node` has exactly the communicator's ranks on this node, which may be one. Arguments mean what
//! they do at each collective's entry point.

use super::blocks::Blocks;
use super::levels::LEADER;
use crate::Result;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

pub(super) async fn barrier(node: Round<'_>) -> Result<()> {
    super::barrier::flat(node).await
}

/// The first half of a barrier: the leader returns once every member has called.
pub(super) async fn arrive(node: Round<'_>) -> Result<()> {
    super::gather::flat(node, LEADER, Some(&[]), &mut [], Blocks(&|_| 0)).await
}

/// The second half of a barrier: no member returns before the leader has called.
pub(super) async fn release(node: Round<'_>) -> Result<()> {
    super::broadcast::flat(node, LEADER, &mut []).await
}

pub(super) async fn broadcast(node: Round<'_>, root: usize, buffer: &mut [u8]) -> Result<()> {
    super::broadcast::flat(node, root, buffer).await
}

pub(super) async fn reduce(
    node: Round<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    super::reduce::flat(node, root, input, output, reducer).await
}

pub(super) async fn allreduce(
    node: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    super::allreduce::flat(node, input, output, reducer).await
}

pub(super) async fn gather(
    node: Round<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<()> {
    let block_bytes = super::gather::block_bytes(node, input, output);
    super::gather::flat(node, root, input, output, Blocks(&|member| member * block_bytes)).await
}

pub(super) async fn scatter(
    node: Round<'_>,
    root: usize,
    input: &[u8],
    output: Option<&mut [u8]>,
) -> Result<()> {
    let block_bytes = super::gather::block_bytes(node, output.as_deref(), input);
    super::scatter::flat(node, root, input, output, Blocks(&|member| member * block_bytes)).await
}

/// Each member's own block is in `buffer` already.
pub(super) async fn allgather(node: Round<'_>, buffer: &mut [u8]) -> Result<()> {
    let block_bytes = buffer.len() / node.size();
    super::allgather::flat(node, buffer, Blocks(&|member| member * block_bytes)).await
}

pub(super) async fn alltoall(
    node: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<()> {
    super::alltoall::flat(node, input, output).await
}
