//! A communicator's topology, as the program described it.

use rmpi::abi_support::{self, List, Memory, Neighborhood};

use crate::prelude::Result;

pub enum Topology {
    Cart {
        dims: Vec<usize>,
        periodic: Vec<bool>,
    },
    /// `ends[rank]` is where that rank's neighbors end in `edges`.
    Graph {
        ends: Vec<i32>,
        edges: Vec<i32>,
    },
    DistGraph {
        sources: Edges,
        destinations: Edges,
        is_weighted: bool,
    },
}

/// Ranks, with the weight of the edge to each.
pub type Edges = Vec<(i32, i32)>;

/// A neighbor's block in a buffer, and its rank.
type Neighbor = (usize, usize);

/// One side of a neighbor collective.
pub struct Side {
    /// How many blocks the buffer has. Those of the null peer are among them.
    blocks: usize,
    /// In the order in which their messages match.
    neighbors: Vec<Neighbor>,
}

/// One rank's neighbors.
pub struct Adjacency {
    pub destinations: Side,
    pub sources: Side,
    pub neighborhood: Neighborhood,
}

impl Side {
    /// The neighbors' blocks of a buffer that `cut` divides into so many.
    pub fn pick(&self, cut: &dyn Fn(usize) -> Result<List<Memory>>) -> Result<List<Memory>> {
        let blocks = cut(self.blocks)?;
        Ok(self.neighbors.iter().map(|&(block, _)| blocks[block].clone()).collect())
    }

    fn ranks(&self) -> Vec<usize> {
        self.neighbors.iter().map(|&(_, rank)| rank).collect()
    }

    fn of(ranks: impl ExactSizeIterator<Item = i32>) -> Self {
        let blocks = ranks.len();
        let neighbor = |(block, rank)| Some((block, usize::try_from(rank).ok()?));
        Self { blocks, neighbors: ranks.enumerate().filter_map(neighbor).collect() }
    }
}

impl Topology {
    /// Those of `rank` in a graph that every rank knows.
    pub fn graph_neighbors<'e>(ends: &[i32], edges: &'e [i32], rank: usize) -> &'e [i32] {
        &edges[rank.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[rank] as usize]
    }

    pub fn adjacency(&self, rank: usize) -> Adjacency {
        let [destinations, sources] = self.sides(rank);
        let neighborhood = Neighborhood::new(&sources.ranks(), &destinations.ranks());
        Adjacency { destinations, sources, neighborhood }
    }

    /// Whom `rank` sends to, and whom it receives from.
    fn sides(&self, rank: usize) -> [Side; 2] {
        match self {
            // What goes up an axis arrives from below. That tells two messages from one rank apart.
            Self::Cart { dims, periodic } => [1, 0].map(|flip| {
                let neighbor = |block: usize| {
                    let steps = if block.is_multiple_of(2) { -1 } else { 1 };
                    Some((block, abi_support::grid_step(dims, periodic, rank, block / 2, steps)?))
                };
                let blocks = 2 * dims.len();
                Side {
                    blocks,
                    neighbors: (0..blocks).filter_map(|at| neighbor(at ^ flip)).collect(),
                }
            }),
            Self::Graph { ends, edges } => {
                [(); 2].map(|()| Side::of(Self::graph_neighbors(ends, edges, rank).iter().copied()))
            }
            Self::DistGraph { sources, destinations, .. } => {
                [destinations, sources].map(|edges| Side::of(edges.iter().map(|&(rank, _)| rank)))
            }
        }
    }
}
