//! The commonest blocking collectives on contiguous buffers. Inlined into a C function, each is
//! what a Rust caller runs.
//!
//! Each gives `None`, having done nothing, if the call needs a [`Collective`](super::Collective).
//! An `input` of `None` is `MPI_IN_PLACE`.

use super::{Operator, Run};
use crate::data::op::NO_OPERATOR;
use crate::p2p::round::{Kind, Signature};
use crate::{Comm, Result, collective};

#[inline(always)]
fn signature(comm: &Comm, kind: Kind, memory: Run) -> Option<Signature> {
    (!comm.context.is_inter() && memory.bytes > 0).then_some(Signature {
        kind,
        root: 0,
        operator: NO_OPERATOR,
        element: memory.label.0,
    })
}

/// `MPI_Barrier`.
#[track_caller]
#[inline(always)]
pub fn barrier(comm: &Comm) -> Option<Result<()>> {
    if comm.context.is_inter() { None } else { Some(comm.barrier()) }
}

/// `MPI_Bcast`.
#[track_caller]
#[inline(always)]
pub fn broadcast(comm: &Comm, root: u32, buffer: Run) -> Option<Result<()>> {
    let signature = Signature { root, ..signature(comm, Kind::Broadcast, buffer)? };
    let (_, buffer) = Run::slices(None, buffer).filter(|_| (root as usize) < comm.size())?;
    Some(collective::blocking(&comm.context, signature, async move |round| {
        collective::broadcast(round, root as usize, buffer).await
    }))
}

/// `MPI_Allgather`, whose `output` has a block as long as `input` for each rank.
#[track_caller]
#[inline(always)]
pub fn allgather(comm: &Comm, input: Option<Run>, output: Run) -> Option<Result<()>> {
    let signature = signature(comm, Kind::Allgather, output)?;
    let (input, output) = Run::slices(input, output)?;
    Some(collective::blocking(&comm.context, signature, async move |round| {
        collective::allgather(round, input, output).await
    }))
}

/// `MPI_Alltoall`, on buffers of one length.
#[track_caller]
#[inline(always)]
pub fn alltoall(comm: &Comm, input: Option<Run>, output: Run) -> Option<Result<()>> {
    let signature = signature(comm, Kind::Alltoall, output)?;
    let (input, output) = Run::slices(input, output)?;
    Some(collective::blocking(&comm.context, signature, async move |round| {
        collective::alltoall(round, input, output).await
    }))
}

/// `MPI_Allreduce`, on buffers of one length.
#[track_caller]
#[inline(always)]
pub fn allreduce(
    comm: &Comm,
    input: Option<Run>,
    output: Run,
    operator: &Operator,
) -> Option<Result<()>> {
    let signature =
        Signature { operator: operator.code, ..signature(comm, Kind::Allreduce, output)? };
    let (input, output) = Run::slices(input, output)?;
    let reducer = operator.reducer();
    Some(collective::blocking(&comm.context, signature, async move |round| {
        collective::allreduce(round, input, output, reducer).await
    }))
}
