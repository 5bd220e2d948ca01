//! The collectives by name. Each makes a [`Collective`].
#![expect(clippy::new_ret_no_self, reason = "all collectives are one type")]

use super::collective::Collective;
use super::sides::{InPlace, Input, Output, Terms};
use crate::collective::Root;
use crate::data::op::Op;
use crate::data::{Buffer, BufferOf, Datatype};
use crate::p2p::round::Kind;

/// [`Comm::barrier`](crate::Comm::barrier).
#[derive(Debug)]
pub struct Barrier;

impl Barrier {
    /// It has no buffers.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new() -> Collective<InPlace, InPlace> {
        Collective::new(Kind::Barrier, InPlace, InPlace)
    }
}

/// [`Comm::broadcast`](crate::Comm::broadcast).
#[derive(Debug)]
pub struct Broadcast;

impl Broadcast {
    /// Copies the root's `values` over the other ranks'.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<O: Output + Buffer>(root: impl Into<Root>, values: O) -> Collective<InPlace, O> {
        Collective::new(Kind::Broadcast, InPlace, values).rooted(root.into())
    }
}

/// [`Comm::reduce`](crate::Comm::reduce), of each element.
#[derive(Debug)]
pub struct Reduce;

impl Reduce {
    /// Only the root uses `output`.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<T: Datatype, I: BufferOf<T>, O: Output + BufferOf<T>, R: Op<T>>(
        root: impl Into<Root>,
        input: I,
        output: O,
        op: R,
    ) -> Collective<I, O, R> {
        Collective::new(Kind::Reduce, input, output).rooted(root.into()).with::<T, R>(op)
    }

    /// The result replaces the root's `values`.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<T: Datatype, O: Output + BufferOf<T>, R: Op<T>>(
        root: impl Into<Root>,
        values: O,
        op: R,
    ) -> Collective<InPlace, O, R> {
        Collective::new(Kind::Reduce, InPlace, values).rooted(root.into()).with::<T, R>(op)
    }
}

/// [`Comm::allreduce`](crate::Comm::allreduce), of each element.
#[derive(Debug)]
pub struct Allreduce;

impl Allreduce {
    /// Both have one length.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<T: Datatype, I: BufferOf<T>, O: Output + BufferOf<T>, R: Op<T>>(
        input: I,
        output: O,
        op: R,
    ) -> Collective<I, O, R> {
        Collective::new(Kind::Allreduce, input, output).with::<T, R>(op)
    }

    /// The result replaces `values`.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<T: Datatype, O: Output + BufferOf<T>, R: Op<T>>(
        values: O,
        op: R,
    ) -> Collective<InPlace, O, R> {
        Collective::new(Kind::Allreduce, InPlace, values).with::<T, R>(op)
    }
}

/// [`Comm::scan`](crate::Comm::scan), of each element.
#[derive(Debug)]
pub struct Scan;

impl Scan {
    /// Both have one length.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<T: Datatype, I: BufferOf<T>, O: Output + BufferOf<T>, R: Op<T>>(
        input: I,
        output: O,
        op: R,
    ) -> Collective<I, O, R> {
        Collective::new(Kind::Scan, input, output).with::<T, R>(op)
    }

    /// The result replaces `values`.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<T: Datatype, O: Output + BufferOf<T>, R: Op<T>>(
        values: O,
        op: R,
    ) -> Collective<InPlace, O, R> {
        Collective::new(Kind::Scan, InPlace, values).with::<T, R>(op)
    }
}

/// [`Comm::exscan`](crate::Comm::exscan), of each element. Rank 0's output stays as it is.
#[derive(Debug)]
pub struct Exscan;

impl Exscan {
    /// Both have one length.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<T: Datatype, I: BufferOf<T>, O: Output + BufferOf<T>, R: Op<T>>(
        input: I,
        output: O,
        op: R,
    ) -> Collective<I, O, R> {
        Collective::new(Kind::Exscan, input, output).with::<T, R>(op)
    }

    /// The result replaces `values`.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<T: Datatype, O: Output + BufferOf<T>, R: Op<T>>(
        values: O,
        op: R,
    ) -> Collective<InPlace, O, R> {
        Collective::new(Kind::Exscan, InPlace, values).with::<T, R>(op)
    }
}

