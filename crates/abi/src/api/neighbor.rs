//! Collectives among the neighbors of a topology.

use rmpi::abi_support::{Collective, CollectiveKind as Which, Side};

use super::collective::{Blocks, blocks_at, even_places, typed_blocks, uneven_places};
use super::topology::topology_of;
use crate::object::Adjacency;
use crate::prelude::*;

/// Makes that many blocks of a buffer.
type Cut<'a> = &'a dyn Fn(usize) -> Result<Blocks>;

fn plan(comm: Comm, which: Which, sent: Cut<'_>, received: Cut<'_>) -> Result<Plan> {
    let (topology, comm) = (topology_of(comm)?, comm.get()?);
    let rank = comm.core()?.rank();
    let Adjacency { destinations, sources, neighborhood } =
        comm.adjacency.get_or_init(|| Box::new(topology.adjacency(rank))).as_ref();
    let (sent, received) = (destinations.pick(sent)?, sources.pick(received)?);
    let call = Collective::new(which, Side::Blocks(sent), Side::Blocks(received));
    Ok(Plan::new(comm, call.among(neighborhood.clone())))
}

fn repeated(blocks: usize, buffer: Buffer, count: Count, datatype: Datatype) -> Result<Blocks> {
    (0..blocks).map(|_| buffer.memory(count, datatype)).collect()
}

pub fn neighbor_allgather(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    comm: Comm,
) -> Result<Plan> {
    let sent = |blocks| repeated(blocks, sendbuf, sendcount, sendtype);
    let received = |blocks| blocks_at(even_places(blocks, recvcount), recvbuf, recvtype);
    plan(comm, Which::NeighborAllgather, &sent, &received)
}

pub fn neighbor_allgatherv(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcounts: Counts,
    displs: Displs,
    recvtype: Datatype,
    comm: Comm,
) -> Result<Plan> {
    let sent = |blocks| repeated(blocks, sendbuf, sendcount, sendtype);
    let received =
        |blocks| blocks_at(uneven_places(blocks, recvcounts, displs)?, recvbuf, recvtype);
    plan(comm, Which::NeighborAllgather, &sent, &received)
}

pub fn neighbor_alltoall(
    sendbuf: SendBuffer,
    sendcount: Count,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcount: Count,
    recvtype: Datatype,
    comm: Comm,
) -> Result<Plan> {
    let sent = |blocks| blocks_at(even_places(blocks, sendcount), sendbuf, sendtype);
    let received = |blocks| blocks_at(even_places(blocks, recvcount), recvbuf, recvtype);
    plan(comm, Which::NeighborAlltoall, &sent, &received)
}

pub fn neighbor_alltoallv(
    sendbuf: SendBuffer,
    sendcounts: Counts,
    sdispls: Displs,
    sendtype: Datatype,
    recvbuf: Buffer,
    recvcounts: Counts,
    rdispls: Displs,
    recvtype: Datatype,
    comm: Comm,
) -> Result<Plan> {
    let sent = |blocks| blocks_at(uneven_places(blocks, sendcounts, sdispls)?, sendbuf, sendtype);
    let received =
        |blocks| blocks_at(uneven_places(blocks, recvcounts, rdispls)?, recvbuf, recvtype);
    plan(comm, Which::NeighborAlltoall, &sent, &received)
}

pub fn neighbor_alltoallw(
    sendbuf: SendBuffer,
    sendcounts: Counts,
    sdispls: Array<Aint>,
    sendtypes: Array<Datatype>,
    recvbuf: Buffer,
    recvcounts: Counts,
    rdispls: Array<Aint>,
    recvtypes: Array<Datatype>,
    comm: Comm,
) -> Result<Plan> {
    let sent = |blocks| typed_blocks(blocks, sendbuf, sendcounts, sdispls.into(), sendtypes);
    let received = |blocks| typed_blocks(blocks, recvbuf, recvcounts, rdispls.into(), recvtypes);
    plan(comm, Which::NeighborAlltoall, &sent, &received)
}
