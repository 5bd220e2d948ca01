//! Collectives between the two groups of an intercommunicator.
//!
//! Cost: an ordinary collective within each group, and one message between their first ranks, or
//! between a first rank and the root. In an alltoall every pair of ranks has its own message.
//!
//! A `round` addresses this rank's group. Blocks and places are those of the other group's ranks.

use bytemuck::cast_slice_mut;

use super::blocks::Places;
use crate::Result;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// The rank that speaks for its group.
const FIRST: usize = 0;

/// A rank's part in a collective that has a root, on an [`Intercomm`](crate::Intercomm). Data moves
/// between the root and all ranks of the other group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// This rank is the root: `MPI_ROOT`.
    This,
    /// Another rank of this group is, so this one takes no part: `MPI_PROC_NULL`.
    Local,
    /// The root is this rank of the other group.
    Remote(usize),
}

pub(crate) async fn barrier(round: Round<'_>) -> Result<()> {
    super::barrier(round).await?;
    swap(round, &[], &mut []).await
}

/// The other group's first rank gives its `input` to all of this group, and the other way round.
pub(crate) async fn swap(round: Round<'_>, input: &[u8], output: &mut [u8]) -> Result<()> {
    if round.rank() == FIRST {
        round.remote().exchange(FIRST, input, FIRST, output).await?;
    }
    super::broadcast(round, FIRST, output).await
}

pub(crate) async fn broadcast(round: Round<'_>, root: Root, buffer: &mut [u8]) -> Result<()> {
    match root {
        Root::This => round.remote().send(FIRST, buffer).await,
        Root::Local => Ok(()),
        Root::Remote(root) => {
            if round.rank() == FIRST {
                round.remote().recv(root, buffer).await?;
            }
            super::broadcast(round, FIRST, buffer).await
        }
    }
}

/// The root uses only `output`, and the other group only `input`.
pub(crate) async fn reduce(
    round: Round<'_>,
    root: Root,
    input: &[u8],
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    match root {
        Root::This => round.remote().recv(FIRST, output).await,
        Root::Local => Ok(()),
        Root::Remote(root) => {
            hand_to(round, root, &reduce_to_first(round, input, reducer).await?).await
        }
    }
}

pub(crate) async fn allreduce(
    round: Round<'_>,
    input: &[u8],
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    swap(round, &reduce_to_first(round, input, reducer).await?, output).await
}

/// The blocks of the other group's result are as long as this group's `output`s.
pub(crate) async fn reduce_scatter(
    round: Round<'_>,
    input: &[u8],
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let (ours, starts) =
        (reduce_to_first(round, input, reducer).await?, starts(round, output.len()).await?);
    let mut theirs = room_at_first(round, starts[round.size()]);
    if round.rank() == FIRST {
        round.remote().exchange(FIRST, &ours, FIRST, &mut theirs).await?;
    }
    scatter_from_first(round, &theirs, &starts, output).await
}

pub(crate) async fn gather(
    round: Round<'_>,
    root: Root,
    input: &[u8],
    output: &mut [u8],
    places: Places<'_>,
) -> Result<()> {
    match root {
        Root::This => {
            let mut packed = room_for_remote(round, places);
            round.remote().recv(FIRST, &mut packed).await?;
            unpack(round, &packed, output, places);
            Ok(())
        }
        Root::Local => Ok(()),
        Root::Remote(root) => hand_to(round, root, &gather_to_first(round, input).await?).await,
    }
}

pub(crate) async fn allgather(
    round: Round<'_>,
    input: &[u8],
    output: &mut [u8],
    places: Places<'_>,
) -> Result<()> {
    let mut packed = room_for_remote(round, places);
    swap(round, &gather_to_first(round, input).await?, &mut packed).await?;
    unpack(round, &packed, output, places);
    Ok(())
}

