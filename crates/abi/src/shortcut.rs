//! The commonest calls on contiguous buffers, straight from their symbol to the core.
//!
//! The definitions in [`crate::api`] do the same, but move their checked arguments from struct to
//! struct for longer than a message travels. A `pub fn` here is tried before the C function of its
//! name. It gives `None`, having done nothing, if the call is unusual or its arguments are wrong.
#![allow(clippy::too_many_arguments)]

use rmpi::abi_support::{self, Collective, CollectiveKind as Which, Run, SendMode, endpoint};
use rmpi::{Any, Source, Tag};

use crate::object::request::Flight;
use crate::prelude::*;

type Tried = Option<Result<()>>;

#[inline(always)]
fn core_of(comm: Comm) -> Option<&'static rmpi::Comm> {
    comm.find()?.core.unchecked()
}

/// The rank, which is `None` for the null peer, and the tag.
#[inline(always)]
fn destination(rank: i32, tag: i32) -> Option<(Option<usize>, u32)> {
    ((rank >= 0 || rank == PROC_NULL) && tag >= 0).then(|| (rank.try_into().ok(), tag as u32))
}

#[inline(always)]
fn origin(rank: i32, tag: i32) -> Option<(Source, Tag)> {
    let source = match rank {
        0.. => (rank as usize).into(),
        ANY_SOURCE => Any.into(),
        PROC_NULL => None.into(),
        _ => return None,
    };
    let tag = if tag == ANY_TAG { Any.into() } else { u32::try_from(tag).ok()?.into() };
    Some((source, tag))
}

/// The send buffer of a collective, which is `None` in place.
#[inline(always)]
fn input_of(buffer: Buffer, count: Count, datatype: &Type) -> Option<Option<Run>> {
    if buffer.is_in_place() { Some(None) } else { buffer.plain(count, datatype).map(Some) }
}

#[inline(always)]
fn converted(outcome: rmpi::Result<()>) -> Result<()> {
    Ok(outcome?)
}

#[track_caller]
#[inline(always)]
pub fn send(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    dest: i32,
    tag: i32,
    comm: Comm,
) -> Tried {
    let (memory, (to, tag)) = (buf.plain(count, datatype.find()?)?, destination(dest, tag)?);
    Some(converted(endpoint(core_of(comm)?).send(to, tag, &memory, SendMode::Standard)))
}

#[track_caller]
#[inline(always)]
pub fn recv(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    source: i32,
    tag: i32,
    comm: Comm,
    status: StatusOut,
) -> Tried {
    let (memory, (from, tag)) = (buf.plain(count, datatype.find()?)?, origin(source, tag)?);
    Some(status.conclude(endpoint(core_of(comm)?).receive(from, tag, &memory)))
}

#[track_caller]
#[inline(always)]
pub fn sendrecv(
    sendbuf: Buffer,
    sendcount: Count,
    sendtype: Datatype,
    dest: i32,
    sendtag: i32,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    source: i32,
    recvtag: i32,
    comm: Comm,
    status: StatusOut,
) -> Tried {
    let (out, (to, out_tag)) =
        (sendbuf.plain(sendcount, sendtype.find()?)?, destination(dest, sendtag)?);
    let (into, (from, tag)) =
        (recvbuf.plain(recvcount, recvtype.find()?)?, origin(source, recvtag)?);
    let endpoint = endpoint(core_of(comm)?);
    Some(status.conclude(endpoint.send_and_receive((to, out_tag, &out), (from, tag, &into))))
}

#[track_caller]
#[inline(always)]
pub fn isend(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    dest: i32,
    tag: i32,
    comm: Comm,
    request: Out<Request>,
) -> Tried {
    let (memory, (to, tag)) = (buf.plain(count, datatype.find()?)?, destination(dest, tag)?);
    let comm = comm.find().filter(|_| !request.is_null())?;
    Some(match endpoint(comm.core.unchecked()?).start_send(to, tag, &memory, SendMode::Standard) {
        Ok(None) => request.set(Operation::DONE),
        Ok(Some(ticket)) => request.set(Operation::flying(comm, Flight::Send(ticket))),
        Err(error) => Err(error.into()),
    })
}

