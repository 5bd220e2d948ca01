//! Whether a call can use segments, and how the members on a node come by them.

use super::segment::{Lease, SMALL_BYTES_MAX, Segments};
use super::state::{Shared, State};
use super::steps::Steps;
use crate::collective::algorithm::{allgather, barrier};
use crate::collective::blocks::Blocks;
use crate::collective::running::drive;
use crate::p2p::round::Round;
use crate::{Error, Result};

/// No other messages travel in this lane, so none can be taken for a lease.
pub(super) const LEASE_LANE: u8 = 3;

/// What a call asks of the segments.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    /// A length on which all members must agree.
    pub(super) bytes: usize,
    /// Its longest payload, if that were not cut. `None` if it goes by messages in any case.
    pub(super) payload_bytes: Option<usize>,
    /// The one member whose data the others need, if there is one.
    pub(super) source: Option<usize>,
}

impl Demand {
    #[inline]
    pub(super) fn of(bytes: usize) -> Self {
        Self { bytes, payload_bytes: Some(bytes), source: None }
    }

    #[inline]
    fn needs_bulk(self) -> Option<bool> {
        self.payload_bytes.map(|bytes| bytes > SMALL_BYTES_MAX)
    }
}

#[inline]
fn may_have_segments(node: Round<'_>) -> bool {
    node.keeps_order() && node.size() > 1 && node.context().rank_state().node().is_some()
}

/// `None`, having done nothing, if the call has to [`do_without`].
#[inline(always)]
pub(super) fn begin(node: Round<'_>, demand: Demand) -> Option<Steps<'_>> {
    let needs_bulk = demand.needs_bulk().filter(|_| may_have_segments(node))?;
    let line = State::line(node)?;
    let suits = line.leased.as_ref()?.segments.has_bulk() || !needs_bulk;
    suits.then(|| Steps::new(node, line, demand.bytes))
}

/// Precedes the messages of a call that has no segments which suit it.
pub(super) async fn do_without(node: Round<'_>, demand: Demand) -> Result<()> {
    if !may_have_segments(node) {
        return Ok(());
    }
    let mut line = State::line(node).ok_or_else(concurrent_calls)?;
    let due = demand.needs_bulk().and_then(|needs_bulk| line.count_unsuited(needs_bulk));
    // A member with a shorter buffer is on the segments, and both must hear of the mismatch.
    if let Some(line) = Some(line).filter(|line| line.leased.is_some()) {
        let mut steps = Steps::new(node, line, demand.bytes);
        steps.room(0).await?;
        steps.post_draft();
        match demand.source {
            Some(source) => steps.flag_of(source, 0).await?,
            None => steps.all_flags(0).await?,
        }
    }
    match due {
        Some(needs_bulk) => drive(node, || lease(node, needs_bulk)).await,
        None => Ok(()),
    }
}

#[cold]
fn concurrent_calls() -> Error {
    Error::Argument(
        "two threads are in collective calls on one communicator: give each its own with dup"
            .into(),
    )
}

/// Gives the communicator segments for its later calls, if every member has one free.
async fn lease(node: Round<'_>, needs_bulk: bool) -> Result<()> {
    // Members of an alltoallv that exchange nothing may have different element types.
    let header = node.header_of_bytes();
    let (context, lane) = (node.context(), node.under(&header).lane(LEASE_LANE));
    let Some(shared) = Shared::of(context) else { return Ok(()) };
    let runtime = context.runtime();
    let dead = if runtime.has_faults() { runtime.enter().deaths().to_vec() } else { Vec::new() };
    let reserved = shared.pool().reserve(needs_bulk, |peer| dead.contains(&peer));
    // No lease is 0.
    let mut leases = vec![reserved.as_ref().map_or(0, |own| own.lease().0); node.size()];
    let starts = |member| member * size_of::<u64>();
    allgather::flat(lane, bytemuck::cast_slice_mut(&mut leases), Blocks(&starts)).await?;
    let Some(reserved) = reserved.filter(|_| !leases.contains(&0)) else { return Ok(()) };

    let leases: Vec<Lease> = leases.into_iter().map(Lease).collect();
    let ranks = context.nodes().members(context.nodes().my_node());
    let are_their_own = leases.iter().zip(ranks).all(|(&lease, &rank)| {
        shared.pool().owner_of(lease) == Some(context.local().peers()[rank as usize])
    });
    let linked = are_their_own.then(|| reserved.link(leases, node.rank())).flatten();
    barrier::flat(lane).await?;
    let agreed = linked.and_then(|linked| linked.accept()).ok_or_else(|| {
        Error::other("a communicator's ranks on this node disagree on who its members are: a message arrived damaged")
    })?;
    State::line(node).ok_or_else(concurrent_calls)?.install(context, shared, Segments::new(agreed));
    Ok(())
}
