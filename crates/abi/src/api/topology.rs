//! Cartesian, graph and distributed graph topologies. Ranks are never reordered.

use std::collections::BTreeMap;

use rmpi::abi_support;

use crate::prelude::*;

pub(super) fn topology_of(comm: Comm) -> Result<&'static Topology> {
    comm.get()?
        .topology
        .as_deref()
        .map_or_else(|| fail!(ERR_TOPOLOGY, "the communicator has no topology"), Ok)
}

fn cart_of(comm: Comm) -> Result<(&'static [usize], &'static [bool])> {
    match topology_of(comm)? {
        Topology::Cart { dims, periodic } => Ok((dims, periodic)),
        _ => fail!(ERR_TOPOLOGY, "the communicator's topology is not Cartesian"),
    }
}

fn graph_of(comm: Comm) -> Result<(&'static [i32], &'static [i32])> {
    match topology_of(comm)? {
        Topology::Graph { ends, edges } => Ok((ends, edges)),
        _ => fail!(ERR_TOPOLOGY, "the communicator's topology is not from MPI_Graph_create"),
    }
}

fn dist_graph_of(comm: Comm) -> Result<([&'static Edges; 2], bool)> {
    match topology_of(comm)? {
        Topology::DistGraph { sources, destinations, is_weighted } => {
            Ok(([sources, destinations], *is_weighted))
        }
        _ => fail!(ERR_TOPOLOGY, "the communicator's topology is not a distributed graph"),
    }
}

fn rank_in(comm: Comm, rank: i32) -> Result<usize> {
    match (usize::try_from(rank), comm.get()?.core()?.size()) {
        (Ok(rank), size) if rank < size => Ok(rank),
        (_, size) => {
            fail!(ERR_RANK, "rank {rank} is out of range: the communicator has {size} ranks")
        }
    }
}

/// This rank, if it is among the first `nodes`.
fn place_among(comm: Comm, nodes: usize) -> Result<Option<usize>> {
    let core = comm.get()?.intra()?;
    if nodes > core.size() {
        return fail!(
            ERR_ARG,
            "the topology needs {nodes} ranks, but the communicator has {}",
            core.size()
        );
    }
    Ok(Some(core.rank()).filter(|&rank| rank < nodes))
}

#[track_caller]
fn create(comm: Comm, nodes: usize, topology: Topology, created: Out<Comm>) -> Result<()> {
    created.set(COMM_NULL)?;
    let (parent, color) = (comm.get()?, place_among(comm, nodes)?.map(|_| 0));
    created.set(parent.derive(parent.core()?.split(color, 0)?, Some(topology)))
}

fn flags(array: Array<i32>, count: usize) -> Result<Vec<bool>> {
    Ok(array.slice(count)?.iter().map(|&flag| flag != 0).collect())
}

/// The lengths of the axes, each at least `least`, and their product.
fn axes(ndims: i32, dims: Array<i32>, least: i32) -> Result<(Vec<usize>, usize)> {
    let Ok(ndims) = usize::try_from(ndims) else {
        return fail!(ERR_DIMS, "a grid cannot have {ndims} axes");
    };
    let dims = dims.slice(ndims)?;
    if dims.iter().any(|&length| length < least) {
        return fail!(ERR_DIMS, "a grid cannot have the lengths {dims:?}");
    }
    let dims: Vec<_> = dims.iter().map(|&length| length as usize).collect();
    let nodes = dims.iter().fold(1, |product, &length| length.saturating_mul(product));
    Ok((dims, nodes))
}

fn coordinates(dims: &[usize], rank: usize) -> impl Iterator<Item = usize> {
    (0..dims.len()).map(move |axis| rank / dims[axis + 1..].iter().product::<usize>() % dims[axis])
}

/// Writes no more than `room` of `values`.
fn fill_up_to(array: ArrayMut<i32>, room: i32, values: impl Iterator<Item = i32>) -> Result<()> {
    array.fill(values.take(length(room)?))
}

pub fn topo_test(comm: Comm, status: Out<i32>) -> Result<()> {
    status.set(match comm.get()?.topology.as_deref() {
        Some(Topology::Cart { .. }) => CART,
        Some(Topology::Graph { .. }) => GRAPH,
        Some(Topology::DistGraph { .. }) => DIST_GRAPH,
        None => UNDEFINED,
    })
}

pub fn dims_create(nnodes: i32, ndims: i32, dims: ArrayMut<i32>) -> Result<()> {
    let (mut lengths, _) = axes(ndims, dims.as_array(), 0)?;
    abi_support::fill_dims(nnodes.max(0) as usize, &mut lengths)
        .map_err(|error| Error::from(error).classed(ERR_DIMS))?;
    dims.fill(lengths.into_iter().map(|length| length as i32))
}

#[track_caller]
pub fn cart_create(
    comm_old: Comm,
    ndims: i32,
    dims: Array<i32>,
    periods: Array<i32>,
    _reorder: i32,
    comm_cart: Out<Comm>,
) -> Result<()> {
    let (dims, nodes) = axes(ndims, dims, 1)?;
    create(
        comm_old,
        nodes,
        Topology::Cart { periodic: flags(periods, dims.len())?, dims },
        comm_cart,
    )
}

pub fn cart_map(
    comm: Comm,
    ndims: i32,
    dims: Array<i32>,
    _periods: Array<i32>,
    newrank: Out<i32>,
) -> Result<()> {
    // Other MPIs take a length of 0 for a grid without ranks.
    let least = comm.get()?.core.is_checked().into();
    newrank
        .set(place_among(comm, axes(ndims, dims, least)?.1)?.map_or(UNDEFINED, |rank| rank as i32))
}

pub fn cartdim_get(comm: Comm, ndims: Out<i32>) -> Result<()> {
    ndims.set(cart_of(comm)?.0.len() as i32)
}

pub fn cart_get(
    comm: Comm,
    maxdims: i32,
    dims: ArrayMut<i32>,
    periods: ArrayMut<i32>,
    coords: ArrayMut<i32>,
) -> Result<()> {
    let (lengths, periodic) = cart_of(comm)?;
    fill_up_to(dims, maxdims, lengths.iter().map(|&length| length as i32))?;
    fill_up_to(periods, maxdims, periodic.iter().map(|&wraps| wraps.into()))?;
    cart_coords(comm, comm.get()?.core()?.rank() as i32, maxdims, coords)
}

pub fn cart_coords(comm: Comm, rank: i32, maxdims: i32, coords: ArrayMut<i32>) -> Result<()> {
    fill_up_to(
        coords,
        maxdims,
        coordinates(cart_of(comm)?.0, rank_in(comm, rank)?).map(|at| at as i32),
    )
}

pub fn cart_rank(comm: Comm, coords: Array<i32>, rank: Out<i32>) -> Result<()> {
    let (dims, periodic) = cart_of(comm)?;
    let coords = coords.slice(dims.len())?;
    let step =
        |rank, axis: usize| abi_support::grid_step(dims, periodic, rank, axis, coords[axis].into());
    match (0..dims.len()).try_fold(0, step) {
        Some(found) => rank.set(found as i32),
        None => fail!(ERR_ARG, "{coords:?} lies outside the grid of {dims:?}"),
    }
}

pub fn cart_shift(
    comm: Comm,
    direction: i32,
    disp: i32,
    rank_source: Out<i32>,
    rank_dest: Out<i32>,
) -> Result<()> {
    let ((dims, periodic), rank) = (cart_of(comm)?, comm.get()?.core()?.rank());
    let Some(axis) = usize::try_from(direction).ok().filter(|&axis| axis < dims.len()) else {
        return fail!(ERR_DIMS, "axis {direction} is out of range: the grid has {}", dims.len());
    };
    let step = |steps| {
        abi_support::grid_step(dims, periodic, rank, axis, steps)
            .map_or(PROC_NULL, |rank| rank as i32)
    };
    rank_source.set(step(-i64::from(disp)))?;
    rank_dest.set(step(disp.into()))
}

#[track_caller]
pub fn cart_sub(comm: Comm, remain_dims: Array<i32>, newcomm: Out<Comm>) -> Result<()> {
    let ((dims, periodic), parent) = (cart_of(comm)?, comm.get()?);
    let remains = flags(remain_dims, dims.len())?;
    let here = coordinates(dims, parent.core()?.rank()).enumerate();
    let color = here
        .filter(|&(axis, _)| !remains[axis])
        .fold(0, |color, (axis, at)| color * dims[axis] + at);
    let (dims, periodic) = (0..dims.len())
        .filter(|&axis| remains[axis])
        .map(|axis| (dims[axis], periodic[axis]))
        .unzip();
    newcomm.set(
        parent
            .derive(parent.core()?.split(Some(color), 0)?, Some(Topology::Cart { dims, periodic })),
    )
}

#[track_caller]
pub fn graph_create(
    comm_old: Comm,
    nnodes: i32,
    indx: Array<i32>,
    edges: Array<i32>,
    _reorder: i32,
    comm_graph: Out<Comm>,
) -> Result<()> {
    let ends = indx.slice(length(nnodes)?)?.to_vec();
    if !ends.is_sorted() || ends.first().is_some_and(|&end| end < 0) {
        return fail!(ERR_ARG, "the index {ends:?} is not a running count of edges");
    }
    let edges = edges.slice(ends.last().map_or(0, |&end| end as usize))?.to_vec();
    if let Some(node) = edges.iter().find(|node| !(0..nnodes).contains(node)) {
        return fail!(ERR_ARG, "an edge leads to {node}, but the graph has {nnodes} nodes");
    }
    create(comm_old, ends.len(), Topology::Graph { ends, edges }, comm_graph)
}

pub fn graph_map(
    comm: Comm,
    nnodes: i32,
    _indx: Array<i32>,
    _edges: Array<i32>,
    newrank: Out<i32>,
) -> Result<()> {
    newrank.set(place_among(comm, length(nnodes)?)?.map_or(UNDEFINED, |rank| rank as i32))
}

pub fn graphdims_get(comm: Comm, nnodes: Out<i32>, nedges: Out<i32>) -> Result<()> {
    let (ends, edges) = graph_of(comm)?;
    nnodes.set(ends.len() as i32).and(nedges.set(edges.len() as i32))
}

pub fn graph_get(
    comm: Comm,
    maxindex: i32,
    maxedges: i32,
    indx: ArrayMut<i32>,
    edges: ArrayMut<i32>,
) -> Result<()> {
    let (ends, all) = graph_of(comm)?;
    fill_up_to(indx, maxindex, ends.iter().copied()).and(fill_up_to(
        edges,
        maxedges,
        all.iter().copied(),
    ))
}

fn neighbors_of(comm: Comm, rank: i32) -> Result<&'static [i32]> {
    let (ends, edges) = graph_of(comm)?;
    Ok(Topology::graph_neighbors(ends, edges, rank_in(comm, rank)?))
}

