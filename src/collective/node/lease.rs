//! How the members on a node come by segments for a new communicator.

use super::segment::Lease;
use super::state::{Shared, State};
use crate::collective::algorithm::{allgather, barrier};
use crate::collective::blocks::Blocks;
use crate::p2p::round::Round;
use crate::{Error, Result};

/// No other messages travel in this lane, so none can be taken for a lease.
pub(super) const LEASE_LANE: u8 = 3;

/// A lease or 0, and then 0. Ranks of older builds, which write no links, take that for no lease
/// and send another number there. So a node with both kinds keeps to messages.
type Entry = [u64; 2];

/// Counts a call that found no segments, and returns whether it is one in which to [`lease`].
pub(super) fn is_due(node: Round<'_>) -> bool {
    node.is_blocking()
        && node.size() > 1
        && node.context().rank_state().node().is_some()
        && State::lock(node.context()).is_time_to_lease()
}

/// Gives the communicator segments for its later calls, if every member has one free.
pub(super) async fn lease(node: Round<'_>) -> Result<()> {
    let (context, lane) = (node.context(), node.lane(LEASE_LANE));
    let Some(shared) = Shared::of(context) else { return Ok(()) };
    let reserved = shared.pool().reserve();
    let mut entries: Vec<Entry> =
        vec![[reserved.as_ref().map_or(0, |own| own.lease().0), 0]; node.size()];
    let starts = |member| member * size_of::<Entry>();
    allgather::flat(lane, bytemuck::cast_slice_mut(&mut entries), Blocks(&starts)).await?;
    let is_granted = |&[lease, old]: &Entry| lease != 0 && old == 0;
    let Some(reserved) = reserved.filter(|_| entries.iter().all(is_granted)) else { return Ok(()) };

    let leases: Vec<Lease> = entries.iter().map(|&[lease, _]| Lease(lease)).collect();
    let ranks = context.nodes().members(context.nodes().my_node());
    let are_their_own = leases.iter().zip(ranks).all(|(lease, &rank)| {
        shared.local_rank_of(context.local().peers()[rank as usize]) == Some(lease.local_rank())
    });
    let linked = are_their_own.then(|| reserved.link(leases, node.rank())).flatten();
    barrier::flat(lane).await?;
    let segments = linked.and_then(|linked| linked.accept()).ok_or_else(|| {
        Error::other("a communicator's ranks on this node disagree on who its members are: a message arrived damaged")
    })?;
    State::lock(context).install(context, shared, segments);
    Ok(())
}
