//! Scatter, with equal and unequal lengths.

use std::ops::Range;

use super::owned::{Apart, Unsized};
use super::{blocks_of, check};
use crate::collective::{Intent, Sink, Source};
use crate::data::Datatype;
use crate::p2p::round::Kind;
use crate::{Comm, Request, Result};

impl Comm {
    /// Cuts the root's `input` into equal blocks, and gives each rank its own. Other ranks' `input`
    /// is not used, and they need not know the length.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let work = if world.rank() == 0 { vec![0, 1, 10, 11, 20, 21] } else { Vec::new() };
    /// assert_eq!(world.scatter(0, &work)?, [10 * world.rank(), 10 * world.rank() + 1]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scatter<T: Datatype>(&self, root: usize, input: &[T]) -> Result<Vec<T>> {
        self.run_for_vec(self.scatter_intent(root, input)?, Source::of(input))
    }

    /// A [`scatter`](Self::scatter) into `output`, which is one block long. All ranks call this form
    /// or [`scatter_in_place`](Self::scatter_in_place).
    #[track_caller]
    pub fn scatter_into<T: Datatype>(
        &self,
        root: usize,
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        if self.rank() == root {
            check::holds_blocks("input", input.len(), self.size(), output.len())?;
        }
        let intent = Intent::moving::<T>(Kind::ScatterInto).root(root);
        self.run(intent, Source::of(input), Sink::of(output))
    }

    /// A [`scatter_into`](Self::scatter_into) in which the root's `values` are all blocks, and its
    /// own stays where it is. On other ranks `values` receives a block.
    #[track_caller]
    pub fn scatter_in_place<T: Datatype>(&self, root: usize, values: &mut [T]) -> Result<()> {
        if self.rank() != root {
            return self.scatter_into(root, &[], values);
        }
        check::divides(values.len(), self.size())?;
        let intent = Intent::moving::<T>(Kind::ScatterInto).root(root);
        self.run(intent, Source::of(values), Sink::IN_PLACE)
    }

    /// Starts a [`scatter`](Self::scatter).
    #[track_caller]
    pub fn iscatter<T: Datatype>(&self, root: usize, input: Vec<T>) -> Result<Request<Vec<T>>> {
        self.start(self.scatter_intent(root, &input)?, input, Unsized(Vec::new()), None, |own| {
            own.0
        })
    }

    /// Gives each rank its own of the root's `parts`, which have any lengths. Other ranks' `parts`
    /// are not used.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let work = if world.rank() == 0 { vec![1, 2, 3, 4, 5] } else { Vec::new() };
    /// assert_eq!(world.scatterv(0, work.chunks(2))?, [&[1, 2][..], &[3, 4], &[5]][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn scatterv<T: Datatype>(
        &self,
        root: usize,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Vec<T>> {
        let parts = self.parts_of_root(root, parts)?;
        let intent = Intent::moving::<T>(Kind::Scatterv).root(root);
        self.run_for_vec(intent, blocks_of(&parts))
    }

    /// A [`scatterv`](Self::scatterv) in which `input[ranges[r]]` fills rank `r`'s `output`. Only
    /// the root uses `input` and `ranges`. All ranks call this form.
    #[track_caller]
    pub fn scatterv_into<T: Datatype>(
        &self,
        root: usize,
        input: &[T],
        ranges: &[Range<usize>],
        output: &mut [T],
    ) -> Result<()> {
        if self.rank() == root {
            check::readable(ranges, self.size(), input.len())?;
            check::fits_count(output.len(), ranges[root].len())?;
        }
        let intent = Intent::moving::<T>(Kind::ScattervInto).root(root);
        self.run(intent, Source::ranges(input, ranges), Sink::of(output))
    }

    /// Starts a [`scatterv`](Self::scatterv).
    #[track_caller]
    pub fn iscatterv<T: Datatype>(
        &self,
        root: usize,
        parts: Vec<Vec<T>>,
    ) -> Result<Request<Vec<T>>> {
        let parts = Apart(self.parts_of_root(root, parts)?);
        let intent = Intent::moving::<T>(Kind::Scatterv).root(root);
        self.start(intent, parts, Unsized(Vec::new()), None, |own| own.0)
    }

    #[track_caller]
    fn scatter_intent<T: Datatype>(&self, root: usize, input: &[T]) -> Result<Intent> {
        if self.rank() == root {
            check::divides(input.len(), self.size())?;
        }
        Ok(Intent::moving::<T>(Kind::Scatter).root(root))
    }

    #[track_caller]
    fn parts_of_root<P>(&self, root: usize, parts: impl IntoIterator<Item = P>) -> Result<Vec<P>> {
        if self.rank() == root { self.part_for_each_rank(parts) } else { Ok(Vec::new()) }
    }
}
