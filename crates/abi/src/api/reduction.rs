//! Collectives that combine data, and their operators.

use rmpi::Root;
use rmpi::abi_support::{Collective, CollectiveKind as Which, List, Memory, Side};

use super::collective::Party;
use crate::object::datatype::too_large;
use crate::prelude::*;

pub fn reduce(
    sendbuf: SendBuffer,
    recvbuf: Buffer,
    count: Count,
    datatype: Datatype,
    op: Op,
    root: i32,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let part = party.part(root)?;
    // A rank that takes no part need not give an operator.
    let operator = if part.root == Root::Local { SUM.on(INT) } else { op.on(datatype) }?;
    let input = party.own_in(&part, sendbuf, count, datatype)?;
    let output = if part.is_root { recvbuf.memory(count, datatype)? } else { Memory::EMPTY };
    let call = Collective::new(Which::Reduce, input.into(), Side::Whole(output));
    Ok(Plan::new(party.comm, call.with(operator).rooted(part.root)))
}

pub fn allreduce(
    sendbuf: SendBuffer,
    recvbuf: Buffer,
    count: Count,
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Result<Plan> {
    let party = Party::of(comm)?;
    let (input, output) = (party.own(sendbuf, count, datatype)?, recvbuf.memory(count, datatype)?);
    let call = Collective::new(Which::Allreduce, input.into(), Side::Whole(output));
    Ok(Plan::new(party.comm, call.with(op.on(datatype)?)))
}

pub fn reduce_scatter_block(
    sendbuf: SendBuffer,
    recvbuf: Buffer,
    recvcount: Count,
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Result<Plan> {
    let counts = std::iter::repeat_n(recvcount, comm.get()?.core()?.size());
    scatter_reduced(sendbuf, recvbuf, &List::from_iter(counts), datatype, op, comm)
}

pub fn reduce_scatter(
    sendbuf: SendBuffer,
    recvbuf: Buffer,
    recvcounts: Counts,
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Result<Plan> {
    let counts = List::from_iter(recvcounts.iter(comm.get()?.core()?.size())?);
    scatter_reduced(sendbuf, recvbuf, &counts, datatype, op, comm)
}

fn scatter_reduced(
    sendbuf: SendBuffer,
    recvbuf: Buffer,
    counts: &[Count],
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Result<Plan> {
    let (party, mut total) = (Party::of(comm)?, 0_i64);
    let mut starts = List::with_capacity(counts.len() + 1);
    starts.push(0);
    for &count in counts {
        total = total.checked_add(length(count)? as i64).ok_or_else(too_large)?;
        starts.push(datatype.get()?.bytes_of(total)? as usize);
    }
    // In place, the operand is copied before its start is overwritten.
    let input =
        party.own(sendbuf, total, datatype)?.map_or_else(|| recvbuf.memory(total, datatype), Ok)?;
    let output = recvbuf.memory(counts[party.rank], datatype)?;
    let call =
        Collective::new(Which::ReduceScatterv, Side::Cut(input, starts), Side::Whole(output));
    Ok(Plan::new(party.comm, call.with(op.on(datatype)?)))
}

pub fn scan(
    sendbuf: SendBuffer,
    recvbuf: Buffer,
    count: Count,
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Result<Plan> {
    let party = comm.get()?.intra().and(Party::of(comm))?;
    let (input, output) = (party.own(sendbuf, count, datatype)?, recvbuf.memory(count, datatype)?);
    let call = Collective::new(Which::Scan, input.into(), Side::Whole(output));
    Ok(Plan::new(party.comm, call.with(op.on(datatype)?)))
}

pub fn exscan(
    sendbuf: SendBuffer,
    recvbuf: Buffer,
    count: Count,
    datatype: Datatype,
    op: Op,
    comm: Comm,
) -> Result<Plan> {
    let party = comm.get()?.intra().and(Party::of(comm))?;
    let input = party.own(sendbuf, count, datatype)?;
    let output = if party.rank == 0 && input.is_some() {
        Memory::EMPTY
    } else {
        recvbuf.memory(count, datatype)?
    };
    let call = Collective::new(Which::Exscan, input.into(), Side::Whole(output));
    Ok(Plan::new(party.comm, call.with(op.on(datatype)?)))
}

pub fn reduce_local(
    inbuf: SendBuffer,
    inoutbuf: Buffer,
    count: Count,
    datatype: Datatype,
    op: Op,
) -> Result<()> {
    let (left, right) = (inbuf.memory(count, datatype)?, inoutbuf.memory(count, datatype)?);
    match **op.get()? {
        Reduction::Custom { ref function, .. }
            if !inbuf.is_on_device() && !inoutbuf.is_on_device() =>
        {
            function.apply(inbuf, inoutbuf, count, datatype.get()?)
        }
        _ => op.on(datatype)?.prepend(&left, &right),
    }
    Ok(())
}

pub fn op_create(user_fn: UserFunction, commute: i32, op: Out<Op>) -> Result<()> {
    Reduction::create(user_fn.operator(), commute, op)
}

pub fn op_free(op: InOut<Op>) -> Result<()> {
    op.freeable()?;
    op.take().map(drop)
}

pub fn op_commutative(op: Op, commute: Out<i32>) -> Result<()> {
    commute.set(i32::from(match **op.get()? {
        Reduction::Custom { is_commutative, .. } => is_commutative,
        Reduction::Predefined => op != REPLACE && op != NO_OP,
    }))
}
