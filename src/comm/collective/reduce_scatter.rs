//! Reductions whose result is dealt out in blocks.

use super::parts::starts_of;
use super::{Intent, check};
use crate::data::op::{Elementwise, Op};
use crate::data::{BytesMut, Element, bytes_of};
use crate::p2p::round::{Kind, Round};
use crate::{Comm, Request, Result, collective};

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
    pub fn reduce_scatter<T: Element>(&self, input: &[T], op: impl Op<T>) -> Result<Vec<T>> {
        let mut output = bytemuck::zeroed_vec(check::divides(input.len(), self.size())?);
        self.reduce_scatter_into(input, &mut output, op)?;
        Ok(output)
    }

    /// A [`reduce_scatter`](Self::reduce_scatter) into `output`, which is one block long.
    #[track_caller]
    pub fn reduce_scatter_into<T: Element>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        let block = output.len();
        check::holds_blocks("input", input.len(), self.size(), block)?;
        let intent = Intent::combining(Kind::ReduceScatter, &op);
        self.collective(intent, async |round| {
            reduce_scatter(round, input, |rank| rank * block, output, op).await
        })
    }

    /// Starts a [`reduce_scatter`](Self::reduce_scatter).
    #[track_caller]
    pub fn ireduce_scatter<T: Element>(
        &self,
        input: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        let block = check::divides(input.len(), self.size())?;
        self.start_reduce_scatter(Kind::ReduceScatter, input, move |rank| rank * block, op)
    }

    /// As [`reduce_scatter`](Self::reduce_scatter), but rank `r` gets `counts[r]` elements. All
    /// ranks give the same `counts`. It is MPI's `MPI_Reduce_scatter`.
    #[track_caller]
    pub fn reduce_scatterv<T: Element>(
        &self,
        input: &[T],
        counts: &[usize],
        op: impl Op<T>,
    ) -> Result<Vec<T>> {
        check::add_up(counts, self.size(), input.len())?;
        let mut output = bytemuck::zeroed_vec(counts[self.rank()]);
        self.reduce_scatterv_into(input, counts, &mut output, op)?;
        Ok(output)
    }

    /// A [`reduce_scatterv`](Self::reduce_scatterv) into `output`, whose length is this rank's count.
    #[track_caller]
    pub fn reduce_scatterv_into<T: Element>(
        &self,
        input: &[T],
        counts: &[usize],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::add_up(counts, self.size(), input.len())?;
        check::fits_count(output.len(), counts[self.rank()])?;
        let starts = starts_of(counts);
        let intent = Intent::combining(Kind::ReduceScatterv, &op);
        self.collective(intent, async |round| {
            reduce_scatter(round, input, |rank| starts[rank], output, op).await
        })
    }

    /// Starts a [`reduce_scatterv`](Self::reduce_scatterv).
    #[track_caller]
    pub fn ireduce_scatterv<T: Element>(
        &self,
        input: Vec<T>,
        counts: &[usize],
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        check::add_up(counts, self.size(), input.len())?;
        let starts = starts_of(counts);
        self.start_reduce_scatter(Kind::ReduceScatterv, input, move |rank| starts[rank], op)
    }

    #[track_caller]
    fn start_reduce_scatter<T: Element>(
        &self,
        kind: Kind,
        input: Vec<T>,
        start_of: impl Fn(usize) -> usize + Send + Sync + 'static,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        let mut output = bytemuck::zeroed_vec(start_of(self.rank() + 1) - start_of(self.rank()));
        self.start_collective(Intent::combining(kind, &op), |call| async move {
            reduce_scatter(call.round(), &input, start_of, &mut output, op).await?;
            Ok(output)
        })
    }
}

async fn reduce_scatter<T: Element>(
    round: Round<'_>,
    input: &[T],
    start_of: impl Fn(usize) -> usize + Sync,
    output: &mut [T],
    op: impl Op<T>,
) -> Result<()> {
    let (mut output, starts) = (BytesMut::new(output), |rank| start_of(rank) * size_of::<T>());
    collective::reduce_scatter(round, bytes_of(input), &starts, &mut output, &Elementwise::new(op))
        .await?;
    output.finish()
}
