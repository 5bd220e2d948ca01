//! Reductions whose result is dealt out in blocks.

use std::convert::identity;

use super::check;
use super::owned::{Packed, reducer};
use super::parts::starts_of;
use crate::collective::{Intent, Source};
use crate::data::op::Op;
use crate::data::{Datatype, blank_vec};
use crate::p2p::round::Kind;
use crate::{Comm, Request, Result};

impl Comm {
    /// Combines all ranks' `input` element by element, and gives each rank an equal block of the
    /// result. It is MPI's `MPI_Reduce_scatter_block`.
    ///
    /// ```
    /// # rmpi::local(2, |world| {
    /// let mine = world.reduce_scatter(&[1, 2, 3, 4], rmpi::op::Sum)?;
    /// assert_eq!(mine, [[2, 4], [6, 8]][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn reduce_scatter<T: Datatype>(&self, input: &[T], op: impl Op<T>) -> Result<Vec<T>> {
        let mut output = blank_vec(check::divides(input.len(), self.size())?);
        self.reduce_scatter_into(input, &mut output, op)?;
        Ok(output)
    }

    /// A [`reduce_scatter`](Self::reduce_scatter) into `output`, which is one block long.
    #[track_caller]
    pub fn reduce_scatter_into<T: Datatype>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::holds_blocks("input", input.len(), self.size(), output.len())?;
        self.run_with(Intent::combining(Kind::ReduceScatter, &op), Source::of(input), output, op)
    }

    /// Starts a [`reduce_scatter`](Self::reduce_scatter).
    #[track_caller]
    pub fn ireduce_scatter<T: Datatype>(
        &self,
        input: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        let output = blank_vec(check::divides(input.len(), self.size())?);
        self.start(
            Intent::combining(Kind::ReduceScatter, &op),
            input,
            output,
            reducer(op),
            identity,
        )
    }

    /// As [`reduce_scatter`](Self::reduce_scatter), but rank `r` gets `counts[r]` elements. All
    /// ranks give the same `counts`. It is MPI's `MPI_Reduce_scatter`.
    #[track_caller]
    pub fn reduce_scatterv<T: Datatype>(
        &self,
        input: &[T],
        counts: &[usize],
        op: impl Op<T>,
    ) -> Result<Vec<T>> {
        check::add_up(counts, self.size(), input.len())?;
        let mut output = blank_vec(counts[self.rank()]);
        self.reduce_scatterv_into(input, counts, &mut output, op)?;
        Ok(output)
    }

    /// A [`reduce_scatterv`](Self::reduce_scatterv) into `output`, whose length is this rank's count.
    #[track_caller]
    pub fn reduce_scatterv_into<T: Datatype>(
        &self,
        input: &[T],
        counts: &[usize],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::add_up(counts, self.size(), input.len())?;
        check::fits_count(output.len(), counts[self.rank()])?;
        let starts = starts_of(counts);
        let input = Source::starts(input, &starts);
        self.run_with(Intent::combining(Kind::ReduceScatterv, &op), input, output, op)
    }

    /// Starts a [`reduce_scatterv`](Self::reduce_scatterv).
    #[track_caller]
    pub fn ireduce_scatterv<T: Datatype>(
        &self,
        input: Vec<T>,
        counts: &[usize],
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        check::add_up(counts, self.size(), input.len())?;
        let (input, output) = (Packed(input, starts_of(counts)), blank_vec(counts[self.rank()]));
        self.start(
            Intent::combining(Kind::ReduceScatterv, &op),
            input,
            output,
            reducer(op),
            identity,
        )
    }
}
