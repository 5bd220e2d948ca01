//! Joins a job under another launcher, through PMI-1 or PMIx.

mod bootstrap;
mod door;
mod node;
mod pmi1;
mod pmix;
mod relayed;
mod text;

use std::os::fd::OwnedFd;
use std::sync::Arc;

pub(super) use bootstrap::Bootstrap;
pub use node::Neighbors;
pub use relayed::Relayed;

use self::bootstrap::Place;
use super::{Job, LinkError};
use crate::node_map::number_densely;
use crate::protocol::wire::Wire;

/// The key of a rank's address, as released programs spell it.
pub(super) const ADDRESS_KEY: &str = "card";

/// Speaks PMI-1 on `socket`, or PMIx without one.
pub(super) fn connect(socket: Option<OwnedFd>) -> Result<Arc<dyn Bootstrap>, LinkError> {
    Ok(match socket {
        Some(socket) => Arc::new(pmi1::Pmi1::connect(socket)?),
        None => Arc::new(pmix::Pmix::connect()?),
    })
}

/// Blocks until every rank has called it. Returns the node's memory too.
pub(super) fn join(
    pmi: &(dyn Bootstrap + 'static),
) -> Result<(Job, Option<OwnedFd>, Neighbors), LinkError> {
    let Place { rank, size, app, daemon_pid } = pmi.place();
    let mut job = Job { rank, size, app, tracer_pid: daemon_pid, ..Job::alone()? };
    job.node_of_rank = match pmi.node_map()? {
        Some(nodes) => number_densely(nodes.into_iter()),
        None => number_densely(pmi.allgather("host", job.processor_name.as_bytes())?.into_iter()),
    };
    let node_count = job.node_of_rank.iter().max().map_or(1, |&last| last as usize + 1);
    job.fabrics.check_nodes(node_count)?;
    job.network.loopback_only = node_count == 1;

    let meeting = node::Meeting::prepare(pmi, &job)?;
    if rank == 0 {
        let mut identity = Vec::new();
        (job.id, job.secret).put(&mut identity);
        pmi.put("job", &identity)?;
    }
    pmi.fence()?;
    (job.id, job.secret) = Wire::take(&mut &pmi.get(0, "job")?[..])?;
    let (memory, neighbors) = meeting.hold(pmi, &mut job)?;
    Ok((job, memory, neighbors))
}

/// The ranks' addresses, which stay with the launcher until one is needed.
#[derive(Clone)]
pub struct AddressBook(Arc<dyn Bootstrap>);

impl AddressBook {
    pub(super) fn new(pmi: Arc<dyn Bootstrap>) -> Self {
        Self(pmi)
    }

    /// Publishes this rank's address, and blocks until all ranks have.
    pub fn publish(&self, address: &[u8]) -> Result<(), LinkError> {
        self.0.publish(ADDRESS_KEY, address)
    }

    /// Asks the launcher, and blocks for its answer. It may fail once all ranks have finished.
    pub fn fetch(&self, rank: usize) -> Result<Vec<u8>, LinkError> {
        self.0.fetch(ADDRESS_KEY, rank)
    }
}
