//! The ranks of one node meet, to share memory and to count the CPUs that they have between them.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use super::Bootstrap;
use super::door::{self, Door};
use crate::protocol::spare::network_namespace;
use crate::protocol::wire::messages;
use crate::rank::channel::Channel;
use crate::rank::link::LOCAL_SOCKETS;
use crate::rank::{Job, LinkError};
use crate::sys;

messages! {
    enum Greeting {
        0 => Follower { cpus: Vec<usize> },
        /// The node's memory is attached. Ranks that are `apart` have no loopback in common.
        1 => Leader { cores: usize, apart: Option<bool>, network: Option<u64> },
        /// Where ranks are apart, each follower asks for sockets until it has enough.
        2 => AskSocket,
        /// One of the leader's network namespace is attached.
        3 => Socket,
        4 => Enough,
    }
}

/// A rank's connections from its node's meeting. The *leader* is the node's first rank.
#[derive(Debug, Default)]
pub struct Neighbors {
    /// To the leader, unless this rank is that.
    pub leader: Option<UnixStream>,
    /// From the leader to each other rank, in any order.
    pub followers: Vec<UnixStream>,
    /// Datagram sockets of the leader's network namespace, if this rank is in another.
    pub(in crate::rank) local_sockets: Vec<OwnedFd>,
}

pub(super) struct Meeting {
    key: String,
    leader: usize,
    followers: usize,
    /// Held by the leader.
    door: Option<Door>,
}

impl Meeting {
    /// Call this before a fence, and [`hold`](Self::hold) after it.
    pub(super) fn prepare(pmi: &dyn Bootstrap, job: &Job) -> Result<Self, LinkError> {
        let node = job.node_of_rank[job.rank];
        let key = format!("node{node}");
        let mut ranks = (0..job.size).filter(|&rank| job.node_of_rank[rank] == node);
        let leader = ranks.next().expect("a rank is on its own node");
        let door = (leader == job.rank).then(Door::open).transpose()?;
        if let Some(door) = &door {
            pmi.put(&key, door.name().as_bytes())?;
        }
        Ok(Self { key, leader, followers: ranks.count(), door })
    }

    /// Returns the node's memory, and tells `job` how crowded the machine is.
    pub(super) fn hold(
        self,
        pmi: &dyn Bootstrap,
        job: &mut Job,
    ) -> Result<(Option<OwnedFd>, Neighbors), LinkError> {
        job.ranks_on_machine = self.followers + 1;
        match self.door {
            Some(door) => lead(door, self.followers, job),
            None => follow(&String::from_utf8_lossy(&pmi.get(self.leader, &self.key)?), job),
        }
    }
}

fn follow(door: &str, job: &mut Job) -> Result<(Option<OwnedFd>, Neighbors), LinkError> {
    let (leader, mut memory) = (Channel::new(door::enter(door)?.into()), None);
    leader.send(&Greeting::Follower { cpus: sys::allowed_cpus()? }, None)?;
    let mut local_sockets = Vec::new();
    if let Greeting::Leader { cores, apart, network } = leader.receive(&mut memory)? {
        job.cores_on_machine = cores;
        if apart == Some(true) {
            job.network.loopback_only = false;
            let wanted = if network == Some(network_namespace()) { 0 } else { LOCAL_SOCKETS };
            for _ in 0..wanted {
                leader.send(&Greeting::AskSocket, None)?;
                let mut socket = None;
                leader.receive::<Greeting>(&mut socket)?;
                local_sockets.extend(socket);
            }
            leader.send(&Greeting::Enough, None)?;
        }
    }
    let leader = Some(leader.into_socket().into());
    Ok((memory, Neighbors { leader, followers: Vec::new(), local_sockets }))
}

fn lead(
    mut door: Door,
    count: usize,
    job: &mut Job,
) -> Result<(Option<OwnedFd>, Neighbors), LinkError> {
    let mut all_cpus = BTreeSet::from_iter(sys::allowed_cpus()?);
    let quota = Some(job.cores_on_machine).filter(|&usable| usable < all_cpus.len());
    let mut followers = Vec::new();
    while followers.len() < count {
        let follower = Channel::new(door.admit()?.into());
        if let Greeting::Follower { cpus } = follower.receive(&mut None)? {
            all_cpus.extend(cpus);
            followers.push(follower);
        }
    }
    let apart = door.has_had_outsiders();
    // Its files go before any rank's program can end the job.
    drop(door);
    job.cores_on_machine = quota.unwrap_or(all_cpus.len());
    job.network.loopback_only &= !apart;
    let memory = job.fabrics.has_shm().then(sys::node_memory).transpose()?;
    let (cores, network) = (job.cores_on_machine, Some(network_namespace()));
    for follower in &followers {
        let greeting = Greeting::Leader { cores, apart: Some(apart), network };
        follower.send(&greeting, memory.as_ref().map(AsFd::as_fd))?;
        while apart && matches!(follower.receive(&mut None)?, Greeting::AskSocket) {
            follower.send(&Greeting::Socket, Some(sys::socket::datagram()?.as_fd()))?;
        }
    }
    let followers = followers.into_iter().map(|follower| follower.into_socket().into()).collect();
    Ok((memory, Neighbors { followers, ..Neighbors::default() }))
}
