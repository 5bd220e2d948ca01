//! What the head knows of one job.

use std::collections::HashSet;
use std::rc::Rc;

use crate::protocol::tree::{Plan, ROOT};

#[derive(Clone, Default)]
pub(super) struct RankState {
    pub(super) node: u32,
    pub(super) claimed: bool,
    pub(super) finished: bool,
    /// It has reported its own failure, so its exit status adds nothing.
    pub(super) aborted: bool,
    pub(super) gone: bool,
    /// It hears of deaths.
    pub(super) watches: bool,
    /// The job would survive its death.
    pub(super) is_expendable: bool,
    /// It has died so, and counts as finished.
    pub(super) is_dead: bool,
    pub(super) address: Option<Vec<u8>>,
}

/// A rank that waits to hear whether its spawn has worked.
#[derive(Clone, Copy)]
pub(super) struct Caller {
    pub(super) job: usize,
    pub(super) rank: usize,
    pub(super) request: u64,
}

#[derive(Default)]
pub(super) struct Job {
    pub(super) ranks: Vec<RankState>,
    pub(super) host_of_node: Vec<usize>,
    pub(super) virtual_nodes: bool,
    pub(super) loopback_only: bool,
    /// The plan, until every host's daemon is ready for it.
    pub(super) unlaunched: Option<Box<Plan>>,
    pub(super) awaited_hosts: HashSet<usize>,
    /// The rank that spawned this job, until every new rank has claimed its link.
    pub(super) caller: Option<Caller>,
    /// Its spawn was refused, so what becomes of its ranks does not matter.
    pub(super) cancelled: bool,
    /// A rank that exited without ever claiming its link.
    pub(super) absentee: Option<usize>,
    /// If it survives its ranks.
    pub(super) recipe: Option<Rc<Plan>>,
    /// For a replacement: the number of the job that it joins, and the rank there that it stands for.
    pub(super) stands_for: Option<(usize, usize)>,
    /// Its ranks have been told that all have finished.
    pub(super) is_closed: bool,
    /// How many ranks have reached each stage.
    pub(super) claimed: usize,
    pub(super) addresses_heard: usize,
    pub(super) watchers: usize,
    pub(super) finished: usize,
    pub(super) gone: usize,
}

impl Job {
    pub(super) fn new(plan: Plan, node_of_rank: &[u32], caller: Option<Caller>) -> Self {
        Self {
            ranks: node_of_rank
                .iter()
                .map(|&node| RankState {
                    node,
                    is_expendable: plan.slot.is_some(),
                    ..RankState::default()
                })
                .collect(),
            host_of_node: plan.host_of_node.clone(),
            virtual_nodes: plan.virtual_nodes,
            loopback_only: plan.network.loopback_only,
            recipe: plan.survives.then(|| Rc::new(plan.clone())),
            unlaunched: Some(Box::new(plan)),
            caller,
            ..Self::default()
        }
    }

    /// The process that an embedded head lives in.
    pub(super) fn adopted(loopback_only: bool) -> Self {
        let ranks = vec![RankState::default()];
        Self { ranks, host_of_node: vec![ROOT], loopback_only, ..Self::default() }
    }

    pub(super) fn size(&self) -> usize {
        self.ranks.len()
    }

    pub(super) fn host_of(&self, rank: usize) -> usize {
        self.host_of_node[self.ranks[rank].node as usize]
    }

    /// Each rank that is left, with its host.
    pub(super) fn living(&self) -> impl Iterator<Item = (usize, usize)> {
        (0..self.size())
            .filter(|&rank| !self.ranks[rank].gone)
            .map(|rank| (rank, self.host_of(rank)))
    }
}
