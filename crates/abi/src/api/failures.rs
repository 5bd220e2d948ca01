//! The calls of ULFM, which `mpi-ext.h` declares.

use rmpi::abi_support;

use crate::object::request::Agreeing;
use crate::prelude::*;

pub fn x_comm_revoke(comm: Comm) -> Result<()> {
    comm.get()?.core().map(rmpi::Comm::revoke)
}

pub fn x_comm_is_revoked(comm: Comm, flag: Out<i32>) -> Result<()> {
    flag.set(comm.get()?.core()?.is_revoked().into())
}

pub fn x_comm_get_failed(comm: Comm, failedgrp: Out<Group>) -> Result<()> {
    let comm = comm.get()?;
    let failed = abi_support::failed_group(comm.core()?)?;
    failedgrp.set(Members::handle_of(failed, comm.session.clone()))
}

pub fn x_comm_ack_failed(comm: Comm, num_to_ack: i32, num_acked: Out<i32>) -> Result<()> {
    num_acked.set(comm.get()?.core()?.acknowledge_failures(length(num_to_ack)?) as i32)
}

#[track_caller]
pub fn x_comm_agree(comm: Comm, flag: InOut<i32>) -> Result<()> {
    Agreeing::report(comm.get()?.core()?.agree(flag.get()? as u32)?, flag)
}

#[track_caller]
pub fn x_comm_iagree(comm: Comm, flag: InOut<i32>, request: Out<Request>) -> Result<()> {
    let comm = comm.get()?;
    request.check()?;
    let ticket = abi_support::start_agreement(comm.core()?, flag.get()? as u32);
    request.set(Operation::request(Some(comm), Agreeing { ticket, flag: flag.for_later() }))
}

#[track_caller]
pub fn x_comm_shrink(comm: Comm, newcomm: Out<Comm>) -> Result<()> {
    let parent = comm.get()?;
    newcomm.set(COMM_NULL)?;
    newcomm.set(parent.derive(Some(parent.core()?.shrink()?), None))
}
