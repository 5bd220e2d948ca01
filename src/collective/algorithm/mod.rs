//! Algorithms by messages, each written once as an `async fn` over bytes, with its cost on top.
//!
//! They know nothing of nodes. A collective's `flat` runs whichever of its algorithms
//! [`select`](super::select) names, among the members of a round.

pub(super) mod allgather;
pub(super) mod allreduce;
pub(super) mod alltoall;
pub(super) mod barrier;
pub(super) mod broadcast;
pub(super) mod gather;
pub(super) mod neighbor;
pub(super) mod object;
pub(super) mod pattern;
pub(super) mod reduce;
pub(super) mod reduce_scatter;
pub(super) mod scan;
pub(super) mod scatter;
