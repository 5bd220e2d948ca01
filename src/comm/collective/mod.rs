//! `Comm`'s collective methods: each checks its arguments, and makes an untyped call.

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
pub(super) mod value;

pub use self::parts::Parts;
use crate::collective::{self, Intent, Sink, Source};
use crate::data::Datatype;
use crate::data::op::{Elementwise, Op};
use crate::{Comm, Result};

impl Comm {
    /// A blocking call that only moves data.
    #[track_caller]
    #[inline(always)]
    fn run(&self, intent: Intent, input: Source<'_>, output: Sink<'_>) -> Result<()> {
        collective::run_on(&self.context, intent, input, output, None)
    }

    /// A blocking reduction or scan.
    #[track_caller]
    #[inline(always)]
    fn run_with<T: Datatype>(
        &self,
        intent: Intent,
        input: Source<'_>,
        output: &mut [T],
        op: impl Op<T>,
    ) -> Result<()> {
        collective::run_on(
            &self.context,
            intent,
            input,
            Sink::of(output),
            Some(&Elementwise::new(op)),
        )
    }

    /// A blocking call that finds out the length of its result.
    #[track_caller]
    fn run_for_vec<T: Datatype>(&self, intent: Intent, input: Source<'_>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        self.run(intent, input, Sink::vec(&mut values)).map(|()| values)
    }

    /// The same for a result with a part from each sender.
    #[track_caller]
    fn run_for_parts<T: Datatype>(&self, intent: Intent, input: Source<'_>) -> Result<Parts<T>> {
        let mut parts = Parts::unfilled();
        self.run(intent, input, parts.as_output()).map(|()| parts)
    }

    #[track_caller]
    fn part_for_each_rank<P>(&self, parts: impl IntoIterator<Item = P>) -> Result<Vec<P>> {
        let parts = Vec::from_iter(parts);
        check::one_for_each_rank("parts", parts.len(), self.size())?;
        Ok(parts)
    }
}

fn blocks_of<T: Datatype>(parts: &[impl AsRef<[T]>]) -> Source<'_> {
    Source::blocks(parts.iter().map(AsRef::as_ref))
}