pub(crate) async fn scatter<'a>(
    round: Round<'_>,
    root: Root,
    block_for: &(dyn Fn(usize) -> &'a [u8] + Sync),
    output: &mut [u8],
) -> Result<()> {
    match root {
        Root::This => {
            let blocks: Vec<&[u8]> = (0..round.remote().size()).map(block_for).collect();
            round.remote().send(FIRST, &blocks.concat()).await
        }
        Root::Local => Ok(()),
        Root::Remote(root) => {
            let starts = starts(round, output.len()).await?;
            let mut packed = room_at_first(round, starts[round.size()]);
            if round.rank() == FIRST {
                round.remote().recv(root, &mut packed).await?;
            }
            scatter_from_first(round, &packed, &starts, output).await
        }
    }
}

pub(crate) async fn alltoall<'a>(
    round: Round<'_>,
    block_for: &(dyn Fn(usize) -> &'a [u8] + Sync),
    output: &mut [u8],
    places: Places<'_>,
) -> Result<()> {
    let remote = round.remote();
    let turns = round.size().max(remote.size());
    for turn in 0..turns {
        // Two ranks meet in the turn that is their sum.
        let partner = (turn + turns - round.rank()) % turns;
        if partner < remote.size() {
            remote
                .exchange(partner, block_for(partner), partner, &mut output[places(partner)])
                .await?;
        }
    }
    Ok(())
}

async fn hand_to(round: Round<'_>, root: usize, bytes: &[u8]) -> Result<()> {
    if round.rank() == FIRST { round.remote().send(root, bytes).await } else { Ok(()) }
}

fn room_at_first(round: Round<'_>, bytes: usize) -> Vec<u8> {
    vec![0; if round.rank() == FIRST { bytes } else { 0 }]
}

fn room_for_remote(round: Round<'_>, places: Places<'_>) -> Vec<u8> {
    vec![0; (0..round.remote().size()).map(|rank| places(rank).len()).sum()]
}

fn unpack(round: Round<'_>, mut packed: &[u8], output: &mut [u8], places: Places<'_>) {
    for place in (0..round.remote().size()).map(places) {
        let block;
        (block, packed) = packed.split_at(place.len());
        output[place].copy_from_slice(block);
    }
}

/// Where this group's blocks start when they lie end to end, and where the last ends.
async fn starts(round: Round<'_>, own_bytes: usize) -> Result<Vec<usize>> {
    let mut starts = vec![0; round.size() + 1];
    starts[round.rank() + 1] = own_bytes;
    super::allgather(round, None, cast_slice_mut(&mut starts[1..])).await?;
    for rank in 0..round.size() {
        starts[rank + 1] += starts[rank];
    }
    Ok(starts)
}

fn are_even(starts: &[usize]) -> bool {
    starts.iter().enumerate().all(|(rank, &start)| start == rank * starts[1])
}

async fn reduce_to_first(round: Round<'_>, input: &[u8], reducer: &dyn Reducer) -> Result<Vec<u8>> {
    let mut total = room_at_first(round, input.len());
    super::reduce(round, FIRST, Some(input), &mut total, reducer).await?;
    Ok(total)
}

async fn gather_to_first(round: Round<'_>, input: &[u8]) -> Result<Vec<u8>> {
    let starts = starts(round, input.len()).await?;
    let mut packed = room_at_first(round, starts[round.size()]);
    if are_even(&starts) {
        super::gather(round, FIRST, Some(input), &mut packed).await?;
    } else {
        super::gatherv(round, FIRST, Some(input), &mut packed, &|rank| {
            starts[rank]..starts[rank + 1]
        })
        .await?;
    }
    Ok(packed)
}

async fn scatter_from_first(
    round: Round<'_>,
    packed: &[u8],
    starts: &[usize],
    output: &mut [u8],
) -> Result<()> {
    if are_even(starts) {
        super::scatter(round, FIRST, packed, Some(output)).await
    } else {
        super::scatterv(round, FIRST, &|rank| &packed[starts[rank]..starts[rank + 1]], Some(output))
            .await
    }
}
