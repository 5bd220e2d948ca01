//! The ranks of one node meet, to share memory and to count the CPUs that they have between them.
//!
//! The node's first rank listens on an abstract socket, which leaves no file. Its name is random
//! and published through PMI, and only the same user's processes are let in.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use super::Pmi;
use super::text::to_hex;
use crate::protocol::wire::messages;
use crate::rank::channel::Channel;
use crate::rank::{Fabrics, Job, LinkError};
use crate::sys;

messages! {
    enum Greeting {
        0 => Follower { cpus: Vec<usize> },
        /// The node's memory is attached.
        1 => Leader { cores: usize },
    }
}

pub(super) struct Meeting {
    key: String,
    followers: usize,
    /// Held by the node's first rank.
    listener: Option<UnixListener>,
}

impl Meeting {
    /// Call this before a PMI barrier, and [`hold`](Self::hold) after it.
    pub(super) fn prepare(pmi: &Pmi, job: &Job) -> Result<Self, LinkError> {
        let node = job.node_of_rank[job.rank];
        let key = format!("node{node}");
        let followers = job.node_of_rank.iter().filter(|&&other| other == node).count() - 1;
        let mut listener = None;
        if !job.node_of_rank[..job.rank].contains(&node) {
            let name = format!("rmpi-node-{}", to_hex(&sys::random::<16>()?));
            listener = Some(UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?);
            pmi.put(&key, name.as_bytes())?;
        }
        Ok(Self { key, followers, listener })
    }

    /// Returns the node's memory, and tells `job` how crowded the machine is.
    pub(super) fn hold(self, pmi: &Pmi, job: &mut Job) -> Result<Option<OwnedFd>, LinkError> {
        job.ranks_on_machine = self.followers + 1;
        let mut memory = None;
        let Some(listener) = self.listener else {
            let address = SocketAddr::from_abstract_name(pmi.get(&self.key)?)?;
            let leader = Channel::new(UnixStream::connect_addr(&address).map_err(apart)?.into());
            leader.send(&Greeting::Follower { cpus: sys::allowed_cpus()? }, None)?;
            if let Greeting::Leader { cores } = leader.receive(&mut memory)? {
                job.cores_on_machine = cores;
            }
            return Ok(memory);
        };

        let mut all_cpus = BTreeSet::from_iter(sys::allowed_cpus()?);
        let quota = Some(job.cores_on_machine).filter(|&usable| usable < all_cpus.len());
        let mut followers = Vec::new();
        while followers.len() < self.followers {
            let (stream, _) = listener.accept()?;
            let peer = rustix::net::sockopt::socket_peercred(&stream);
            if peer.is_ok_and(|peer| peer.uid == rustix::process::geteuid()) {
                let follower = Channel::new(stream.into());
                if let Greeting::Follower { cpus } = follower.receive(&mut None)? {
                    all_cpus.extend(cpus);
                    followers.push(follower);
                }
            }
        }
        job.cores_on_machine = quota.unwrap_or(all_cpus.len());
        memory = (job.fabrics != Fabrics::Tcp).then(sys::node_memory).transpose()?;
        for follower in followers {
            let greeting = Greeting::Leader { cores: job.cores_on_machine };
            follower.send(&greeting, memory.as_ref().map(AsFd::as_fd))?;
        }
        Ok(memory)
    }
}

fn apart(error: io::Error) -> LinkError {
    LinkError::Setup(format!(
        "cannot reach this node's first rank ({error}): the ranks of a node must share a network \
         namespace"
    ))
}
