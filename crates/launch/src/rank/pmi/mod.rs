//! Joins a job under `srun --mpi=pmi2` or Hydra's `mpiexec`, through PMI-1.

mod client;
mod node;
mod text;

use std::os::fd::OwnedFd;

pub(super) use client::Pmi;

use super::job::setting;
use super::{Job, LinkError};
use crate::node_map::{RANKS_MAX, number_densely};
use crate::protocol::wire::Wire;
use crate::sys;

/// Blocks until every rank has called it. Returns the node's memory too.
pub(super) fn join(socket: OwnedFd) -> Result<(Pmi, Job, Option<OwnedFd>), LinkError> {
    let mut job = Job::alone()?;
    let number = |name| {
        setting(name, str::parse::<usize>)?
            .ok_or_else(|| LinkError::Setup(format!("PMI_FD is set, but {name} is not")))
    };
    let (rank, size) = (number("PMI_RANK")?, number("PMI_SIZE")?);
    if rank >= size || size > RANKS_MAX {
        return Err(LinkError::Setup(format!("PMI_RANK is {rank}, but PMI_SIZE is {size}")));
    }
    sys::raise_descriptor_limit();
    // The process that made the socket pair started all the node's ranks.
    let maker = rustix::net::sockopt::socket_peercred(&socket).ok();
    job.tracer_pid = maker.map(|maker| maker.pid.as_raw_pid().cast_unsigned());

    let pmi = Pmi::connect(socket, rank, size)?;
    (job.rank, job.size, job.app) = (rank, size, pmi.app_number()?);
    job.node_of_rank = nodes(&pmi, &job)?;
    let node_count = job.node_of_rank.iter().max().map_or(1, |&last| last as usize + 1);
    job.fabrics.check_nodes(node_count)?;
    job.network.loopback_only = node_count == 1;

    let meeting = node::Meeting::prepare(&pmi, &job)?;
    if rank == 0 {
        let mut identity = Vec::new();
        (job.id, job.secret).put(&mut identity);
        pmi.put("job", &identity)?;
    }
    pmi.barrier()?;
    (job.id, job.secret) = Wire::take(&mut &pmi.get("job")?[..])?;
    let memory = meeting.hold(&pmi, &mut job)?;
    Ok((pmi, job, memory))
}

/// Asks the launcher for the placement; where it has none to give, ranks compare host names.
fn nodes(pmi: &Pmi, job: &Job) -> Result<Vec<u32>, LinkError> {
    let mapping = pmi.get_text("PMI_process_mapping")?;
    Ok(match mapping.and_then(|mapping| text::parse_mapping(&mapping, job.size)) {
        Some(nodes) => number_densely(nodes.into_iter()),
        None => number_densely(pmi.allgather("host", job.processor_name.as_bytes())?.into_iter()),
    })
}
