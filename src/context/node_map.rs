//! How a group's ranks lie on nodes.

use std::hash::Hash;

use foldhash::HashMap;

/// Nodes are numbered in the order of their lowest ranks.
pub(crate) struct NodeMap {
    node_of_rank: Vec<u32>,
    /// All ranks, node by node, and ascending within each.
    ranks_by_node: Vec<u32>,
    /// Where each node starts in `ranks_by_node`, and where the last ends.
    starts: Vec<u32>,
    leaders: Vec<u32>,
    my_node: usize,
    local_rank: usize,
    is_contiguous: bool,
}

impl NodeMap {
    /// From each rank's node under any name, as rank `me` sees it.
    pub(crate) fn new<N: Eq + Hash>(names: impl Iterator<Item = N>, me: usize) -> Self {
        let (mut numbers, mut leaders) = (HashMap::default(), Vec::new());
        let number = |(rank, name)| {
            *numbers.entry(name).or_insert_with(|| {
                leaders.push(rank);
                leaders.len() as u32 - 1
            })
        };
        let node_of_rank: Vec<u32> = (0..).zip(names).map(number).collect();
        let mut ranks_by_node: Vec<u32> = (0..node_of_rank.len() as u32).collect();
        ranks_by_node.sort_by_key(|&rank| node_of_rank[rank as usize]);
        let start_of =
            |node| ranks_by_node.partition_point(|&rank| node_of_rank[rank as usize] < node) as u32;
        let starts = (0..=leaders.len() as u32).map(start_of).collect();
        let local_rank =
            node_of_rank[..me].iter().filter(|&&node| node == node_of_rank[me]).count();
        let (my_node, is_contiguous) = (node_of_rank[me] as usize, node_of_rank.is_sorted());
        Self { node_of_rank, ranks_by_node, starts, leaders, my_node, local_rank, is_contiguous }
    }

    pub(crate) fn count(&self) -> usize {
        self.leaders.len()
    }

    pub(crate) fn my_node(&self) -> usize {
        self.my_node
    }

    /// This rank's index in [`members`](Self::members) of its node.
    pub(crate) fn local_rank(&self) -> usize {
        self.local_rank
    }

    pub(crate) fn node_of(&self, rank: usize) -> usize {
        self.node_of_rank[rank] as usize
    }

    /// Ascending.
    pub(crate) fn members(&self, node: usize) -> &[u32] {
        &self.ranks_by_node[self.starts[node] as usize..self.starts[node + 1] as usize]
    }

    /// Each node's lowest rank.
    pub(crate) fn leaders(&self) -> &[u32] {
        &self.leaders
    }

    /// Whether each node's ranks are consecutive.
    pub(crate) fn is_contiguous(&self) -> bool {
        self.is_contiguous
    }
}
