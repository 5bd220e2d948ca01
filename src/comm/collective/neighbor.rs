//! The neighbor collectives.

use std::ops::Range;

use super::{Intent, Parts, byte_places, check};
use crate::collective::neighbor::{exchange, exchange_any};
use crate::context::{Context, Neighbors};
use crate::data::{BytesMut, Element, bytes_of};
use crate::p2p::round::{Kind, Round};
use crate::{Comm, Error, Request, Result};

/// # Neighbor collectives
///
/// These work on the communicator of a [`Cart`](crate::Cart) or a [`Graph`](crate::Graph). All ranks
/// make the call, and each exchanges one block with each of its neighbors.
///
/// A graph's blocks are in the order of its destinations and of its sources. A grid has two for each
/// axis: the lower neighbor's, then the higher one's. Beyond an edge nothing is sent, a returned
/// part is empty, and a block of the output is left as it is.
///
/// A `v` form exchanges no counts, so it costs no more messages than equal blocks would. It is
/// therefore the only form that returns its result, and the only nonblocking one.
impl Comm {
    /// Sends `input`, of any length, to every neighbor, and returns what each sent.
    ///
    /// ```
    /// # rmpi::local(3, |world| {
    /// let line = world.cart([3], [false])?;
    /// let heard = line.neighbor_allgatherv(&[line.rank()])?;
    /// assert_eq!(heard.values(), [&[1][..], &[0, 2], &[1]][line.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn neighbor_allgatherv<T: Element>(&self, input: &[T]) -> Result<Parts<T>> {
        neighbors(&self.context)?;
        let intent = Intent::moving::<T>(Kind::NeighborAllgather);
        self.collective(intent, async |round| any_lengths(round, |_| input).await)
    }

    /// Starts a [`neighbor_allgatherv`](Self::neighbor_allgatherv).
    #[track_caller]
    pub fn ineighbor_allgatherv<T: Element>(&self, input: Vec<T>) -> Result<Request<Parts<T>>> {
        neighbors(&self.context)?;
        let intent = Intent::moving::<T>(Kind::NeighborAllgather);
        self.start_collective(
            intent,
            |call| async move { any_lengths(call.round(), |_| &input).await },
        )
    }

    /// A [`neighbor_allgatherv`](Self::neighbor_allgatherv) into `output`, which has a block as long
    /// as `input` for each source.
    #[track_caller]
    pub fn neighbor_allgather_into<T: Element>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        let sources = neighbors(&self.context)?.sources.len();
        check::holds_blocks("output", output.len(), sources, input.len())?;
        self.collective(Intent::moving::<T>(Kind::NeighborAllgather), async |round| {
            known_lengths(round, |_| input, output, |block| even(block, size_of_val(input))).await
        })
    }

    /// Sends each destination its own of `parts`, which have any lengths, and returns what each
    /// source had for this rank.
    #[track_caller]
    pub fn neighbor_alltoallv<T: Element>(
        &self,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Parts<T>> {
        let parts = Vec::from_iter(parts);
        let parts = super::slices_of(&parts);
        let intent = self.neighbor_intent::<T>(parts.len())?;
        self.collective(intent, async |round| any_lengths(round, |block| parts[block]).await)
    }

    /// Starts a [`neighbor_alltoallv`](Self::neighbor_alltoallv).
    #[track_caller]
    pub fn ineighbor_alltoallv<T: Element>(&self, parts: Vec<Vec<T>>) -> Result<Request<Parts<T>>> {
        let intent = self.neighbor_intent::<T>(parts.len())?;
        self.start_collective(intent, |call| async move {
            any_lengths(call.round(), |block| &parts[block]).await
        })
    }

    /// A [`neighbor_alltoallv`](Self::neighbor_alltoallv) that cuts `input` into equal blocks for
    /// the destinations, and `output` into equal blocks for the sources.
    ///
    /// ```
    /// # rmpi::local(2, |world| {
    /// let ring = world.cart([2], [true])?;
    /// let (edges, mut ghosts) = ([[10, 19], [20, 29]][ring.rank()], [0; 2]);
    /// ring.neighbor_alltoall_into(&edges, &mut ghosts)?;
    /// assert_eq!(ghosts, [[29, 20], [19, 10]][ring.rank()]);
    /// # Ok(()) }).unwrap();
    /// ```
    #[track_caller]
    pub fn neighbor_alltoall_into<T: Element>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        let Neighbors { sources, destinations, .. } = neighbors(&self.context)?;
        let block_of =
            |length, blocks| if blocks == 0 { Ok(0) } else { check::divides(length, blocks) };
        let (sent, received) =
            (block_of(input.len(), destinations.len())?, block_of(output.len(), sources.len())?);
        self.collective(Intent::moving::<T>(Kind::NeighborAlltoall), async |round| {
            let places = |block| even(block, received * size_of::<T>());
            known_lengths(round, |block| &input[even(block, sent)], output, places).await
        })
    }

    /// A [`neighbor_alltoallv`](Self::neighbor_alltoallv) with a range of `input` for each
    /// destination and a range of `output` for each source. Output ranges must not overlap.
    #[track_caller]
    pub fn neighbor_alltoallv_into<T: Element>(
        &self,
        input: &[T],
        input_ranges: &[Range<usize>],
        output: &mut [T],
        output_ranges: &[Range<usize>],
    ) -> Result<()> {
        let intent = self.neighbor_intent::<T>(input_ranges.len())?;
        check::readable(input_ranges, input_ranges.len(), input.len())?;
        check::writable(output_ranges, neighbors(&self.context)?.sources.len(), output.len())?;
        self.collective(intent, async |round| {
            let block = |block: usize| &input[input_ranges[block].clone()];
            known_lengths(round, block, output, byte_places::<T>(output_ranges)).await
        })
    }

    fn neighbor_intent<T: Element>(&self, blocks: usize) -> Result<Intent> {
        match neighbors(&self.context)?.destinations.len() {
            destinations if destinations == blocks => {
                Ok(Intent::moving::<T>(Kind::NeighborAlltoall))
            }
            destinations => Err(Error::Argument(format!(
                "there are {blocks} blocks for {destinations} destinations"
            ))),
        }
    }
}

