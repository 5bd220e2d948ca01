//! Inclusive and exclusive scans.

use std::convert::identity;
use std::slice;

use super::check;
use super::owned::{InPlace, reducer};
use crate::collective::{Intent, Source};
use crate::data::Datatype;
use crate::data::op::Op;
use crate::p2p::round::Kind;
use crate::{Comm, Request, Result};

impl Comm {
    /// Combines the values of all ranks up to and including this one with an [operator](crate::op).
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// assert_eq!(world.scan(world.rank(), rmpi::op::Sum)?, [0, 1, 3, 6][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scan<T: Datatype>(&self, mut value: T, op: impl Op<T>) -> Result<T> {
        self.scan_in_place(slice::from_mut(&mut value), op)?;
        Ok(value)
    }

    /// A [`scan`](Self::scan) of each element of `input`. All slices have one length.
    #[track_caller]
    pub fn scan_into<T: Datatype>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::same_length(input.len(), output.len())?;
        self.run_with(Intent::combining(Kind::Scan, &op), Source::of(input), output, op)
    }

    /// A [`scan`](Self::scan) of each element of `values`, which the result replaces.
    #[track_caller]
    pub fn scan_in_place<T: Datatype>(&self, values: &mut [T], op: impl Op<T>) -> Result<()> {
        self.run_with(Intent::combining(Kind::Scan, &op), Source::InPlace, values, op)
    }

    /// Starts a [`scan_in_place`](Self::scan_in_place). The request gives `values` back.
    #[track_caller]
    pub fn iscan<T: Datatype>(
        &self,
        values: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        self.start(Intent::combining(Kind::Scan, &op), InPlace, values, reducer(op), identity)
    }

    /// Combines the values of all ranks before this one. Rank 0 gets `None`.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let rows = [4, 2, 5][world.rank()];
    /// let first_row = world.exscan(rows, rmpi::op::Sum)?.unwrap_or(0);
    /// assert_eq!(first_row, [0, 4, 6][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn exscan<T: Datatype>(&self, mut value: T, op: impl Op<T>) -> Result<Option<T>> {
        self.exscan_in_place(slice::from_mut(&mut value), op)?;
        Ok((self.rank() > 0).then_some(value))
    }

    /// An [`exscan`](Self::exscan) of each element of `input`. All slices have one length. Rank 0's
    /// `output` stays as it is.
    #[track_caller]
    pub fn exscan_into<T: Datatype>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::same_length(input.len(), output.len())?;
        self.run_with(Intent::combining(Kind::Exscan, &op), Source::of(input), output, op)
    }

    /// An [`exscan`](Self::exscan) of each element of `values`, which the result replaces on all
    /// ranks but 0.
    #[track_caller]
    pub fn exscan_in_place<T: Datatype>(&self, values: &mut [T], op: impl Op<T>) -> Result<()> {
        self.run_with(Intent::combining(Kind::Exscan, &op), Source::InPlace, values, op)
    }

    /// Starts an [`exscan`](Self::exscan) of each element of `values`.
    #[track_caller]
    pub fn iexscan<T: Datatype>(
        &self,
        values: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Option<Vec<T>>>> {
        let (intent, has_result) = (Intent::combining(Kind::Exscan, &op), self.rank() > 0);
        self.start(intent, InPlace, values, reducer(op), move |prefix| has_result.then_some(prefix))
    }
}
