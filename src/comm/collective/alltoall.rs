//! Alltoall: with equal lengths, with unequal ones, and sparse.

use std::ops::Range;

use super::{Intent, Parts, byte_places, check, lengths_of, slices_of};
use crate::data::{BytesMut, Element, bytes_of};
use crate::p2p::round::{Kind, Round};
use crate::{Comm, Error, Request, Result, collective};

/// Messages, each with the rank at its other end.
type Mail<T> = Vec<(usize, Vec<T>)>;

impl Comm {
    /// Cuts `input` into equal blocks and sends block `r` to rank `r`. Returns the blocks that the
    /// ranks had for this one, in rank order.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let rank = world.rank();
    /// let row = [10 * rank, 10 * rank + 1, 10 * rank + 2];
    /// assert_eq!(world.alltoall(&row)?, [rank, 10 + rank, 20 + rank]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn alltoall<T: Element>(&self, input: &[T]) -> Result<Vec<T>> {
        self.collective(self.alltoall_intent(input)?, async |round| alltoall(round, input).await)
    }

    /// An [`alltoall`](Self::alltoall) into `output`, which is as long as `input`.
    #[track_caller]
    pub fn alltoall_into<T: Element>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        check::same_length(input.len(), output.len())?;
        self.collective(self.alltoall_intent(input)?, async |round| {
            alltoall_into(round, Some(input), output).await
        })
    }

    /// An [`alltoall`](Self::alltoall) whose result replaces `values`.
    #[track_caller]
    pub fn alltoall_in_place<T: Element>(&self, values: &mut [T]) -> Result<()> {
        self.collective(self.alltoall_intent(values)?, async |round| {
            alltoall_into(round, None, values).await
        })
    }

    /// Starts an [`alltoall`](Self::alltoall).
    #[track_caller]
    pub fn ialltoall<T: Element>(&self, input: Vec<T>) -> Result<Request<Vec<T>>> {
        self.start_collective(self.alltoall_intent(&input)?, |call| async move {
            alltoall(call.round(), &input).await
        })
    }

    /// Sends each rank its own of `parts`, which have any lengths, and returns what each had for
    /// this one.
    ///
    /// ```
    /// # rmpi::local(2, |world| {
    /// let mut buckets = vec![Vec::new(); world.size()];
    /// for key in [[3, 4, 7], [1, 8, 2]][world.rank()] {
    ///     buckets[key % 2].push(key);
    /// }
    /// let mine = world.alltoallv(&buckets)?;
    /// assert_eq!(mine.values(), [[4, 8, 2], [3, 7, 1]][world.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn alltoallv<T: Element>(
        &self,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Parts<T>> {
        let parts = self.part_for_each_rank(parts)?;
        self.collective(Intent::moving::<T>(Kind::Alltoallv), async |round| {
            alltoallv(round, slices_of(&parts)).await
        })
    }

    /// An [`alltoallv`](Self::alltoallv) that sends `input[input_ranges[r]]` to rank `r`, whose
    /// message fills `output[output_ranges[r]]`. Output ranges must not overlap. All ranks call this
    /// form or [`alltoallv_in_place`](Self::alltoallv_in_place).
    #[track_caller]
    pub fn alltoallv_into<T: Element>(
        &self,
        input: &[T],
        input_ranges: &[Range<usize>],
        output: &mut [T],
        output_ranges: &[Range<usize>],
    ) -> Result<()> {
        check::readable(input_ranges, self.size(), input.len())?;
        check::writable(output_ranges, self.size(), output.len())?;
        check::own_part(input_ranges[self.rank()].len(), &output_ranges[self.rank()])?;
        self.collective(Intent::moving::<T>(Kind::AlltoallvInto), async |round| {
            let part_for = |rank: usize| &input[input_ranges[rank].clone()];
            alltoallv_into(round, part_for, output, byte_places::<T>(output_ranges)).await
        })
    }

    /// An [`alltoallv_into`](Self::alltoallv_into) that swaps `values[ranges[r]]` with rank `r`.
    #[track_caller]
    pub fn alltoallv_in_place<T: Element>(
        &self,
        values: &mut [T],
        ranges: &[Range<usize>],
    ) -> Result<()> {
        check::writable(ranges, self.size(), values.len())?;
        self.collective(Intent::moving::<T>(Kind::AlltoallvInto), async |round| {
            let mut buffer = BytesMut::new(values);
            collective::alltoallv_in_place(round, &mut buffer, &byte_places::<T>(ranges)).await?;
            buffer.finish()
        })
    }

    /// Starts an [`alltoallv`](Self::alltoallv).
    #[track_caller]
    pub fn ialltoallv<T: Element>(&self, parts: Vec<Vec<T>>) -> Result<Request<Parts<T>>> {
        let parts = self.part_for_each_rank(parts)?;
        let intent = Intent::moving::<T>(Kind::Alltoallv);
        self.start_collective(intent, |call| async move {
            alltoallv(call.round(), slices_of(&parts)).await
        })
    }

    /// Sends each of `messages` to the rank that it names, and returns those that came for this
    /// rank with their senders: by sender, and then in the order sent.
    ///
    /// No rank needs to know who sends to it. The cost is the messages and one barrier, however many
    /// ranks there are.
    ///
    /// ```
    /// # rmpi::local(4, |world| {
    /// let leaving = if world.rank() % 2 == 1 { vec![(0, vec![0.5; world.rank()])] } else { Vec::new() };
    /// let arrived = world.alltoall_sparse(leaving)?;
    /// match world.rank() {
    ///     0 => assert_eq!(arrived, [(1, vec![0.5]), (3, vec![0.5; 3])]),
    ///     _ => assert_eq!(arrived, []),
    /// }
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn alltoall_sparse<T: Element>(
        &self,
        messages: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let messages = Vec::from_iter(messages);
        self.collective(self.sparse_intent::<T, _>(&messages)?, async |round| {
            sparse(round, &messages).await
        })
    }

    /// Starts an [`alltoall_sparse`](Self::alltoall_sparse).
    #[track_caller]
    pub fn ialltoall_sparse<T: Element>(&self, messages: Mail<T>) -> Result<Request<Mail<T>>> {
        let intent = self.sparse_intent::<T, _>(&messages)?;
        self.start_collective(intent, |call| async move { sparse(call.round(), &messages).await })
    }

    #[inline]
    fn alltoall_intent<T: Element>(&self, input: &[T]) -> Result<Intent> {
        check::divides(input.len(), self.size())?;
        Ok(Intent::moving::<T>(Kind::Alltoall))
    }

    fn sparse_intent<T: Element, P>(&self, messages: &[(usize, P)]) -> Result<Intent> {
        match messages.iter().find(|(to, _)| *to >= self.size()) {
            Some(&(rank, _)) => Err(Error::Rank { rank, size: self.size() }),
            None => Ok(Intent::moving::<T>(Kind::AlltoallSparse)),
        }
    }
}

