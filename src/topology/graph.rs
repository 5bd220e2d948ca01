//! Distributed graph topologies.

use std::ops::Deref;
use std::sync::Arc;

use bytemuck::cast_slice_mut;

use crate::context::Neighbors;
use crate::engine::ContextId;
use crate::p2p::round::{Kind, Signature};
use crate::{Comm, Error, Result, collective};

/// A communicator whose ranks are the vertices of a directed graph, each knowing its own edges. It
/// dereferences to that [`Comm`], whose [neighbor collectives](Comm#neighbor-collectives) follow
/// the edges.
///
/// An edge may be repeated, and may lead from a rank to itself.
#[derive(Clone, Debug)]
pub struct Graph {
    comm: Comm,
    sources: Arc<[usize]>,
    destinations: Arc<[usize]>,
}

impl Comm {
    /// A graph from each rank's own edges: `MPI_Dist_graph_create_adjacent`. Ranks keep their
    /// numbers. Both ends must list an edge; if they do not, all ranks get an error.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// let (rank, size) = (world.rank(), world.size());
    /// let ring = world.graph_adjacent(&[(rank + size - 1) % size], &[(rank + 1) % size])?;
    /// assert_eq!(ring.neighbor_allgatherv(&[rank])?.values(), ring.sources());
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn graph_adjacent(&self, sources: &[usize], destinations: &[usize]) -> Result<Graph> {
        self.require_intra("graph_adjacent")?;
        let (parent, rank) = (&self.context, self.rank());
        for &neighbor in sources.iter().chain(destinations) {
            parent.local().get(neighbor)?;
        }
        // Each edge counts up at one end and down at the other, so all ranks' balances cancel.
        let up = destinations.iter().map(|&to| fingerprint(rank, to));
        let down = sources.iter().map(|&from| fingerprint(from, rank).wrapping_neg());
        let id = parent.rank_state().fresh_context_id();
        let mut entries = vec![[id.bits(), up.chain(down).fold(0, u64::wrapping_add)]; self.size()];
        collective::blocking(parent, Signature::plain(Kind::Graph), async |round| {
            collective::allgather(round, None, cast_slice_mut(&mut entries)).await
        })?;
        if entries.iter().map(|&[_, balance]| balance).fold(0, u64::wrapping_add) != 0 {
            return Err(Error::argument(format!(
                "an edge of the graph is listed at only one end; \
                 rank {rank} has sources {sources:?} and destinations {destinations:?}"
            )));
        }
        let ids = entries.iter().map(|&[id, _]| ContextId::from_bits(id));
        let neighbors = Arc::new(Neighbors::of_graph(sources, destinations));
        let context = parent
            .gathered(id, parent.local().with_ids(ids), None)?
            .with_neighbors(Some(neighbors));
        Ok(Graph {
            comm: Comm::new(context),
            sources: sources.into(),
            destinations: destinations.into(),
        })
    }

    /// A graph from `(from, to)` edges, of which any rank may give any: `MPI_Dist_graph_create`. A
    /// rank's neighbors are ordered by who gave their edges, and then as given.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let edges = if world.rank() == 0 { vec![(1, 2), (0, 2)] } else { Vec::new() };
    /// let graph = world.graph(edges)?;
    /// assert_eq!(graph.sources(), [&[][..], &[], &[1, 0]][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn graph(&self, edges: impl IntoIterator<Item = (usize, usize)>) -> Result<Graph> {
        self.require_intra("graph")?;
        let mut edges_of = std::collections::BTreeMap::<usize, Vec<[usize; 2]>>::new();
        for (from, to) in edges {
            edges_of.entry(from).or_default().push([from, to]);
            if to != from {
                edges_of.entry(to).or_default().push([from, to]);
            }
        }
        let (arrived, rank) = (self.alltoall_sparse(edges_of)?, self.rank());
        let mine = || arrived.iter().flat_map(|(_, edges)| edges);
        let sources: Vec<_> =
            mine().filter_map(|&[from, to]| (to == rank).then_some(from)).collect();
        let destinations: Vec<_> =
            mine().filter_map(|&[from, to]| (from == rank).then_some(to)).collect();
        self.graph_adjacent(&sources, &destinations)
    }
}

/// Scrambles an edge, so that different sets of edges have different sums.
fn fingerprint(from: usize, to: usize) -> u64 {
    let stir = |word: u64| (word ^ word >> 31).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    stir(stir(stir(((from as u64) << 32 | to as u64) + 1)))
}

impl Graph {
    /// The ranks with an edge to this one.
    pub fn sources(&self) -> &[usize] {
        &self.sources
    }

    /// The ranks to which this one has an edge.
    pub fn destinations(&self) -> &[usize] {
        &self.destinations
    }

    /// The same graph with a message space of its own, as [`Comm::dup`] gives.
    #[track_caller]
    pub fn dup(&self) -> Result<Self> {
        Ok(Self { comm: self.comm.dup()?, ..self.clone() })
    }
}

impl Deref for Graph {
    type Target = Comm;

    fn deref(&self) -> &Comm {
        &self.comm
    }
}
