//! Which node each rank runs on, in a few bytes for any regular placement.

use crate::protocol::wire::{Malformed, record};

/// The most ranks in a job: it bounds what a short description can be made to expand to.
pub(crate) const RANKS_MAX: usize = 1 << 24;

record! {
    /// `per_node` consecutive ranks on each of `nodes` consecutive nodes, `rounds` times over.
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub(crate) struct Block {
        pub first_node: u32,
        pub nodes: u32,
        pub per_node: u32,
        pub rounds: u32,
    }
}

impl Block {
    /// The node of each of the block's ranks.
    pub(crate) fn ranks(self) -> impl Iterator<Item = u32> + Clone {
        (0..self.rounds)
            .flat_map(move |_| self.first_node..self.first_node.saturating_add(self.nodes))
            .flat_map(move |node| std::iter::repeat_n(node, self.per_node as usize))
    }

    /// Whether it holds ranks, so that walking it makes progress.
    pub(crate) fn is_sound(&self) -> bool {
        self.nodes > 0
            && self.per_node > 0
            && self.rounds > 0
            && self.first_node.checked_add(self.nodes).is_some()
    }
}

record! {
    #[derive(Clone, Debug, PartialEq)]
    pub(crate) struct NodeMap {
        blocks: Vec<Block>,
    }
}

impl NodeMap {
    pub(crate) fn new(node_of_rank: &[u32]) -> Self {
        let runs = node_of_rank.chunk_by(|a, b| a == b).map(|run| Block {
            first_node: run[0],
            nodes: 1,
            per_node: run.len() as u32,
            rounds: 1,
        });
        let mut blocks: Vec<Block> = runs.collect();
        blocks.dedup_by(|next, last| {
            let joins =
                next.per_node == last.per_node && next.first_node == last.first_node + last.nodes;
            last.nodes += u32::from(joins);
            joins
        });
        blocks.dedup_by(|next, last| {
            let repeats = *next == Block { rounds: 1, ..*last };
            last.rounds += u32::from(repeats);
            repeats
        });
        Self { blocks }
    }

    /// The node of each rank.
    pub(crate) fn expand(&self) -> Result<Vec<u32>, Malformed> {
        let ranks = self.blocks.iter().try_fold(0_usize, |sum, block| {
            let in_round = (block.nodes as usize).checked_mul(block.per_node as usize)?;
            sum.checked_add(in_round.checked_mul(block.rounds as usize)?)
        });
        let ranks = ranks.filter(|&ranks| ranks <= RANKS_MAX).ok_or(Malformed("too many ranks"))?;
        let within = |block: &Block| (block.first_node + block.nodes) as usize <= ranks;
        if !self.blocks.iter().all(|block| block.is_sound() && within(block)) {
            return Err(Malformed("an impossible node map"));
        }
        Ok(self.blocks.iter().flat_map(|block| block.ranks()).collect())
    }
}

/// Numbers distinct keys from 0, in order of first appearance.
pub(crate) fn number_densely<K: Eq + std::hash::Hash>(keys: impl Iterator<Item = K>) -> Vec<u32> {
    let mut numbers = std::collections::HashMap::new();
    keys.map(|key| {
        let next = numbers.len() as u32;
        *numbers.entry(key).or_insert(next)
    })
    .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::protocol::wire::Wire;

    #[test]
    fn regular_placements_of_100_000_ranks_take_a_few_bytes() {
        for node_of in [|rank: u32| rank / 96, |rank: u32| rank % 1042] {
            let mut bytes = Vec::new();
            NodeMap::new(&(0..100_000).map(node_of).collect::<Vec<u32>>()).put(&mut bytes);
            assert!(bytes.len() < 32, "{} bytes", bytes.len());
        }
    }

    #[test]
    fn an_absurd_map_is_refused_before_it_is_expanded() {
        let huge = Block { first_node: 0, nodes: u32::MAX, per_node: u32::MAX, rounds: u32::MAX };
        for block in [huge, Block { per_node: 0, ..huge }] {
            assert!(NodeMap { blocks: vec![block] }.expand().is_err());
        }
    }

    proptest! {
        #[test]
        fn any_placement_survives(nodes in prop::collection::vec(0..4_u32, 1..60)) {
            let nodes = number_densely(nodes.into_iter());
            prop_assert_eq!(NodeMap::new(&nodes).expand().unwrap(), nodes);
        }
    }
}
