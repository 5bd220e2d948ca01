//! Gather, with equal and unequal lengths.

use std::ops::Range;

use super::{Intent, Parts, byte_places, check};
use crate::data::{BytesMut, Element, bytes_of};
use crate::p2p::round::{Kind, Round};
use crate::{Comm, Request, Result, collective};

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
    pub fn gather<T: Element>(&self, root: usize, input: &[T]) -> Result<Option<Vec<T>>> {
        self.collective(intent::<T>(root), async |round| gather(round, root, input).await)
    }

    /// A [`gather`](Self::gather) into `output`, which only the root uses.
    #[track_caller]
    pub fn gather_into<T: Element>(
        &self,
        root: usize,
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        if self.rank() == root {
            check::holds_blocks("output", output.len(), self.size(), input.len())?;
        }
        self.collective(intent::<T>(root), async |round| {
            gather_into(round, root, Some(input), output).await
        })
    }

    /// A [`gather`](Self::gather) in which the root's `values` have room for all blocks, with its
    /// own in place. On other ranks `values` is the block to send.
    #[track_caller]
    pub fn gather_in_place<T: Element>(&self, root: usize, values: &mut [T]) -> Result<()> {
        if self.rank() != root {
            return self.gather_into(root, values, &mut []);
        }
        check::divides(values.len(), self.size())?;
        self.collective(intent::<T>(root), async |round| {
            gather_into(round, root, None, values).await
        })
    }

    /// Starts a [`gather`](Self::gather).
    #[track_caller]
    pub fn igather<T: Element>(
        &self,
        root: usize,
        input: Vec<T>,
    ) -> Result<Request<Option<Vec<T>>>> {
        self.start_collective(intent::<T>(root), |call| async move {
            gather(call.round(), root, &input).await
        })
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
    pub fn gatherv<T: Element>(&self, root: usize, input: &[T]) -> Result<Option<Parts<T>>> {
        self.collective(Intent::moving::<T>(Kind::Gatherv).root(root), async |round| {
            gatherv(round, root, input).await
        })
    }

    /// A [`gatherv`](Self::gatherv) in which rank `r`'s `input` fills `output[ranges[r]]`. Only the
    /// root uses `output` and `ranges`, which must not overlap. All ranks call this form.
    #[track_caller]
    pub fn gatherv_into<T: Element>(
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
        self.collective(Intent::moving::<T>(Kind::GathervInto).root(root), async |round| {
            gatherv_into(round, root, input, output, byte_places::<T>(ranges)).await
        })
    }

    /// Starts a [`gatherv`](Self::gatherv).
    #[track_caller]
    pub fn igatherv<T: Element>(
        &self,
        root: usize,
        input: Vec<T>,
    ) -> Result<Request<Option<Parts<T>>>> {
        let intent = Intent::moving::<T>(Kind::Gatherv).root(root);
        self.start_collective(
            intent,
            |call| async move { gatherv(call.round(), root, &input).await },
        )
    }
}

fn intent<T: Element>(root: usize) -> Intent {
    Intent::moving::<T>(Kind::Gather).root(root)
}

async fn gather<T: Element>(round: Round<'_>, root: usize, input: &[T]) -> Result<Option<Vec<T>>> {
    let mut output =
        (round.rank() == root).then(|| bytemuck::zeroed_vec(input.len() * round.size()));
    gather_into(round, root, Some(input), output.as_deref_mut().unwrap_or_default()).await?;
    Ok(output)
}

async fn gather_into<T: Element>(
    round: Round<'_>,
    root: usize,
    input: Option<&[T]>,
    output: &mut [T],
) -> Result<()> {
    let mut output = BytesMut::new(output);
    collective::gather(round, root, input.map(bytes_of), &mut output).await?;
    output.finish()
}

pub(super) async fn gatherv<T: Element>(
    round: Round<'_>,
    root: usize,
    input: &[T],
) -> Result<Option<Parts<T>>> {
    let counts = gather(round, root, &[input.len()]).await?;
    let mut parts = Parts::zeroed(counts.as_deref().unwrap_or_default());
    let (output, places) = parts.buffer_and_places();
    gatherv_into(round, root, input, output, places).await?;
    Ok(counts.and(Some(parts)))
}

async fn gatherv_into<T: Element>(
    round: Round<'_>,
    root: usize,
    input: &[T],
    output: &mut [T],
    places: impl Fn(usize) -> Range<usize> + Sync,
) -> Result<()> {
    let mut output = BytesMut::new(output);
    collective::gatherv(round, root, Some(bytes_of(input)), &mut output, &places).await?;
    output.finish()
}
