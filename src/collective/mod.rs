//! Collectives, on bytes. Each module uses only those below it.
//!
//! | module | job |
//! |---|---|
//! | [`call`] | what was asked, and running it blocking or not |
//! | [`operands`] | stages a Rust program's scattered buffers |
//! | [`hierarchy`] | splits a call into a node phase and a leader phase |
//! | [`node`] | the node phase, in shared memory where it can |
//! | [`algorithm`] | algorithms by messages |
//! | [`select`], [`layout`] and the rest | thresholds, and how buffers divide |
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

mod algorithm;
mod blocks;
mod call;
mod hierarchy;
mod layout;
mod levels;
mod node;
mod operands;
mod running;
mod scratch;
mod select;
#[cfg(test)]
mod tests;

pub(crate) use self::algorithm::object::reduce_object;
pub(crate) use self::algorithm::pattern::bracket::Bracket;
pub use self::call::Root;
pub(crate) use self::call::entry::{
    allgather, allgather_among, allgather_directly, alltoall, alltoall_sparse, barrier, broadcast,
};
pub(crate) use self::call::{
    Call, Intent, Operands, Owner, Started, blocking, blocking_at, elsewhere, nonblocking, run,
    run_on, start, steps, swap,
};
pub(crate) use self::layout::{Input, Output, Places, Slices};
pub(crate) use self::node::audit;
pub(crate) use self::operands::{Sink, Source, Stage, settle};
pub(crate) use self::scratch::Scratch;
