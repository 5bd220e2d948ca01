//! Collective algorithms, each written once as an `async fn` over bytes.
//!
//! Every collective has a directory. Its `mod.rs` holds the entry point, which composes a node
//! phase and a leader phase where that pays, and `flat`, which runs the algorithm that [`select`]
//! names among some members. Each algorithm has a file, with its cost on top.
//!
//! # Words
//!
//! - A *member* is a rank that takes part in a [`Round`](crate::p2p::round::Round). Costs count `n`
//!   members, and `log n` is rounded up.
//! - A *leader* is the lowest rank of a node.
//! - A *block* is the part of a buffer that comes from one member or goes to one.
//! - A *piece* is as much of a long buffer as is worked on at once, to stay in cache.
//! - A *step* is one message delay.
//!
//! # What callers see to
//!
//! Roots are members and a rank's own buffers fit each other. An `input` of `None` is MPI's
//! `MPI_IN_PLACE`: the operand lies in `output`. A buffer that only the root uses may be empty
//! elsewhere, and is not written there.

mod allgather;
mod allreduce;
mod alltoall;
mod barrier;
mod blocks;
mod broadcast;
mod call;
mod entry;
mod gather;
pub(crate) mod inter;
mod levels;
pub(crate) mod neighbor;
mod node;
mod object;
mod pattern;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;
mod scratch;
mod select;
#[cfg(test)]
mod tests;

pub(crate) use allgather::allgather_among;
pub(crate) use call::{Started, blocking, blocking_at, elsewhere, nonblocking};
pub(crate) use entry::*;
pub(crate) use node::audit;
pub(crate) use object::reduce_object;
pub(crate) use scan::Prefix;