#[track_caller]
#[inline(always)]
pub fn irecv(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    source: i32,
    tag: i32,
    comm: Comm,
    request: Out<Request>,
) -> Tried {
    let (memory, (from, tag)) = (buf.plain(count, datatype.find()?)?, origin(source, tag)?);
    let comm = comm.find().filter(|_| !request.is_null())?;
    Some(match endpoint(comm.core.unchecked()?).start_receive(from, tag, &memory) {
        Ok(None) => request.set(Operation::flying(comm, Flight::FromNullPeer)),
        Ok(Some(ticket)) => request.set(Operation::flying(comm, Flight::Receive(ticket))),
        Err(error) => Err(error.into()),
    })
}

#[track_caller]
#[inline(always)]
pub fn barrier(comm: Comm) -> Tried {
    Some(converted(core_of(comm).filter(|core| !abi_support::is_inter(core))?.barrier()))
}

#[track_caller]
#[inline(always)]
pub fn bcast(buffer: Buffer, count: Count, datatype: Datatype, root: i32, comm: Comm) -> Tried {
    let memory = buffer.plain(count, datatype.find()?)?;
    let (core, root) = (core_of(comm)?, root.try_into().ok()?);
    Collective::run_plain(core, Which::Broadcast, root, None, None, memory).map(converted)
}

#[track_caller]
#[inline(always)]
pub fn allreduce(
    sendbuf: Buffer,
    recvbuf: Buffer,
    count: Count,
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Tried {
    let datatype = datatype.find()?;
    let (input, output) = (input_of(sendbuf, count, datatype)?, recvbuf.plain(count, datatype)?);
    let (core, operator) = (core_of(comm)?, op.used_on(datatype)?);
    Collective::run_plain(core, Which::Allreduce, 0, Some(operator), input, output).map(converted)
}

/// The datatype of a call that sends blocks just as it receives them.
#[inline(always)]
fn shared_type(
    sendbuf: Buffer,
    sent: (Count, Datatype),
    received: (Count, Datatype),
) -> Option<&'static Object<Type>> {
    received.1.find().filter(|_| sendbuf.is_in_place() || sent == received)
}

#[track_caller]
#[inline(always)]
pub fn allgather(
    sendbuf: Buffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    comm: Comm,
) -> Tried {
    let datatype = shared_type(sendbuf, (sendcount, sendtype), (recvcount, recvtype))?;
    let (core, input) = (core_of(comm)?, input_of(sendbuf, recvcount, datatype)?);
    let output = recvbuf.plain(recvcount.checked_mul(core.size() as i64)?, datatype)?;
    Collective::run_plain(core, Which::Allgather, 0, None, input, output).map(converted)
}

#[track_caller]
#[inline(always)]
pub fn alltoall(
    sendbuf: Buffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    comm: Comm,
) -> Tried {
    let datatype = shared_type(sendbuf, (sendcount, sendtype), (recvcount, recvtype))?;
    let core = core_of(comm)?;
    let count = recvcount.checked_mul(core.size() as i64)?;
    let (input, output) = (input_of(sendbuf, count, datatype)?, recvbuf.plain(count, datatype)?);
    Collective::run_plain(core, Which::Alltoall, 0, None, input, output).map(converted)
}

#[inline(always)]
pub fn fetch_and_op(
    origin_addr: SendBuffer,
    result_addr: Buffer,
    datatype: Datatype,
    target_rank: i32,
    target_disp: Aint,
    op: Op,
    win: Win,
) -> Tried {
    let (datatype, place) =
        (datatype.find()?, (target_rank.try_into().ok()?, target_disp.try_into().ok()?));
    let old = result_addr.plain(1, datatype)?;
    let operand = if op == NO_OP { old } else { origin_addr.plain(1, datatype)? };
    win.find()?.core.try_fetch(place, op.change(datatype).ok()?, [operand, old]).then_some(Ok(()))
}
