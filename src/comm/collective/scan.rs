//! Inclusive and exclusive scans.

use std::slice;

use super::{Intent, check};
use crate::collective::{self, Prefix};
use crate::data::op::{Elementwise, Op};
use crate::data::{BytesMut, Element, bytes_of};
use crate::p2p::round::{Kind, Round};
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
    pub fn scan<T: Element>(&self, mut value: T, op: impl Op<T>) -> Result<T> {
        self.scan_in_place(slice::from_mut(&mut value), op)?;
        Ok(value)
    }

    /// A [`scan`](Self::scan) of each element of `input`. All slices have one length.
    #[track_caller]
    pub fn scan_into<T: Element>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        self.prefix(Prefix::Inclusive, Some(input), output, op)
    }

    /// A [`scan`](Self::scan) of each element of `values`, which the result replaces.
    #[track_caller]
    pub fn scan_in_place<T: Element>(&self, values: &mut [T], op: impl Op<T>) -> Result<()> {
        self.prefix(Prefix::Inclusive, None, values, op)
    }

    /// Starts a [`scan_in_place`](Self::scan_in_place). The request gives `values` back.
    #[track_caller]
    pub fn iscan<T: Element>(
        &self,
        mut values: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Vec<T>>> {
        self.start_collective(intent(Prefix::Inclusive, &op), |call| async move {
            scan(call.round(), Prefix::Inclusive, None, &mut values, op).await?;
            Ok(values)
        })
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
    pub fn exscan<T: Element>(&self, mut value: T, op: impl Op<T>) -> Result<Option<T>> {
        self.exscan_in_place(slice::from_mut(&mut value), op)?;
        Ok((self.rank() > 0).then_some(value))
    }

    /// An [`exscan`](Self::exscan) of each element of `input`. All slices have one length. Rank 0's
    /// `output` stays as it is.
    #[track_caller]
    pub fn exscan_into<T: Element>(
        &self,
        input: &[T],
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        self.prefix(Prefix::Exclusive, Some(input), output, op)
    }

    /// An [`exscan`](Self::exscan) of each element of `values`, which the result replaces on all
    /// ranks but 0.
    #[track_caller]
    pub fn exscan_in_place<T: Element>(&self, values: &mut [T], op: impl Op<T>) -> Result<()> {
        self.prefix(Prefix::Exclusive, None, values, op)
    }

    /// Starts an [`exscan`](Self::exscan) of each element of `values`.
    #[track_caller]
    pub fn iexscan<T: Element>(
        &self,
        mut values: Vec<T>,
        op: impl Op<T> + 'static,
    ) -> Result<Request<Option<Vec<T>>>> {
        self.start_collective(intent(Prefix::Exclusive, &op), |call| async move {
            scan(call.round(), Prefix::Exclusive, None, &mut values, op).await?;
            Ok((call.round().rank() > 0).then_some(values))
        })
    }

    #[track_caller]
    fn prefix<T: Element>(
        &self,
        prefix: Prefix,
        input: Option<&[T]>,
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        check::same_length(input.unwrap_or(output).len(), output.len())?;
        self.collective(intent(prefix, &op), async |round| {
            scan(round, prefix, input, output, op).await
        })
    }
}

fn intent<T: Element>(prefix: Prefix, op: &impl Op<T>) -> Intent {
    let kind = if prefix == Prefix::Inclusive { Kind::Scan } else { Kind::Exscan };
    Intent::combining(kind, op)
}

async fn scan<T: Element>(
    round: Round<'_>,
    prefix: Prefix,
    input: Option<&[T]>,
    output: &mut [T],
    op: impl Op<T>,
) -> Result<()> {
    let mut output = BytesMut::new(output);
    collective::scan(round, prefix, input.map(bytes_of), &mut output, &Elementwise::new(op))
        .await?;
    output.finish()
}
