//! Sends, receives and probes.

use std::slice;

use rmpi::abi_support::SendMode::{self, Buffered, Standard, Synchronous};

use crate::check;
use crate::object::request::{Claim, Flight, Pair, Partitions, Persistent, Work};
use crate::prelude::*;

pub fn send(
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
    dest: i32,
    tag: i32,
    comm: Comm,
) -> Result<Sending> {
    Sending::new(Standard, buf.message(count, datatype, dest)?, dest, tag, comm)
}

pub fn ssend(
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
    dest: i32,
    tag: i32,
    comm: Comm,
) -> Result<Sending> {
    Sending::new(Synchronous, buf.message(count, datatype, dest)?, dest, tag, comm)
}

pub fn bsend(
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
    dest: i32,
    tag: i32,
    comm: Comm,
) -> Result<Sending> {
    Sending::new(Buffered, buf.message(count, datatype, dest)?, dest, tag, comm)
}

pub fn rsend(
    buf: SendBuffer,
    count: Count,
    datatype: Datatype,
    dest: i32,
    tag: i32,
    comm: Comm,
) -> Result<Sending> {
    send(buf, count, datatype, dest, tag, comm)
}

pub fn recv(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    source: i32,
    tag: i32,
    comm: Comm,
) -> Result<Receiving> {
    Receiving::new(buf.message(count, datatype, source)?, source, tag, comm)
}

#[track_caller]
pub fn sendrecv(
    sendbuf: SendBuffer,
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
) -> Result<()> {
    let out = send(sendbuf, sendcount, sendtype, dest, sendtag, comm)?;
    let into = recv(recvbuf, recvcount, recvtype, source, recvtag, comm)?;
    into.check_overlap()?;
    let (send, receive) = ((out.to, out.tag, &out.memory), (into.from, into.tag, &into.memory));
    status.conclude(out.endpoint.send_and_receive(send, receive))
}

#[track_caller]
pub fn isendrecv(
    sendbuf: SendBuffer,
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
    request: Out<Request>,
) -> Result<()> {
    let out = send(sendbuf, sendcount, sendtype, dest, sendtag, comm)?;
    let into = recv(recvbuf, recvcount, recvtype, source, recvtag, comm)?;
    request.check()?;
    into.endpoint.check_rank(into.from)?;
    let pair = Pair { send: Guarded::new(out.post()?), receive: into.post()? };
    request.set(Operation::request(Some(out.comm), pair))
}

/// Sends from a copy if need be, which leaves the buffer free for the receive.
#[track_caller]
fn send_before(out: Sending, into: Receiving) -> Result<Receiving> {
    into.endpoint.check_rank(into.from)?;
    out.endpoint.send(out.to, out.tag, &out.memory, SendMode::Buffered)?;
    Ok(into)
}

#[track_caller]
pub fn sendrecv_replace(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: Comm,
    status: StatusOut,
) -> Result<()> {
    let out = send(buf, count, datatype, dest, sendtag, comm)?;
    send_before(out, recv(buf, count, datatype, source, recvtag, comm)?)?.run(status)
}

#[track_caller]
pub fn isendrecv_replace(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    dest: i32,
    sendtag: i32,
    source: i32,
    recvtag: i32,
    comm: Comm,
    request: Out<Request>,
) -> Result<()> {
    let out = send(buf, count, datatype, dest, sendtag, comm)?;
    send_before(out, recv(buf, count, datatype, source, recvtag, comm)?)?.start(request)
}

#[track_caller]
pub fn probe(source: i32, tag: i32, comm: Comm, status: StatusOut) -> Result<()> {
    status.conclude(comm.get()?.core()?.probe(source_of(source)?, tag_of(tag)?))
}

pub fn iprobe(source: i32, tag: i32, comm: Comm, flag: Out<i32>, status: StatusOut) -> Result<()> {
    let found = comm.get()?.core()?.iprobe(source_of(source)?, tag_of(tag)?)?;
    found.inspect(|&found| status.report(found.into()));
    flag.set(found.is_some().into())
}

fn set_aside(comm: Comm, found: rmpi::Message, status: StatusOut) -> Result<Message> {
    status.report(found.status().into());
    if found.status().source.is_none() {
        return Ok(MESSAGE_NO_PROC);
    }
    Ok(Handle::new(Probed(Guarded::new(Some((comm.get()?.share(), found))))))
}

