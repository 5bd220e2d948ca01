//! Allgather, with equal and unequal lengths.

use std::ops::Range;

use super::{Intent, Parts, byte_places, check};
use crate::data::{BytesMut, Element, bytes_of};
use crate::p2p::round::{Kind, Round};
use crate::{Comm, Request, Result, collective};

impl Comm {
    /// Gives all ranks every rank's `input`, end to end in rank order. All have one length.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// assert_eq!(world.allgather(&[10 * world.rank()])?, [0, 10, 20, 30]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn allgather<T: Element>(&self, input: &[T]) -> Result<Vec<T>> {
        self.collective(intent::<T>(), async |round| allgather(round, input).await)
    }

    /// An [`allgather`](Self::allgather) into `output`.
    #[track_caller]
    pub fn allgather_into<T: Element>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        check::holds_blocks("output", output.len(), self.size(), input.len())?;
        self.collective(intent::<T>(), async |round| {
            allgather_into(round, Some(input), output).await
        })
    }

    /// An [`allgather`](Self::allgather) in which `values` has room for all blocks, with this rank's
    /// in place.
    #[track_caller]
    pub fn allgather_in_place<T: Element>(&self, values: &mut [T]) -> Result<()> {
        check::divides(values.len(), self.size())?;
        self.collective(intent::<T>(), async |round| allgather_into(round, None, values).await)
    }

    /// Starts an [`allgather`](Self::allgather).
    #[track_caller]
    pub fn iallgather<T: Element>(&self, input: Vec<T>) -> Result<Request<Vec<T>>> {
        self.start_collective(
            intent::<T>(),
            |call| async move { allgather(call.round(), &input).await },
        )
    }

    /// Gives all ranks every rank's `input`, of any length. [`Parts`] has an example.
    #[track_caller]
    pub fn allgatherv<T: Element>(&self, input: &[T]) -> Result<Parts<T>> {
        self.collective(Intent::moving::<T>(Kind::Allgatherv), async |round| {
            allgatherv(round, input).await
        })
    }

    /// An [`allgatherv`](Self::allgatherv) in which rank `r`'s `input` fills `output[ranges[r]]`.
    /// Ranges must not overlap. All ranks call this form or
    /// [`allgatherv_in_place`](Self::allgatherv_in_place).
    ///
    /// ```
    /// # rmpi::local(2, |world| {
    /// let mut all = [0; 4];
    /// world.allgatherv_into([&[1][..], &[2, 2]][world.rank()], &mut all, &[3..4, 0..2])?;
    /// assert_eq!(all, [2, 2, 0, 1]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn allgatherv_into<T: Element>(
        &self,
        input: &[T],
        output: &mut [T],
        ranges: &[Range<usize>],
    ) -> Result<()> {
        self.allgather_ranges(Some(input), output, ranges)
    }

    /// An [`allgatherv_into`](Self::allgatherv_into) in which this rank's input is in its range of
    /// `values` already.
    #[track_caller]
    pub fn allgatherv_in_place<T: Element>(
        &self,
        values: &mut [T],
        ranges: &[Range<usize>],
    ) -> Result<()> {
        self.allgather_ranges(None, values, ranges)
    }

    /// Starts an [`allgatherv`](Self::allgatherv).
    #[track_caller]
    pub fn iallgatherv<T: Element>(&self, input: Vec<T>) -> Result<Request<Parts<T>>> {
        let intent = Intent::moving::<T>(Kind::Allgatherv);
        self.start_collective(intent, |call| async move { allgatherv(call.round(), &input).await })
    }

    #[track_caller]
    fn allgather_ranges<T: Element>(
        &self,
        input: Option<&[T]>,
        output: &mut [T],
        ranges: &[Range<usize>],
    ) -> Result<()> {
        check::writable(ranges, self.size(), output.len())?;
        if let Some(input) = input {
            check::own_part(input.len(), &ranges[self.rank()])?;
        }
        let intent = Intent::moving::<T>(Kind::AllgathervInto);
        self.collective(intent, async |round| {
            allgatherv_into(round, input, output, byte_places::<T>(ranges)).await
        })
    }
}

fn intent<T: Element>() -> Intent {
    Intent::moving::<T>(Kind::Allgather)
}

async fn allgather<T: Element>(round: Round<'_>, input: &[T]) -> Result<Vec<T>> {
    let mut output = bytemuck::zeroed_vec(input.len() * round.size());
    allgather_into(round, Some(input), &mut output).await?;
    Ok(output)
}

async fn allgather_into<T: Element>(
    round: Round<'_>,
    input: Option<&[T]>,
    output: &mut [T],
) -> Result<()> {
    let mut output = BytesMut::new(output);
    collective::allgather(round, input.map(bytes_of), &mut output).await?;
    output.finish()
}

async fn allgatherv<T: Element>(round: Round<'_>, input: &[T]) -> Result<Parts<T>> {
    let mut parts = Parts::zeroed(&allgather(round, &[input.len()]).await?);
    let (output, places) = parts.buffer_and_places();
    allgatherv_into(round, Some(input), output, places).await?;
    Ok(parts)
}

async fn allgatherv_into<T: Element>(
    round: Round<'_>,
    input: Option<&[T]>,
    output: &mut [T],
    places: impl Fn(usize) -> Range<usize> + Sync,
) -> Result<()> {
    let mut output = BytesMut::new(output);
    collective::allgatherv(round, input.map(bytes_of), &mut output, &places).await?;
    output.finish()
}
