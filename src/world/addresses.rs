//! A rank's address record, and the fetching of other ranks' from a launcher's store.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, Weak};

use rmpi_launch::rank::{AddressBook, Job};

use crate::context::{RankState, pack, unpack};
use crate::fabric::tcp;
use crate::locked::MutexExt;

/// What a rank says of ofi.
#[derive(PartialEq, Eq)]
pub(super) enum Bid {
    /// It has not tried.
    None,
    Address(Vec<u8>),
    Refusal(String),
}

impl Bid {
    /// Empty if there is none.
    pub(super) fn address(&self) -> &[u8] {
        if let Self::Address(address) = self { address } else { &[] }
    }
}

/// What a rank publishes.
pub(super) struct Record<'a> {
    /// Only a node's first rank names its host, for the others' error messages.
    pub(super) host: &'a [u8],
    /// In the form of tcp, or of the program's own fabric. Empty if the job has neither.
    pub(super) address: &'a [u8],
    pub(super) bid: Bid,
}

impl<'a> Record<'a> {
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        match &self.bid {
            Bid::None => pack([self.host, self.address]),
            Bid::Address(ofi) => pack([self.host, self.address, ofi]),
            Bid::Refusal(why) => pack([self.host, self.address, &[], why.as_bytes()]),
        }
    }

    pub(super) fn parse(bytes: &'a [u8], rank: usize) -> Result<Self, String> {
        let (host, address, bid) = match unpack(bytes).as_deref() {
            Some(&[host, address]) => (host, address, Bid::None),
            Some(&[host, address, ofi]) => (host, address, Bid::Address(ofi.to_vec())),
            Some(&[host, address, _, why]) => {
                (host, address, Bid::Refusal(String::from_utf8_lossy(why).into_owned()))
            }
            _ => return Err(format!("rank {rank} was built with another version of rmpi")),
        };
        Ok(Self { host, address, bid })
    }

    /// Every rank's.
    pub(super) fn parse_all(records: &'a [Vec<u8>]) -> Result<Vec<Self>, String> {
        records.iter().enumerate().map(|(rank, bytes)| Self::parse(bytes, rank)).collect()
    }
}

/// The first rank of each node, by node.
pub(super) fn leaders(job: &Job) -> Vec<usize> {
    let mut leaders = Vec::new();
    for (rank, &node) in job.node_of_rank.iter().enumerate() {
        if node as usize == leaders.len() {
            leaders.push(rank);
        }
    }
    leaders
}

/// Fetches a rank's record when it is first dialed, and a host's name at the first contact with it.
pub(super) struct OnDemand {
    book: AddressBook,
    node_of_rank: Vec<u32>,
    leaders: Vec<usize>,
    hosts: Mutex<Hosts>,
}

#[derive(Default)]
struct Hosts {
    by_leader: HashMap<usize, String>,
    /// A peer may call before the rank has its state.
    rank_state: Weak<RankState>,
}

impl OnDemand {
    pub(super) fn new(book: AddressBook, job: &Job) -> Self {
        let node_of_rank = job.node_of_rank.clone();
        Self { book, node_of_rank, leaders: leaders(job), hosts: Mutex::default() }
    }

    /// Has hosts named in the directory of `rank_state`, both those met and those to come.
    pub(super) fn name_hosts_in(&self, rank_state: &Arc<RankState>) {
        let mut hosts = self.hosts.locked();
        hosts.rank_state = Arc::downgrade(rank_state);
        for (&leader, host) in &hosts.by_leader {
            rank_state.directory().name_host(leader, host);
        }
    }

    fn read<T>(&self, rank: usize, part: impl FnOnce(Record<'_>) -> T) -> io::Result<T> {
        tracing::debug!(peer = rank, "fetching an address");
        let bytes = self.book.fetch(rank).map_err(io::Error::other)?;
        Record::parse(&bytes, rank).map(part).map_err(io::Error::other)
    }
}

impl tcp::AddressBook for OnDemand {
    fn address(&self, rank: u32) -> io::Result<Vec<u8>> {
        self.meet(rank);
        self.read(rank as usize, |record| record.address.to_vec())
    }

    fn meet(&self, rank: u32) {
        let Some(&node) = self.node_of_rank.get(rank as usize) else { return };
        let (leader, mut hosts) = (self.leaders[node as usize], self.hosts.locked());
        // Without the name, an error still has the rank.
        if !hosts.by_leader.contains_key(&leader)
            && let Ok(host) =
                self.read(leader, |record| String::from_utf8_lossy(record.host).into_owned())
        {
            if let Some(rank_state) = hosts.rank_state.upgrade() {
                rank_state.directory().name_host(leader, &host);
            }
            hosts.by_leader.insert(leader, host);
        }
    }
}
