//! Who each peer is.
//!
//! The engine reads this under its own lock, so nobody enters the engine while holding this one.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use rmpi_launch::rank::Job;
use rmpi_launch::survival::ProcessId;

use crate::fabric::Peer;

/// Who a peer is, in terms that mean the same to every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Process {
    pub(crate) job: u64,
    pub(crate) rank: u32,
    /// Among its job's nodes.
    pub(crate) node: u32,
}

impl Process {
    pub(crate) fn id(self) -> ProcessId {
        ProcessId { job: self.job, rank: self.rank as usize }
    }
}

/// A process of another job.
pub(crate) struct ForeignPeer {
    pub(super) process: Process,
    pub(super) host: String,
    /// Its job goes on if it dies.
    pub(super) is_expendable: bool,
    /// A `disconnect` has included it since it was last introduced.
    pub(super) has_left: AtomicBool,
}

/// Keeps the foreign peers among some peers from being forgotten.
#[derive(Clone, Default)]
pub(crate) struct Hold(pub(super) Vec<Arc<ForeignPeer>>);

/// The job's own ranks are the first peers, and foreign peers follow.
pub(crate) struct Directory {
    job: u64,
    survives: bool,
    node_of_rank: Box<[u32]>,
    table: RwLock<Table>,
}

struct Table {
    /// By node of this job. Empty if it is not known.
    hosts: Vec<String>,
    foreign_peers: Vec<Option<Arc<ForeignPeer>>>,
}

impl Directory {
    pub(super) fn new(job: &Job) -> Self {
        let directory = Self {
            job: job.id,
            survives: job.survives,
            node_of_rank: job.node_of_rank[..].into(),
            table: RwLock::new(Table { hosts: Vec::new(), foreign_peers: Vec::new() }),
        };
        directory.name_host(job.rank, &job.processor_name);
        directory
    }

    /// Records where `rank` of this job runs, with the rest of its node.
    pub(crate) fn name_host(&self, rank: usize, host: &str) {
        let (node, hosts) = (self.node_of_rank[rank] as usize, &mut self.write().hosts);
        hosts.resize(hosts.len().max(node + 1), String::new());
        hosts[node] = host.to_owned();
    }

    pub(super) fn process(&self, peer: Peer) -> Process {
        match self.node_of_rank.get(peer.index()) {
            Some(&node) => Process { job: self.job, rank: peer.index() as u32, node },
            None => self.foreign(peer).expect("a peer in use is held").process,
        }
    }

    /// Who `peer` is, if its job goes on when it dies.
    pub(super) fn expendable(&self, peer: Peer) -> Option<ProcessId> {
        match self.foreign(peer) {
            Some(foreign) => foreign.is_expendable.then(|| foreign.process.id()),
            None => (self.survives && peer.index() < self.node_of_rank.len())
                .then(|| self.process(peer).id()),
        }
    }

    /// The peer that is this process, if there is one.
    pub(super) fn find(&self, process: ProcessId) -> Option<Peer> {
        let size = self.node_of_rank.len();
        if process.job == self.job {
            return (process.rank < size).then(|| Peer::new(process.rank));
        }
        let is_it = |it: &Option<Arc<ForeignPeer>>| {
            it.as_ref().is_some_and(|it| it.process.id() == process)
        };
        self.read().foreign_peers.iter().position(is_it).map(|index| Peer::new(size + index))
    }

    /// A peer in words, such as `rank 3 (host)`.
    pub(crate) fn describe(&self, peer: Peer) -> String {
        if let Some(foreign) = self.foreign(peer) {
            let ForeignPeer { process: Process { job, rank, .. }, host, .. } = &*foreign;
            return format!("rank {rank} of job {job:x} ({host})");
        }
        let (rank, table) = (peer.index(), self.read());
        match self.node_of_rank.get(rank).and_then(|&node| table.hosts.get(node as usize)) {
            Some(host) if !host.is_empty() => format!("rank {rank} ({host})"),
            _ => format!("rank {rank}"),
        }
    }

    pub(crate) fn rank_in_its_job(&self, peer: Peer) -> usize {
        self.foreign(peer).map_or(peer.index(), |foreign| foreign.process.rank as usize)
    }

    #[inline]
    pub(crate) fn hold<'a>(&self, peers: impl Iterator<Item = &'a Peer>) -> Hold {
        Hold(peers.filter_map(|&peer| self.foreign(peer)).collect())
    }

    #[inline]
    pub(super) fn foreign(&self, peer: Peer) -> Option<Arc<ForeignPeer>> {
        let index = peer.index().checked_sub(self.node_of_rank.len())?;
        self.read().foreign_peers.get(index)?.clone()
    }

    /// Gives `foreign` the lowest vacant peer.
    pub(super) fn add(&self, foreign: Arc<ForeignPeer>, lowest_vacant: &mut usize) -> Peer {
        let foreign_peers = &mut self.write().foreign_peers;
        let vacant =
            (*lowest_vacant..).find(|&index| foreign_peers.get(index).is_none_or(Option::is_none));
        let index = vacant.expect("the table ends somewhere");
        foreign_peers.resize(foreign_peers.len().max(index + 1), None);
        (foreign_peers[index], *lowest_vacant) = (Some(foreign), index + 1);
        Peer::new(self.node_of_rank.len() + index)
    }

    pub(super) fn remove(&self, peer: Peer) {
        self.write().foreign_peers[peer.index() - self.node_of_rank.len()] = None;
    }

    pub(crate) fn has_had_foreign_peers(&self) -> bool {
        !self.read().foreign_peers.is_empty()
    }

    /// The foreign peers that no communicator or group has.
    pub(super) fn unheld_foreign_peers(&self) -> Vec<(Peer, Arc<ForeignPeer>)> {
        let table = self.read();
        let slots = (self.node_of_rank.len()..).zip(&table.foreign_peers);
        let foreign_peers =
            slots.filter_map(|(index, foreign)| Some((Peer::new(index), foreign.as_ref()?)));
        let unheld = foreign_peers.filter(|(_, foreign)| Arc::strong_count(foreign) == 1);
        unheld.map(|(peer, foreign)| (peer, foreign.clone())).collect()
    }

    fn read(&self) -> RwLockReadGuard<'_, Table> {
        self.table.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Table> {
        self.table.write().unwrap_or_else(PoisonError::into_inner)
    }
}
