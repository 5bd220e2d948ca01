//! Facts about a rank and its communicators that Rust programs have in types, or do not need.

pub use crate::context::Callers;
pub use crate::engine::leniency::forgive_c_calls;
pub use crate::error::name_sites_with;
use crate::p2p::untyped::{Driver, Endpoint, Ticket};
use crate::topology::Grid;
use crate::{Comm, Group, Intercomm, Result};

/// For the point-to-point calls on `comm`.
#[inline]
pub fn endpoint(comm: &Comm) -> Endpoint<'_> {
    Endpoint::new(&comm.context)
}

/// The engine of the rank that holds `comm`.
pub fn driver(comm: &Comm) -> Driver {
    Driver(comm.context.runtime().clone())
}

/// Whether the rank runs under `--check`.
#[inline]
pub fn is_checked(comm: &Comm) -> bool {
    comm.context.is_checked()
}

/// Tells the deadlock detector which of the rank's threads may make calls.
pub fn declare_callers(comm: &Comm, callers: Callers) {
    comm.context.rank_state().declare_callers(callers);
}

/// Ends the job for `cause`, which completes the sentence "rank 3 ...".
pub fn abort(comm: &Comm, code: i32, cause: &str) -> ! {
    comm.context.rank_state().supervisor().abort(code, cause)
}

/// Starts an [`agree`](Comm::agree), whose output is an [`Agreement`](crate::Agreement).
#[track_caller]
pub fn start_agreement(comm: &Comm, flag: u32) -> Ticket {
    Ticket(comm.iagree(flag).into_operation())
}

/// The dead members, in the order in which this rank heard of them.
pub fn failed_group(comm: &Comm) -> Result<Group> {
    let (local, context) = (comm.group(), &comm.context);
    let all = as_inter(comm).map_or(local.clone(), |it| local.union(&it.remote_group()));
    let remote = |dead| Some(context.size() + context.remote()?.position(dead)?);
    let place = |dead| context.local().position(dead).or_else(|| remote(dead));
    all.include(comm.dead_members().into_iter().filter_map(place))
}

/// A duplicate for a persistent collective, which is revoked with `comm`.
#[track_caller]
pub fn dup_for_plan(comm: &Comm) -> Result<Comm> {
    comm.dup().inspect(|own| own.context.serve(&comm.context))
}

/// Whether this rank's job runs on several hosts, or has met one on another.
pub fn spans_hosts(comm: &Comm) -> bool {
    comm.context.rank_state().foreign_network().is_across_hosts()
}

/// A color that this rank shares with the ranks of its job.
pub fn job_color(comm: &Comm) -> usize {
    comm.context.rank_state().job().id as usize
}

/// A color that it shares with the ranks on its node, and whether `comm` has others.
pub fn node_color(comm: &Comm) -> (usize, bool) {
    let job = &comm.context.rank_state().job();
    let color = job_color(comm).wrapping_add(job.node_of_rank[job.rank] as usize);
    (color, comm.context.nodes().count() > 1)
}

/// Whether it is what an [`Intercomm`] dereferences to.
#[inline]
pub fn is_inter(comm: &Comm) -> bool {
    comm.context.remote().is_some()
}

/// The way back from what an [`Intercomm`] dereferences to.
pub fn as_inter(comm: &Comm) -> Option<Intercomm> {
    is_inter(comm).then(|| Intercomm(comm.clone()))
}

/// [`dims_create`](crate::dims_create), for any number of axes.
#[track_caller]
pub fn fill_dims(ranks: usize, dims: &mut [usize]) -> Result<()> {
    crate::topology::fill_dims(ranks, dims)
}

/// The rank that is `steps` along an axis from `rank`, unless that is off the grid.
pub fn grid_step(
    dims: &[usize],
    periodic: &[bool],
    rank: usize,
    axis: usize,
    steps: i64,
) -> Option<usize> {
    Grid { dims, periodic }.step(rank, axis, steps.into())
}
