//! Alltoall: with equal lengths, with unequal ones, and sparse.

use std::convert::identity;
use std::ops::Range;

use super::owned::Apart;
use super::parts::Parts;
use super::{blocks_of, check};
use crate::collective::{self, Intent, Sink, Source, settle};
use crate::data::{Datatype, RegionMut, blank_vec, packed_bytes};
use crate::p2p::round::{Kind, Round, Signature};
use crate::{Comm, Error, Request, Result};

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
    pub fn alltoall<T: Datatype>(&self, input: &[T]) -> Result<Vec<T>> {
        let mut output = blank_vec(input.len());
        self.alltoall_into(input, &mut output).map(|()| output)
    }

    /// An [`alltoall`](Self::alltoall) into `output`, which is as long as `input`.
    #[track_caller]
    pub fn alltoall_into<T: Datatype>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        check::same_length(input.len(), output.len())?;
        self.run(self.alltoall_intent(input)?, Source::of(input), Sink::of(output))
    }

    /// An [`alltoall`](Self::alltoall) whose result replaces `values`.
    #[track_caller]
    pub fn alltoall_in_place<T: Datatype>(&self, values: &mut [T]) -> Result<()> {
        self.run(self.alltoall_intent(values)?, Source::InPlace, Sink::of(values))
    }

    /// Starts an [`alltoall`](Self::alltoall).
    #[track_caller]
    pub fn ialltoall<T: Datatype>(&self, input: Vec<T>) -> Result<Request<Vec<T>>> {
        let output = blank_vec(input.len());
        self.start(self.alltoall_intent(&input)?, input, output, None, identity)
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
    pub fn alltoallv<T: Datatype>(
        &self,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Parts<T>> {
        let parts = self.part_for_each_rank(parts)?;
        self.run_for_parts(Intent::moving::<T>(Kind::Alltoallv), blocks_of(&parts))
    }

    /// An [`alltoallv`](Self::alltoallv) that sends `input[input_ranges[r]]` to rank `r`, whose
    /// message fills `output[output_ranges[r]]`. Sink ranges must not overlap. All ranks call this
    /// form or [`alltoallv_in_place`](Self::alltoallv_in_place).
    #[track_caller]
    pub fn alltoallv_into<T: Datatype>(
        &self,
        input: &[T],
        input_ranges: &[Range<usize>],
        output: &mut [T],
        output_ranges: &[Range<usize>],
    ) -> Result<()> {
        check::readable(input_ranges, self.size(), input.len())?;
        check::writable(output_ranges, self.size(), output.len())?;
        check::own_part(input_ranges[self.rank()].len(), &output_ranges[self.rank()])?;
        let intent = Intent::moving::<T>(Kind::AlltoallvInto);
        self.run(intent, Source::ranges(input, input_ranges), Sink::ranges(output, output_ranges))
    }

    /// An [`alltoallv_into`](Self::alltoallv_into) that swaps `values[ranges[r]]` with rank `r`.
    #[track_caller]
    pub fn alltoallv_in_place<T: Datatype>(
        &self,
        values: &mut [T],
        ranges: &[Range<usize>],
    ) -> Result<()> {
        check::writable(ranges, self.size(), values.len())?;
        self.run(
            Intent::moving::<T>(Kind::AlltoallvInto),
            Source::InPlace,
            Sink::ranges(values, ranges),
        )
    }

    /// Starts an [`alltoallv`](Self::alltoallv).
    #[track_caller]
    pub fn ialltoallv<T: Datatype>(&self, parts: Vec<Vec<T>>) -> Result<Request<Parts<T>>> {
        let parts = Apart(self.part_for_each_rank(parts)?);
        self.start(Intent::moving::<T>(Kind::Alltoallv), parts, Parts::unfilled(), None, identity)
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
    pub fn alltoall_sparse<T: Datatype>(
        &self,
        messages: impl IntoIterator<Item = (usize, impl AsRef<[T]>)>,
    ) -> Result<Vec<(usize, Vec<T>)>> {
        let messages = Vec::from_iter(messages);
        let signature = self.sparse_signature::<T, _>(&messages)?;
        collective::blocking(&self.context, signature, async |round| sparse(round, &messages).await)
    }

    /// Starts an [`alltoall_sparse`](Self::alltoall_sparse).
    #[track_caller]
    pub fn ialltoall_sparse<T: Datatype>(&self, messages: Mail<T>) -> Result<Request<Mail<T>>> {
        let signature = self.sparse_signature::<T, _>(&messages)?;
        collective::nonblocking(&self.context, signature, |call| async move {
            sparse(call.round(), &messages).await
        })
    }

    #[inline]
    #[track_caller]
    fn alltoall_intent<T: Datatype>(&self, input: &[T]) -> Result<Intent> {
        check::divides(input.len(), self.size())?;
        Ok(Intent::moving::<T>(Kind::Alltoall))
    }

    #[track_caller]
    fn sparse_signature<T: Datatype, P>(&self, messages: &[(usize, P)]) -> Result<Signature> {
        let intent = Intent::moving::<T>(Kind::AlltoallSparse);
        match messages.iter().find(|(to, _)| *to >= self.size()) {
            Some(&(rank, _)) => {
                Err(Error::no_such_rank(rank, self.size()).at(std::panic::Location::caller()))
            }
            None => intent.check(&self.context).map(|()| intent.signature(&self.context)),
        }
    }
}

async fn sparse<T: Datatype>(
    round: Round<'_>,
    messages: &[(usize, impl AsRef<[T]>)],
) -> Result<Mail<T>> {
    let source = Source::blocks(messages.iter().map(|(_, values)| values.as_ref()));
    let stage = source.needs_stage().then(|| source.stage()).transpose()?;
    let input = source.open(stage.as_ref());
    let messages = Vec::from_iter((0..).zip(messages).map(|(at, it)| (it.0, input.block(at))));
    let arrived = collective::alltoall_sparse(round, &messages).await?;
    arrived.into_iter().map(|(from, bytes)| Ok((from, values_of(from, &bytes)?))).collect()
}

fn values_of<T: Datatype>(from: usize, bytes: &[u8]) -> Result<Vec<T>> {
    let (length, element_bytes) = (bytes.len(), packed_bytes::<T>());
    if !length.is_multiple_of(element_bytes) {
        let complaint = format!(
            "rank {from} sent {length} bytes, but this rank's elements have {element_bytes} each"
        );
        return Err(Error::Argument(complaint));
    }
    let mut values = blank_vec(length / element_bytes);
    let mut output = RegionMut::of(&mut values);
    output.unpack(0, bytes);
    settle(&mut output)?;
    drop(output);
    Ok(values)
}
