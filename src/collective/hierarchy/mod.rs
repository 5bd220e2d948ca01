//! Whole collectives: each composes a node phase and a leader phase where that pays, and otherwise
//! runs one algorithm among all members.

pub(super) mod allgather;
pub(super) mod allreduce;
pub(super) mod alltoall;
pub(super) mod barrier;
pub(super) mod broadcast;
pub(super) mod gather;
pub(super) mod reduce;
pub(super) mod reduce_scatter;
pub(super) mod scan;
pub(super) mod scatter;