pub fn graph_neighbors_count(comm: Comm, rank: i32, nneighbors: Out<i32>) -> Result<()> {
    nneighbors.set(neighbors_of(comm, rank)?.len() as i32)
}

pub fn graph_neighbors(
    comm: Comm,
    rank: i32,
    maxneighbors: i32,
    neighbors: ArrayMut<i32>,
) -> Result<()> {
    fill_up_to(neighbors, maxneighbors, neighbors_of(comm, rank)?.iter().copied())
}

fn edges_to(comm: Comm, count: usize, ranks: Array<i32>, weights: Weights) -> Result<Edges> {
    let weights = if weights.is_unweighted() { &[] } else { weights.slice(count)? };
    let edge = |(index, &rank): (usize, &i32)| {
        if rank != PROC_NULL {
            rank_in(comm, rank)?;
        }
        Ok((rank, weights.get(index).copied().unwrap_or(1)))
    };
    ranks.slice(count)?.iter().enumerate().map(edge).collect()
}

#[track_caller]
pub fn dist_graph_create_adjacent(
    comm_old: Comm,
    indegree: i32,
    sources: Array<i32>,
    sourceweights: Weights,
    outdegree: i32,
    destinations: Array<i32>,
    destweights: Weights,
    info: Info,
    _reorder: i32,
    comm_dist_graph: Out<Comm>,
) -> Result<()> {
    info.optional()?;
    let topology = Topology::DistGraph {
        sources: edges_to(comm_old, length(indegree)?, sources, sourceweights)?,
        destinations: edges_to(comm_old, length(outdegree)?, destinations, destweights)?,
        is_weighted: !sourceweights.is_unweighted() && !destweights.is_unweighted(),
    };
    create(comm_old, comm_old.get()?.core()?.size(), topology, comm_dist_graph)
}

