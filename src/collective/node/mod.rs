//! Collectives among the ranks of one node: the node phase of a call that spans several nodes, or
//! the whole of a call that does not.
//!
//! They run in shared memory, on the members' [`segment`]s. Every member posts a flag in each step
//! and reads those that it needs in place, so a short call is one step: one cache line moves, and
//! crowded ranks take one turn on a core each. Long data goes piece by piece, so that readers work
//! on one piece while writers fill the next.
//!
//! A nonblocking call could not keep the order of steps, and uses messages. So does a communicator
//! until all its members on the node have leased a segment.
//!
//! `node` has exactly the communicator's ranks on this node, which may be one. Arguments mean what
//! they do at each collective's entry point.

mod combine;
mod crowd;
mod lease;
mod pieces;
mod segment;
pub(super) mod shortcut;
mod spread;
mod state;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use self::state::{audit, steps_posted};
use crate::Result;
use crate::collective::blocks::Blocks;
use crate::collective::levels::LEADER;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// Returns `$steps_of_call` from the enclosing function if the call may use the segments, and else
/// goes on.
macro_rules! try_segments {
    ($node:ident, $bytes:expr, |$steps:ident| $steps_of_call:expr) => {
        if let Some(result) = steps::run_if_leased($node, $bytes, |$steps| $steps_of_call) {
            return result;
        }
        if lease::is_due($node) {
            Box::pin(lease::lease($node)).await?;
        }
    };
}

pub(crate) async fn barrier(node: Round<'_>) -> Result<()> {
    try_segments!(node, 0, |steps| steps.barrier());
    crate::collective::algorithm::barrier::flat(node).await
}

/// The first half of a barrier: the leader returns once every member has called.
pub(crate) async fn arrive(node: Round<'_>) -> Result<()> {
    gather(node, LEADER, Some(&[]), &mut []).await
}

/// The second half of a barrier: no member returns before the leader has called.
pub(crate) async fn release(node: Round<'_>) -> Result<()> {
    broadcast(node, LEADER, &mut []).await
}

pub(crate) async fn broadcast(node: Round<'_>, root: usize, buffer: &mut [u8]) -> Result<()> {
    if pieces::suits_broadcast(node.size(), buffer.len()) {
        try_segments!(node, buffer.len(), |steps| spread::broadcast(steps, root, buffer));
    } else {
        // A member with a shorter buffer is waiting on the segments, and must hear of the mismatch.
        steps::run_if_leased(node, buffer.len(), |steps| spread::broadcast(steps, root, &mut []))
            .transpose()?;
    }
    crate::collective::algorithm::broadcast::flat(node, root, buffer).await
}

pub(crate) async fn reduce(
    node: Round<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    if combine::fits_segments(node.size(), reducer) {
        try_segments!(node, input.unwrap_or(output).len(), |steps| combine::reduce(
            steps, root, input, output, reducer
        ));
    }
    crate::collective::algorithm::reduce::flat(node, root, input, output, reducer).await
}

pub(crate) async fn allreduce(
    node: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    if combine::fits_segments(node.size(), reducer) {
        try_segments!(node, output.len(), |steps| combine::allreduce(
            steps, input, output, reducer
        ));
    }
    crate::collective::algorithm::allreduce::flat(node, input, output, reducer).await
}

pub(crate) async fn gather(
    node: Round<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<()> {
    let block_bytes = crate::collective::blocks::block_bytes(node.size(), input, output);
    try_segments!(node, block_bytes, |steps| spread::gather(
        steps,
        root,
        input,
        output,
        block_bytes
    ));
    crate::collective::algorithm::gather::flat(
        node,
        root,
        input,
        output,
        Blocks(&|member| member * block_bytes),
    )
    .await
}

pub(crate) async fn scatter(
    node: Round<'_>,
    root: usize,
    input: &[u8],
    mut output: Option<&mut [u8]>,
) -> Result<()> {
    let block_bytes = crate::collective::blocks::block_bytes(node.size(), output.as_deref(), input);
    try_segments!(node, block_bytes, |steps| spread::scatter(
        steps,
        root,
        input,
        output.as_deref_mut(),
        block_bytes
    ));
    crate::collective::algorithm::scatter::flat(
        node,
        root,
        input,
        output,
        Blocks(&|member| member * block_bytes),
    )
    .await
}

/// Each member's own block is in `buffer` already.
pub(crate) async fn allgather(node: Round<'_>, buffer: &mut [u8]) -> Result<()> {
    let block_bytes = buffer.len() / node.size();
    try_segments!(node, block_bytes, |steps| spread::allgather(steps, buffer, block_bytes));
    crate::collective::algorithm::allgather::flat(
        node,
        buffer,
        Blocks(&|member| member * block_bytes),
    )
    .await
}

pub(crate) async fn alltoall(
    node: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
) -> Result<()> {
    let block_bytes = output.len() / node.size();
    try_segments!(node, block_bytes, |steps| spread::alltoall(steps, input, output, block_bytes));
    crate::collective::algorithm::alltoall::flat(node, input, output).await
}
