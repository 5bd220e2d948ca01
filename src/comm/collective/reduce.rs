//! Reduce, allreduce and the exact sum.

use std::convert::identity;
use std::slice;

use super::check;
use super::owned::{InPlace, reducer};
use crate::collective::{Intent, Source};
use crate::data::Datatype;
use crate::data::exact::{ExactSum, Float, Term};
use crate::data::op::{Op, Sum};
use crate::p2p::round::Kind;
use crate::{Comm, Request, Result};

impl Comm {
    /// Combines every rank's `value` with an [operator](crate::op), and gives all ranks the result.
    ///
    /// The grouping of the operands depends only on the number of ranks and on which share a node.
    /// So a floating-point result has the same bits on every rank, in every run and in every form
    /// of `allreduce`, [`reduce`](Self::reduce) and [`reduce_scatter`](Self::reduce_scatter). For
    /// the same bits at any number of ranks, see [`exact_sum`](Self::exact_sum).
    ///
    /// ```
    /// use rmpi::op::{Located, MaxLoc, Sum};
    ///
    /// # rmpi::local(4, |world| {
    /// let rank = world.rank();
    /// assert_eq!(world.allreduce(rank, Sum)?, 6);
    ///
    /// let load = [0.5, 0.9, 0.1, 0.9][rank];
    /// assert_eq!(world.allreduce(Located::new(load, rank), MaxLoc)?.index(), 1);
    ///
    /// let last_odd = |left: usize, right: usize| if right % 2 == 1 { right } else { left };
    /// assert_eq!(world.allreduce(rank + 1, last_odd)?, 3);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn allreduce<T: Datatype>(&self, mut value: T, op: impl Op<T>) -> Result<T> {
        self.allreduce_in_place(slice::from_mut(&mut value), op)?;
        Ok(value)
    }

    /// An [`allreduce`](Self::allreduce) of each element of `input`. All slices have one length.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let mut totals = [0.0; 2];
    /// world.allreduce_into(&[1.0, world.rank() as f64], &mut totals, rmpi::op::Sum)?;
    /// assert_eq!(totals, [3.0, 3.0]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn allreduce_into<T: Datatype>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::same_length(input.len(), output.len())?;
        self.run_with(Intent::combining(Kind::Allreduce, &op), Source::of(input), output, op)
    }

    /// An [`allreduce`](Self::allreduce) of each element of `values`, which the result replaces.
    #[track_caller]
    pub fn allreduce_in_place<T: Datatype>(&self, values: &mut [T], op: impl Op<T>) -> Result<()> {
        self.run_with(Intent::combining(Kind::Allreduce, &op), Source::InPlace, values, op)
    }

    /// Starts an [`allreduce_in_place`](Self::allreduce_in_place). The request gives `values` back.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let request = world.iallreduce(vec![world.rank(), 10], rmpi::op::Max)?;
    /// // The reduction advances while this rank computes.
    /// assert_eq!(request.wait()?, [2, 10]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn iallreduce<T: Datatype>(
        &self,
        values: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        self.start(Intent::combining(Kind::Allreduce, &op), InPlace, values, reducer(op), identity)
    }

    /// As [`allreduce`](Self::allreduce), but only the root gets the result.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// if let Some(hits) = world.reduce(0, 25, rmpi::op::Sum)? {
    ///     assert_eq!((world.rank(), hits), (0, 100));
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn reduce<T: Datatype>(
        &self,
        root: usize,
        mut value: T,
        op: impl Op<T>,
    ) -> Result<Option<T>> {
        self.reduce_in_place(root, slice::from_mut(&mut value), op)?;
        Ok((self.rank() == root).then_some(value))
    }

    /// A [`reduce`](Self::reduce) of each element of `input`. Only the root uses `output`.
    #[track_caller]
    pub fn reduce_into<T: Datatype>(
        &self,
        root: usize,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        if self.rank() == root {
            check::same_length(input.len(), output.len())?;
        }
        self.run_with(
            Intent::combining(Kind::Reduce, &op).root(root),
            Source::of(input),
            output,
            op,
        )
    }

    /// A [`reduce`](Self::reduce) of each element of `values`. The result replaces the root's; the
    /// others' stay as they are.
    #[track_caller]
    pub fn reduce_in_place<T: Datatype>(
        &self,
        root: usize,
        values: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        self.run_with(Intent::combining(Kind::Reduce, &op).root(root), Source::InPlace, values, op)
    }

    /// Starts a [`reduce`](Self::reduce) of each element of `values`.
    #[track_caller]
    pub fn ireduce<T: Datatype>(
        &self,
        root: usize,
        values: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Option<Vec<T>>>> {
        let (intent, is_root) =
            (Intent::combining(Kind::Reduce, &op).root(root), self.rank() == root);
        self.start(intent, InPlace, values, reducer(op), move |total| is_root.then_some(total))
    }

    /// Adds all ranks' `terms` exactly, and rounds once, to the nearest float. The result does not
    /// depend on the number of ranks, on how the terms are divided among them, or on their order.
    ///
    /// The terms are `f64` or `f32`, in a slice or from an iterator. The sum overflows only if the
    /// true sum does. Infinities and NaN behave as in IEEE 754 addition.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let terms = [[1e100, 0.25], [0.5, 0.25], [-1e100, 0.0]][world.rank()];
    /// assert_eq!(world.exact_sum(terms)?, 1.0);
    ///
    /// let (x, y) = ([1.0, 2.0], [3.0, 4.0]);
    /// assert_eq!(world.exact_sum(x.iter().zip(&y).map(|(x, y)| x * y))?, 33.0);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exact_sum<F: Float>(&self, terms: impl IntoIterator<Item: Term<F>>) -> Result<F> {
        let mut sum = ExactSum::of(terms);
        self.run_with(Intent::moving::<i64>(Kind::ExactSum), Source::InPlace, &mut sum.0, Sum)?;
        Ok(sum.round())
    }

    /// Starts an [`exact_sum`](Self::exact_sum). This rank's terms are added before it returns.
    #[track_caller]
    pub fn iexact_sum<F: Float>(
        &self,
        terms: impl IntoIterator<Item: Term<F>>,
    ) -> Result<Request<F>> {
        let (intent, sum) = (Intent::moving::<i64>(Kind::ExactSum), ExactSum::of(terms));
        self.start(intent, InPlace, sum, reducer::<i64>(Sum), |sum| sum.round())
    }
}
