//! Collectives between the two groups of an intercommunicator.
//!
//! Cost: an ordinary collective within each group, and one message between their first ranks, or
//! between a first rank and the root. In an alltoall every pair of ranks has its own message.
//!
//! A `round` addresses this rank's group. Blocks are those of the other group's ranks.

use bytemuck::cast_slice_mut;

use super::entry;
use super::value::{Call, Root};
use crate::collective::layout::{BlocksMut, Input, Places};
use crate::data::op::Reducer;
use crate::p2p::round::{Kind, Round};
use crate::{Error, Result};

/// The rank that speaks for its group.
const FIRST: usize = 0;

pub(super) async fn run(round: Round<'_>, call: &mut Call<'_>) -> Result<()> {
    let (root, input, output, peers) =
        (call.intent.root, call.input, &mut call.output, round.remote().size());
    let own = || input.whole().unwrap_or_default();
    let reducer = || call.reducer.expect("a reduction has an operator");
    match call.intent.kind {
        Kind::Barrier => barrier(round).await,
        Kind::Broadcast => broadcast(round, root, output.bytes()).await,
        Kind::Reduce => reduce(round, root, own(), output.bytes(), reducer()).await,
        Kind::Allreduce => allreduce(round, own(), output.bytes(), reducer()).await,
        Kind::ReduceScatterv => reduce_scatter(round, own(), output.bytes(), reducer()).await,
        Kind::Gather | Kind::GathervInto => gather(round, root, own(), output.cut(peers)).await,
        Kind::ScatterInto | Kind::ScattervInto => {
            scatter(round, root, input.cut(peers), output.bytes()).await
        }
        Kind::Allgather | Kind::AllgathervInto => allgather(round, own(), output.cut(peers)).await,
        Kind::Alltoall | Kind::AlltoallvInto => {
            alltoall(round, input.cut(peers), output.cut(peers)).await
        }
        _ => Err(Error::Argument("this call does not take an intercommunicator".into())),
    }
}

async fn barrier(round: Round<'_>) -> Result<()> {
    entry::barrier(round).await?;
    swap(round, &[], &mut []).await
}

/// The other group's first rank gives its `input` to all of this group, and the other way round.
pub(crate) async fn swap(round: Round<'_>, input: &[u8], output: &mut [u8]) -> Result<()> {
    if round.rank() == FIRST {
        round.remote().exchange(FIRST, input, FIRST, output).await?;
    }
    entry::broadcast(round, FIRST, output).await
}

async fn broadcast(round: Round<'_>, root: Root, buffer: &mut [u8]) -> Result<()> {
    match root {
        Root::This => round.remote().send(FIRST, buffer).await,
        Root::Local => Ok(()),
        Root::Remote(root) => {
            if round.rank() == FIRST {
                round.remote().recv(root, buffer).await?;
            }
            entry::broadcast(round, FIRST, buffer).await
        }
    }
}

/// The root uses only `output`, and the other group only `input`.
async fn reduce(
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

async fn allreduce(
    round: Round<'_>,
    input: &[u8],
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    swap(round, &reduce_to_first(round, input, reducer).await?, output).await
}

/// The blocks of the other group's result are as long as this group's `output`s.
async fn reduce_scatter(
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

async fn gather(
    round: Round<'_>,
    root: Root,
    input: &[u8],
    mut output: BlocksMut<'_>,
) -> Result<()> {
    match root {
        Root::This => {
            let mut packed = room_for_remote(round, &mut output);
            round.remote().recv(FIRST, &mut packed).await?;
            unpack(round, &packed, output);
            Ok(())
        }
        Root::Local => Ok(()),
        Root::Remote(root) => hand_to(round, root, &gather_to_first(round, input).await?).await,
    }
}

async fn allgather(round: Round<'_>, input: &[u8], mut output: BlocksMut<'_>) -> Result<()> {
    let mut packed = room_for_remote(round, &mut output);
    swap(round, &gather_to_first(round, input).await?, &mut packed).await?;
    unpack(round, &packed, output);
    Ok(())
}

async fn scatter(round: Round<'_>, root: Root, input: Input<'_>, output: &mut [u8]) -> Result<()> {
    match root {
        Root::This => {
            let blocks: Vec<&[u8]> =
                (0..round.remote().size()).map(|rank| input.block(rank)).collect();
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

async fn alltoall(round: Round<'_>, input: Input<'_>, mut output: BlocksMut<'_>) -> Result<()> {
    let remote = round.remote();
    let turns = round.size().max(remote.size());
    for turn in 0..turns {
        // Two ranks meet in the turn that is their sum.
        let partner = (turn + turns - round.rank()) % turns;
        if partner < remote.size() {
            remote.exchange(partner, input.block(partner), partner, output.block(partner)).await?;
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

fn room_for_remote(round: Round<'_>, output: &mut BlocksMut<'_>) -> Vec<u8> {
    vec![0; (0..round.remote().size()).map(|rank| output.block(rank).len()).sum()]
}

fn unpack(round: Round<'_>, mut packed: &[u8], mut output: BlocksMut<'_>) {
    for rank in 0..round.remote().size() {
        let block = output.block(rank);
        block.copy_from_slice(packed.split_off(..block.len()).expect("it holds every block"));
    }
}

/// Where this group's blocks start when they lie end to end, and where the last ends.
async fn starts(round: Round<'_>, own_bytes: usize) -> Result<Vec<usize>> {
    let mut starts = vec![0; round.size() + 1];
    starts[round.rank() + 1] = own_bytes;
    entry::allgather(round, None, cast_slice_mut(&mut starts[1..])).await?;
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
    entry::reduce(round, FIRST, Some(input), &mut total, reducer).await?;
    Ok(total)
}

async fn gather_to_first(round: Round<'_>, input: &[u8]) -> Result<Vec<u8>> {
    let starts = starts(round, input.len()).await?;
    let mut packed = room_at_first(round, starts[round.size()]);
    if are_even(&starts) {
        entry::gather(round, FIRST, Some(input), &mut packed).await?;
    } else {
        entry::gatherv(
            round,
            FIRST,
            Some(input),
            BlocksMut::Placed(&mut packed, Places::Starts(&starts, 1)),
        )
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
        entry::scatter(round, FIRST, packed, Some(output)).await
    } else {
        entry::scatterv(
            round,
            FIRST,
            Input::Placed(packed, Places::Starts(starts, 1)),
            Some(output),
        )
        .await
    }
}