async fn alltoall<T: Element>(round: Round<'_>, input: &[T]) -> Result<Vec<T>> {
    let mut output = bytemuck::zeroed_vec(input.len());
    alltoall_into(round, Some(input), &mut output).await?;
    Ok(output)
}

async fn alltoall_into<T: Element>(
    round: Round<'_>,
    input: Option<&[T]>,
    output: &mut [T],
) -> Result<()> {
    let mut output = BytesMut::new(output);
    collective::alltoall(round, input.map(bytes_of), &mut output).await?;
    output.finish()
}

async fn alltoallv<T: Element>(round: Round<'_>, parts: Vec<&[T]>) -> Result<Parts<T>> {
    let mut arrived = Parts::zeroed(&alltoall(round, &lengths_of(&parts)).await?);
    let (output, places) = arrived.buffer_and_places();
    alltoallv_into(round, |rank| parts[rank], output, places).await?;
    Ok(arrived)
}

async fn alltoallv_into<'a, T: Element>(
    round: Round<'_>,
    part_for: impl Fn(usize) -> &'a [T] + Sync,
    output: &mut [T],
    places: impl Fn(usize) -> Range<usize> + Sync,
) -> Result<()> {
    let mut output = BytesMut::new(output);
    collective::alltoallv(round, &|rank| bytes_of(part_for(rank)), &mut output, &places).await?;
    output.finish()
}

async fn sparse<T: Element>(
    round: Round<'_>,
    messages: &[(usize, impl AsRef<[T]>)],
) -> Result<Mail<T>> {
    let messages: Vec<_> =
        messages.iter().map(|(to, values)| (*to, bytes_of(values.as_ref()))).collect();
    let arrived = collective::alltoall_sparse(round, &messages).await?;
    arrived.into_iter().map(|(from, bytes)| Ok((from, values_of(from, &bytes)?))).collect()
}

fn values_of<T: Element>(from: usize, bytes: &[u8]) -> Result<Vec<T>> {
    let (length, element_bytes) = (bytes.len(), size_of::<T>());
    if !length.is_multiple_of(element_bytes) {
        let complaint = format!(
            "rank {from} sent {length} bytes, but this rank's elements have {element_bytes} each"
        );
        return Err(Error::Argument(complaint));
    }
    let mut values = bytemuck::zeroed_vec(length / element_bytes);
    let mut output = BytesMut::new(&mut values);
    output.copy_from_slice(bytes);
    output.finish()?;
    Ok(values)
}
