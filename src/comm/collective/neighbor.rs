//! The neighbor collectives.

use std::convert::identity;
use std::ops::Range;

use super::owned::Apart;
use super::parts::Parts;
use super::{blocks_of, check};
use crate::collective::{Intent, Sink, Source};
use crate::context::{Context, Neighbors};
use crate::data::Datatype;
use crate::p2p::round::Kind;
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
/// therefore the only method that returns its result, and the only nonblocking one. [`call`](crate::call)
/// has the other forms.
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
    pub fn neighbor_allgatherv<T: Datatype>(&self, input: &[T]) -> Result<Parts<T>> {
        neighbors(&self.context)?;
        self.run_for_parts(Intent::moving::<T>(Kind::NeighborAllgather), Source::of(input))
    }

    /// Starts a [`neighbor_allgatherv`](Self::neighbor_allgatherv).
    #[track_caller]
    pub fn ineighbor_allgatherv<T: Datatype>(&self, input: Vec<T>) -> Result<Request<Parts<T>>> {
        neighbors(&self.context)?;
        let intent = Intent::moving::<T>(Kind::NeighborAllgather);
        self.start(intent, input, Parts::unfilled(), None, identity)
    }

    /// A [`neighbor_allgatherv`](Self::neighbor_allgatherv) into `output`, which has a block as long
    /// as `input` for each source.
    #[track_caller]
    pub fn neighbor_allgather_into<T: Datatype>(
        &self,
        input: &[T],
        output: &mut [T],
    ) -> Result<()> {
        let sources = neighbors(&self.context)?.sources.len();
        check::holds_blocks("output", output.len(), sources, input.len())?;
        self.run(Intent::moving::<T>(Kind::NeighborAllgather), Source::of(input), Sink::of(output))
    }

    /// Sends each destination its own of `parts`, which have any lengths, and returns what each
    /// source had for this rank.
    #[track_caller]
    pub fn neighbor_alltoallv<T: Datatype>(
        &self,
        parts: impl IntoIterator<Item: AsRef<[T]>>,
    ) -> Result<Parts<T>> {
        let parts = Vec::from_iter(parts);
        self.run_for_parts(self.neighbor_intent::<T>(parts.len())?, blocks_of(&parts))
    }

    /// Starts a [`neighbor_alltoallv`](Self::neighbor_alltoallv).
    #[track_caller]
    pub fn ineighbor_alltoallv<T: Datatype>(
        &self,
        parts: Vec<Vec<T>>,
    ) -> Result<Request<Parts<T>>> {
        let intent = self.neighbor_intent::<T>(parts.len())?;
        self.start(intent, Apart(parts), Parts::unfilled(), None, identity)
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
    pub fn neighbor_alltoall_into<T: Datatype>(&self, input: &[T], output: &mut [T]) -> Result<()> {
        let Neighbors { sources, destinations, .. } = neighbors(&self.context)?;
        for (length, blocks) in [(input.len(), destinations.len()), (output.len(), sources.len())] {
            if blocks > 0 {
                check::divides(length, blocks)?;
            }
        }
        self.run(Intent::moving::<T>(Kind::NeighborAlltoall), Source::of(input), Sink::of(output))
    }

    /// A [`neighbor_alltoallv`](Self::neighbor_alltoallv) with a range of `input` for each
    /// destination and a range of `output` for each source. Sink ranges must not overlap.
    #[track_caller]
    pub fn neighbor_alltoallv_into<T: Datatype>(
        &self,
        input: &[T],
        input_ranges: &[Range<usize>],
        output: &mut [T],
        output_ranges: &[Range<usize>],
    ) -> Result<()> {
        let intent = self.neighbor_intent::<T>(input_ranges.len())?;
        check::readable(input_ranges, input_ranges.len(), input.len())?;
        check::writable(output_ranges, neighbors(&self.context)?.sources.len(), output.len())?;
        self.run(intent, Source::ranges(input, input_ranges), Sink::ranges(output, output_ranges))
    }

    #[track_caller]
    fn neighbor_intent<T: Datatype>(&self, blocks: usize) -> Result<Intent> {
        match neighbors(&self.context)?.destinations.len() {
            destinations if destinations == blocks => {
                Ok(Intent::moving::<T>(Kind::NeighborAlltoall))
            }
            destinations => Err(Error::argument(format!(
                "there are {blocks} blocks for {destinations} destinations"
            ))),
        }
    }
}

#[track_caller]
pub(super) fn neighbors(context: &Context) -> Result<&Neighbors> {
    match context.neighbors() {
        Some(neighbors) => Ok(neighbors),
        None => Err(Error::argument(
            "a neighbor collective needs a communicator from `cart` or `graph`",
        )),
    }
}
