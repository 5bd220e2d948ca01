//! Splits a call into a node phase and a leader phase.

use super::blocks::even;
use super::scratch::Scratch;
use super::select;
use crate::context::NodeMap;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// How a call's members lie on nodes.
pub(super) enum Shape<'c> {
    OneNode,
    /// Nodes offer no short cut.
    Flat,
    /// Several nodes, some with several ranks.
    Nested(&'c NodeMap),
}

impl<'c> Shape<'c> {
    #[inline]
    pub(super) fn of(round: Round<'c>) -> Self {
        let context = round.context();
        let map = context.nodes();
        // The map describes the whole communicator, not a call among some of its ranks.
        if round.size() != context.size() || round.size() == map.count() || !select::uses_nodes() {
            Self::Flat
        } else if map.count() == 1 {
            Self::OneNode
        } else {
            Self::Nested(map)
        }
    }

    /// Combining each node's values first keeps rank order only if its ranks are consecutive.
    #[inline]
    pub(super) fn of_reduction(round: Round<'c>, reducer: &dyn Reducer) -> Self {
        match Self::of(round) {
            Self::Nested(map) if !map.is_contiguous() && !reducer.is_commutative() => Self::Flat,
            shape => shape,
        }
    }
}

/// A node's leader, as the node phase numbers its members.
pub(super) const LEADER: usize = 0;

/// The node phase: the call among the ranks of this node.
pub(super) fn within_node<'c>(round: Round<'c>, map: &'c NodeMap) -> Round<'c> {
    round.among(map.members(map.my_node()), map.local_rank())
}

/// The leader phase, whose members are numbered as their nodes are. `None` on other ranks.
pub(super) fn among_leaders<'c>(round: Round<'c>, map: &'c NodeMap) -> Option<Round<'c>> {
    (map.local_rank() == LEADER).then(|| round.among(map.leaders(), map.my_node()))
}

/// The leader of the node that holds `rank`.
pub(super) fn leader_of(map: &NodeMap, rank: usize) -> usize {
    map.leaders()[map.node_of(rank)] as usize
}

/// The ranks listed node by node, the order in which leaders hold their blocks.
pub(super) struct NodeOrder<'c> {
    map: &'c NodeMap,
    /// For each node and for the end, as `usize`: how many ranks come before.
    starts: Scratch,
}

impl<'c> NodeOrder<'c> {
    pub(super) fn new(map: &'c NodeMap) -> Self {
        let mut starts = Scratch::new((map.count() + 1) * size_of::<usize>());
        let table: &mut [usize] = bytemuck::cast_slice_mut(&mut starts);
        table[0] = 0;
        for node in 0..map.count() {
            table[node + 1] = table[node] + map.members(node).len();
        }
        Self { map, starts }
    }

    /// How many ranks the nodes before `node` hold.
    pub(super) fn start(&self, node: usize) -> usize {
        bytemuck::cast_slice(&self.starts)[node]
    }

    fn ranks(&self) -> impl Iterator<Item = usize> {
        (0..self.map.count()).flat_map(|node| self.map.members(node)).map(|&rank| rank as usize)
    }

    pub(super) fn sort_by_rank(&self, by_node: &[u8], by_rank: &mut [u8], block_bytes: usize) {
        for (at, rank) in self.ranks().enumerate() {
            by_rank[even(rank, block_bytes)].copy_from_slice(&by_node[even(at, block_bytes)]);
        }
    }

    pub(super) fn sort_by_node(&self, by_rank: &[u8], by_node: &mut [u8], block_bytes: usize) {
        for (at, rank) in self.ranks().enumerate() {
            by_node[even(at, block_bytes)].copy_from_slice(&by_rank[even(rank, block_bytes)]);
        }
    }
}
