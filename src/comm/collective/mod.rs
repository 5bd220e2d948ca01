//! `Comm`'s collective methods: each checks its arguments, and builds an untyped [`Call`].

mod allgather;
mod alltoall;
mod broadcast;
mod check;
mod gather;
mod inter;
mod neighbor;
mod object;
mod owned;
mod parts;
mod reduce;
mod reduce_scatter;
mod scan;
mod scatter;

pub use self::parts::Parts;
use crate::collective::{self, Call, Input, Intent, Output};
use crate::data::Element;
use crate::data::op::{Elementwise, Op};
use crate::{Comm, Result};

impl Comm {
    /// A blocking call that only moves data.
    #[track_caller]
    #[inline]
    fn run(&self, intent: Intent, input: Input<'_>, output: Output<'_>) -> Result<()> {
        collective::run(&self.context, Call::new(intent, input, output))
    }

    /// A blocking reduction or scan.
    #[track_caller]
    #[inline]
    fn run_with<T: Element>(
        &self,
        intent: Intent,
        input: Input<'_>,
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        collective::run(
            &self.context,
            Call::new(intent, input, Output::of(output)).with(&Elementwise::new(op)),
        )
    }

    /// A blocking call that finds out the length of its result.
    #[track_caller]
    fn run_for_vec<T: Element>(&self, intent: Intent, input: Input<'_>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        self.run(intent, input, Output::Vec(&mut values)).map(|()| values)
    }

    /// The same for a result with a part from each sender.
    #[track_caller]
    fn run_for_parts<T: Element>(&self, intent: Intent, input: Input<'_>) -> Result<Parts<T>> {
        let mut parts = Parts::unfilled();
        self.run(intent, input, parts.as_output()).map(|()| parts)
    }

    fn part_for_each_rank<P>(&self, parts: impl IntoIterator<Item = P>) -> Result<Vec<P>> {
        let parts = Vec::from_iter(parts);
        check::one_for_each_rank("parts", parts.len(), self.size())?;
        Ok(parts)
    }
}

fn slices_of<T>(parts: &[impl AsRef<[T]>]) -> Vec<&[T]> {
    parts.iter().map(AsRef::as_ref).collect()
}