/// [`Comm::reduce_scatter`](crate::Comm::reduce_scatter). Its ranges, if it has any, follow each other
/// from the start of the buffer to its end.
#[derive(Debug)]
pub struct ReduceScatter;

impl ReduceScatter {
    /// `output` is as long as this rank's block of `input`.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<T: Datatype, I: Terms<T>, O: Output + BufferOf<T>, R: Op<T>>(
        input: I,
        output: O,
        op: R,
    ) -> Collective<I, O, R> {
        Collective::new(Kind::ReduceScatter, input, output).with::<T, R>(op)
    }

    /// As in MPI, this rank's block of the result replaces the start of `values`.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<T: Datatype, O: Output + Terms<T>, R: Op<T>>(
        values: O,
        op: R,
    ) -> Collective<InPlace, O, R> {
        Collective::new(Kind::ReduceScatter, InPlace, values).with::<T, R>(op)
    }
}

/// [`Comm::gather`](crate::Comm::gather).
#[derive(Debug)]
pub struct Gather;

impl Gather {
    /// Only the root uses `output`, which has a block for each rank.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<I: Buffer, O: Output>(
        root: impl Into<Root>,
        input: I,
        output: O,
    ) -> Collective<I, O> {
        Collective::new(Kind::Gather, input, output).rooted(root.into())
    }

    /// The root's `values` have a block for each rank, with its own in place. On other ranks they are the
    /// block to send: all of the buffer, whatever its ranges, or the one of its blocks.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<O: Output>(root: impl Into<Root>, values: O) -> Collective<InPlace, O> {
        Collective::new(Kind::Gather, InPlace, values).rooted(root.into())
    }
}

/// [`Comm::scatter`](crate::Comm::scatter).
#[derive(Debug)]
pub struct Scatter;

impl Scatter {
    /// Only the root uses `input`, which has a block for each rank.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<I: Input, O: Output + Buffer>(
        root: impl Into<Root>,
        input: I,
        output: O,
    ) -> Collective<I, O> {
        Collective::new(Kind::ScatterInto, input, output).rooted(root.into())
    }

    /// The root's `values` have a block for each rank, and stay as they are. On other ranks they take the
    /// block: all of the buffer, whatever its ranges, or the one of its blocks.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<O: Output>(root: impl Into<Root>, values: O) -> Collective<InPlace, O> {
        Collective::new(Kind::ScatterInto, InPlace, values).rooted(root.into())
    }
}

/// [`Comm::allgather`](crate::Comm::allgather).
#[derive(Debug)]
pub struct Allgather;

impl Allgather {
    /// `output` has a block for each rank.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<I: Buffer, O: Output>(input: I, output: O) -> Collective<I, O> {
        Collective::new(Kind::Allgather, input, output)
    }

    /// `values` have a block for each rank, with this rank's in place.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<O: Output>(values: O) -> Collective<InPlace, O> {
        Collective::new(Kind::Allgather, InPlace, values)
    }
}

/// [`Comm::alltoall`](crate::Comm::alltoall).
#[derive(Debug)]
pub struct Alltoall;

impl Alltoall {
    /// Both have a block for each rank.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<I: Input, O: Output>(input: I, output: O) -> Collective<I, O> {
        Collective::new(Kind::Alltoall, input, output)
    }

    /// Swaps each block of `values` with its rank.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn in_place<O: Output>(values: O) -> Collective<InPlace, O> {
        Collective::new(Kind::Alltoall, InPlace, values)
    }
}

/// [`Comm::neighbor_allgather_into`](crate::Comm::neighbor_allgather_into).
#[derive(Debug)]
pub struct NeighborAllgather;

impl NeighborAllgather {
    /// `output` has a block for each source.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<I: Buffer, O: Output>(input: I, output: O) -> Collective<I, O> {
        Collective::new(Kind::NeighborAllgather, input, output)
    }
}

/// [`Comm::neighbor_alltoall_into`](crate::Comm::neighbor_alltoall_into).
#[derive(Debug)]
pub struct NeighborAlltoall;

impl NeighborAlltoall {
    /// `input` has a block for each destination, and `output` one for each source.
    #[must_use = "`call`, `start` or `plan` makes it"]
    #[inline]
    pub fn new<I: Input, O: Output>(input: I, output: O) -> Collective<I, O> {
        Collective::new(Kind::NeighborAlltoall, input, output)
    }
}
