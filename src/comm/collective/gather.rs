//! Gather, with equal and unequal lengths.

use std::ops::Range;

use super::check;
use super::parts::Parts;
use crate::collective::{Intent, Sink, Source};
use crate::data::{Datatype, blank_vec};
use crate::p2p::round::Kind;
use crate::{Comm, Request, Result};

impl Comm {
    /// Gives the root every rank's `input`, end to end in rank order. All have one length.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// if let Some(all) = world.gather(0, &[world.rank(), 9])? {
    ///     assert_eq!(all, [0, 9, 1, 9, 2, 9]);
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn gather<T: Datatype>(&self, root: usize, input: &[T]) -> Result<Option<Vec<T>>> {
        let is_root = self.rank() == root;
        let mut output = blank_vec(if is_root { input.len() * self.size() } else { 0 });
        self.gather_into(root, input, &mut output).map(|()| is_root.then_some(output))
    }

    /// A [`gather`](Self::gather) into `output`, which only the root uses.
    #[track_caller]
    pub fn gather_into<T: Datatype>(
        &self,
        root: usize,
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        if self.rank() == root {
            check::holds_blocks("output", output.len(), self.size(), input.len())?;
        }
        self.run(intent::<T>(root), Source::of(input), Sink::of(output))
    }

    /// A [`gather`](Self::gather) in which the root's `values` have room for all blocks, with its
    /// own in place. On other ranks `values` is the block to send.
    #[track_caller]
    pub fn gather_in_place<T: Datatype>(&self, root: usize, values: &mut [T]) -> Result<()> {
        if self.rank() != root {
            return self.gather_into(root, values, &mut []);
        }
        check::divides(values.len(), self.size())?;
        self.run(intent::<T>(root), Source::InPlace, Sink::of(values))
    }

    /// Starts a [`gather`](Self::gather).
    #[track_caller]
    pub fn igather<T: Datatype>(
        &self,
        root: usize,
        input: Vec<T>,
    ) -> Result<Request<Option<Vec<T>>>> {
        let is_root = self.rank() == root;
        let output = blank_vec(if is_root { input.len() * self.size() } else { 0 });
        self.start(intent::<T>(root), input, output, None, move |all| is_root.then_some(all))
    }

    /// Gives the root every rank's `input`, of any length.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let name = ["zero", "one", "two"][world.rank()];
    /// if let Some(names) = world.gatherv(0, name.as_bytes())? {
    ///     assert_eq!(&names[1], b"one");
    ///     assert_eq!(names.values(), b"zeroonetwo");
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn gatherv<T: Datatype>(&self, root: usize, input: &[T]) -> Result<Option<Parts<T>>> {
        let intent = Intent::moving::<T>(Kind::Gatherv).root(root);
        let parts = self.run_for_parts(intent, Source::of(input))?;
        Ok((self.rank() == root).then_some(parts))
    }

    /// A [`gatherv`](Self::gatherv) in which rank `r`'s `input` fills `output[ranges[r]]`. Only the
    /// root uses `output` and `ranges`, which must not overlap. All ranks call this form.
    #[track_caller]
    pub fn gatherv_into<T: Datatype>(
        &self,
        root: usize,
        input: &[T],
        output: &mut [T],
        ranges: &[Range<usize>],
    ) -> Result<()> {
        if self.rank() == root {
            check::writable(ranges, self.size(), output.len())?;
            check::own_part(input.len(), &ranges[root])?;
        }
        let intent = Intent::moving::<T>(Kind::GathervInto).root(root);
        self.run(intent, Source::of(input), Sink::ranges(output, ranges))
    }

    /// Starts a [`gatherv`](Self::gatherv).
    #[track_caller]
    pub fn igatherv<T: Datatype>(
        &self,
        root: usize,
        input: Vec<T>,
    ) -> Result<Request<Option<Parts<T>>>> {
        let (intent, is_root) =
            (Intent::moving::<T>(Kind::Gatherv).root(root), self.rank() == root);
        self.start(intent, input, Parts::unfilled(), None, move |all| is_root.then_some(all))
    }
}

fn intent<T: Datatype>(root: usize) -> Intent {
    Intent::moving::<T>(Kind::Gather).root(root)
}
