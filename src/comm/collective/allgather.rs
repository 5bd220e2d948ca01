//! Allgather, with equal and unequal lengths.

use std::convert::identity;
use std::ops::Range;

use super::check;
use super::parts::Parts;
use crate::collective::{Intent, Sink, Source};
use crate::data::{Datatype, blank_vec};
use crate::p2p::round::Kind;
use crate::{Comm, Request, Result};

impl Comm {
    /// Gives all ranks every rank's `input`, end to end in rank order. All have one length.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// assert_eq!(world.allgather(&[10 * world.rank()])?, [0, 10, 20, 30]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn allgather<T: Datatype>(&self, input: &[T]) -> Result<Vec<T>> {
        let mut output = blank_vec(input.len() * self.size());
        self.allgather_into(input, &mut output).map(|()| output)
    }

    /// An [`allgather`](Self::allgather) into `output`.
    #[track_caller]
    pub fn allgather_into<T: Datatype>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        check::holds_blocks("output", output.len(), self.size(), input.len())?;
        self.run(intent::<T>(), Source::of(input), Sink::of(output))
    }

    /// An [`allgather`](Self::allgather) in which `values` has room for all blocks, with this rank's
    /// in place.
    #[track_caller]
    pub fn allgather_in_place<T: Datatype>(&self, values: &mut [T]) -> Result<()> {
        check::divides(values.len(), self.size())?;
        self.run(intent::<T>(), Source::InPlace, Sink::of(values))
    }

    /// Starts an [`allgather`](Self::allgather).
    #[track_caller]
    pub fn iallgather<T: Datatype>(&self, input: Vec<T>) -> Result<Request<Vec<T>>> {
        let output = blank_vec(input.len() * self.size());
        self.start(intent::<T>(), input, output, None, identity)
    }

    /// Gives all ranks every rank's `input`, of any length. [`Parts`] has an example.
    #[track_caller]
    pub fn allgatherv<T: Datatype>(&self, input: &[T]) -> Result<Parts<T>> {
        self.run_for_parts(Intent::moving::<T>(Kind::Allgatherv), Source::of(input))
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
    pub fn allgatherv_into<T: Datatype>(
        &self,
        input: &[T],
        output: &mut [T],
        ranges: &[Range<usize>],
    ) -> Result<()> {
        check::writable(ranges, self.size(), output.len())?;
        check::own_part(input.len(), &ranges[self.rank()])?;
        self.run(
            Intent::moving::<T>(Kind::AllgathervInto),
            Source::of(input),
            Sink::ranges(output, ranges),
        )
    }

    /// An [`allgatherv_into`](Self::allgatherv_into) in which this rank's input is in its range of
    /// `values` already.
    #[track_caller]
    pub fn allgatherv_in_place<T: Datatype>(
        &self,
        values: &mut [T],
        ranges: &[Range<usize>],
    ) -> Result<()> {
        check::writable(ranges, self.size(), values.len())?;
        self.run(
            Intent::moving::<T>(Kind::AllgathervInto),
            Source::InPlace,
            Sink::ranges(values, ranges),
        )
    }

    /// Starts an [`allgatherv`](Self::allgatherv).
    #[track_caller]
    pub fn iallgatherv<T: Datatype>(&self, input: Vec<T>) -> Result<Request<Parts<T>>> {
        self.start(Intent::moving::<T>(Kind::Allgatherv), input, Parts::unfilled(), None, identity)
    }
}

fn intent<T: Datatype>() -> Intent {
    Intent::moving::<T>(Kind::Allgather)
}