fn neighbors(context: &Context) -> Result<&Neighbors> {
    context.neighbors().map(|it| &**it).ok_or_else(|| {
        Error::Argument("a neighbor collective needs a communicator from `cart` or `graph`".into())
    })
}

pub(super) fn even(block: usize, length: usize) -> Range<usize> {
    block * length..(block + 1) * length
}

async fn known_lengths<'a, T: Element>(
    round: Round<'_>,
    block: impl Fn(usize) -> &'a [T] + Sync,
    output: &mut [T],
    places: impl Fn(usize) -> Range<usize> + Sync,
) -> Result<()> {
    let mut output = BytesMut::new(output);
    exchange(
        round,
        neighbors(round.context())?,
        &|index| bytes_of(block(index)),
        &mut output,
        &places,
    )
    .await?;
    output.finish()
}

async fn any_lengths<'a, T: Element>(
    round: Round<'_>,
    block: impl Fn(usize) -> &'a [T] + Sync,
) -> Result<Parts<T>> {
    let arrived =
        exchange_any(round, neighbors(round.context())?, &|index| bytes_of(block(index))).await?;
    let element_bytes = size_of::<T>();
    if let Some(odd) =
        arrived.iter().map(Vec::len).find(|bytes| !bytes.is_multiple_of(element_bytes))
    {
        let complaint = format!(
            "a neighbor sent {odd} bytes, but this rank's elements have {element_bytes} each"
        );
        return Err(Error::Argument(complaint));
    }
    let counts: Vec<usize> =
        arrived.iter().map(|bytes| bytes.len() / element_bytes.max(1)).collect();
    let mut parts = Parts::zeroed(&counts);
    {
        let (values, places) = parts.buffer_and_places();
        let mut output = BytesMut::new(values);
        for (source, bytes) in arrived.iter().enumerate() {
            output[places(source)].copy_from_slice(bytes);
        }
        output.finish()?;
    }
    Ok(parts)
}
