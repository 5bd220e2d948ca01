//! Every algorithm, forced: its answers and its costs. `tests/collectives` has the public methods.

mod answers;
mod cases;
mod cluster;
mod costs;
mod deaths;

use super::select::*;

/// The algorithms for short messages, on whole buffers and without regard to nodes.
const LATENCY: Forced = Forced {
    broadcast: Broadcast::Binomial,
    reduce: Reduce::Binomial,
    allreduce: Allreduce::RecursiveDoubling,
    rooted: Rooted::Binomial,
    allgather: Allgather::RecursiveDoubling,
    alltoall: Alltoall::Bruck,
    reduce_scatter: ReduceScatter::Allreduce,
    scan: Scan::RecursiveDoubling,
    piece_bytes: 1 << 30,
    uses_nodes: false,
};

/// The algorithms for long messages.
const BANDWIDTH: Forced = Forced {
    broadcast: Broadcast::ScatterRing,
    reduce: Reduce::Rabenseifner,
    allreduce: Allreduce::Rabenseifner,
    rooted: Rooted::Linear,
    allgather: Allgather::Ring,
    alltoall: Alltoall::Pairwise,
    reduce_scatter: ReduceScatter::Pairwise,
    scan: Scan::Chain,
    ..LATENCY
};

/// The algorithms that those two leave out.
const OTHERS: Forced = Forced {
    broadcast: Broadcast::Chain,
    allreduce: Allreduce::PairwiseRing,
    allgather: Allgather::Bruck,
    ..LATENCY
};