#[track_caller]
pub fn mprobe(
    source: i32,
    tag: i32,
    comm: Comm,
    message: Out<Message>,
    status: StatusOut,
) -> Result<()> {
    message.check()?;
    let found = comm.get()?.core()?.mprobe(source_of(source)?, tag_of(tag)?)?;
    message.set(set_aside(comm, found, status)?)
}

#[track_caller]
pub fn improbe(
    source: i32,
    tag: i32,
    comm: Comm,
    flag: Out<i32>,
    message: Out<Message>,
    status: StatusOut,
) -> Result<()> {
    flag.check().and(message.set(MESSAGE_NULL))?;
    let found = comm.get()?.core()?.improbe(source_of(source)?, tag_of(tag)?)?;
    flag.set(found.is_some().into())?;
    found.map_or(Ok(()), |found| message.set(set_aside(comm, found, status)?))
}

/// Also gives the message's communicator, unless it is from the null peer.
#[track_caller]
fn receive_probed(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    message: InOut<Message>,
) -> Result<(Option<Ref<Communicator>>, Flight)> {
    let memory = buf.memory(count, datatype)?;
    let claim = check::is_on().then(|| Claim::new(&[], slice::from_ref(&memory))).transpose()?;
    let probed = message.take()?.0.lock().take();
    let Some((comm, found)) = probed else { return Ok((None, Flight::FromNullPeer)) };
    let ticket = comm.endpoint()?.start_matched_receive(found, &memory);
    let flight = ticket.map_or(Flight::FromNullPeer, Flight::Receive);
    Ok((Some(comm), claim.map_or(flight, |claim| claim.watch(flight))))
}

#[track_caller]
pub fn mrecv(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    message: InOut<Message>,
    status: StatusOut,
) -> Result<()> {
    let (comm, flight) = receive_probed(buf, count, datatype, message)?;
    let completion = flight.wait()?;
    status.report(completion.status);
    let owner = comm.as_ref().map_or(COMM_SELF, |comm| comm.handle());
    completion.error.map_or(Ok(()), |error| Err(error.through(&owner)))
}

#[track_caller]
pub fn imrecv(
    buf: Buffer,
    count: Count,
    datatype: Datatype,
    message: InOut<Message>,
    request: Out<Request>,
) -> Result<()> {
    request.check()?;
    let (comm, flight) = receive_probed(buf, count, datatype, message)?;
    request.set(Operation::flying(
        comm.as_ref().map_or(COMM_SELF, |comm| comm.handle()).get()?,
        flight,
    ))
}

/// The partitions, and how many elements they hold together.
fn partitioned(
    partitions: i32,
    count: LargeCount,
    rank: i32,
    tag: i32,
    info: Info,
) -> Result<(Partitions, Count)> {
    info.optional()?;
    match (rank, tag) {
        (ANY_SOURCE, _) => fail!(ERR_RANK, "a partitioned request cannot have MPI_ANY_SOURCE"),
        (_, ANY_TAG) => fail!(ERR_TAG, "a partitioned request cannot have MPI_ANY_TAG"),
        _ => Ok((Partitions::new(length(partitions)?), count.saturating_mul(partitions.into()))),
    }
}

pub fn psend_init(
    buf: SendBuffer,
    partitions: i32,
    count: LargeCount,
    datatype: Datatype,
    dest: i32,
    tag: i32,
    comm: Comm,
    info: Info,
    request: Out<Request>,
) -> Result<()> {
    let (partitions, count) = partitioned(partitions, count, dest, tag, info)?;
    let mut out = send(buf, count, datatype, dest, tag, comm)?;
    out.endpoint.check_rank(out.to.into())?;
    out.endpoint = out.endpoint.on_channel(out.comm.next_channel(true, dest, tag));
    request.set(Persistent::request(out.comm, Work::PartitionedSend(out, partitions)))
}

pub fn precv_init(
    buf: Buffer,
    partitions: i32,
    count: LargeCount,
    datatype: Datatype,
    source: i32,
    tag: i32,
    comm: Comm,
    info: Info,
    request: Out<Request>,
) -> Result<()> {
    let (partitions, count) = partitioned(partitions, count, source, tag, info)?;
    let mut into = recv(buf, count, datatype, source, tag, comm)?;
    into.endpoint.check_rank(into.from)?;
    into.endpoint = into.endpoint.on_channel(into.comm.next_channel(false, source, tag));
    request.set(Persistent::request(into.comm, Work::PartitionedReceive(into, partitions)))
}