#[track_caller]
pub fn dist_graph_create(
    comm_old: Comm,
    n: i32,
    sources: Array<i32>,
    degrees: Array<i32>,
    destinations: Array<i32>,
    weights: Weights,
    info: Info,
    _reorder: i32,
    comm_dist_graph: Out<Comm>,
) -> Result<()> {
    info.optional()?;
    let (core, mut starts) = (comm_old.get()?.intra()?, Vec::new());
    for (&source, &degree) in sources.slice(length(n)?)?.iter().zip(degrees.slice(n as usize)?) {
        starts.extend(std::iter::repeat_n(source, length(degree)?));
    }
    let mut edges_of = BTreeMap::<usize, Vec<[i32; 3]>>::new();
    for (&from, (to, weight)) in
        starts.iter().zip(edges_to(comm_old, starts.len(), destinations, weights)?)
    {
        for end in [from].into_iter().chain((to != from).then_some(to)) {
            edges_of.entry(rank_in(comm_old, end)?).or_default().push([from, to, weight]);
        }
    }
    let (arrived, rank) = (core.alltoall_sparse(edges_of)?, core.rank() as i32);
    let mine = || arrived.iter().flat_map(|(_, edges)| edges);
    let topology = Topology::DistGraph {
        sources: mine()
            .filter_map(|&[from, to, weight]| (to == rank).then_some((from, weight)))
            .collect(),
        destinations: mine()
            .filter_map(|&[from, to, weight]| (from == rank).then_some((to, weight)))
            .collect(),
        is_weighted: !weights.is_unweighted(),
    };
    create(comm_old, core.size(), topology, comm_dist_graph)
}

pub fn dist_graph_neighbors_count(
    comm: Comm,
    indegree: Out<i32>,
    outdegree: Out<i32>,
    weighted: Out<i32>,
) -> Result<()> {
    let ([sources, destinations], is_weighted) = dist_graph_of(comm)?;
    indegree.set(sources.len() as i32)?;
    outdegree.set(destinations.len() as i32)?;
    weighted.set(is_weighted.into())
}

pub fn dist_graph_neighbors(
    comm: Comm,
    maxindegree: i32,
    sources: ArrayMut<i32>,
    sourceweights: WeightsOut,
    maxoutdegree: i32,
    destinations: ArrayMut<i32>,
    destweights: WeightsOut,
) -> Result<()> {
    let (sides, is_weighted) = dist_graph_of(comm)?;
    let outputs =
        [(maxindegree, sources, sourceweights), (maxoutdegree, destinations, destweights)];
    for (edges, (room, ranks, weights)) in sides.into_iter().zip(outputs) {
        fill_up_to(ranks, room, edges.iter().map(|&(rank, _)| rank))?;
        if is_weighted && !weights.is_ignored() {
            fill_up_to(weights, room, edges.iter().map(|&(_, weight)| weight))?;
        }
    }
    Ok(())
}
