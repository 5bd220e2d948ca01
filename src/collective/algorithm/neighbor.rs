//! Each member exchanges blocks with its neighbors in a topology.
//!
//! Cost: one message for each edge, all at once. Blocks are numbered as the neighbors are listed.

use crate::Result;
use crate::collective::algorithm::pattern::direct::copy_own;
use crate::collective::layout::{BlocksMut, Input};
use crate::context::Neighbors;
use crate::engine::recycle::List;
use crate::p2p::round::{Posted, Round};

type Transfers<'b> = List<Posted<'b>>;

/// Both ends of an edge know its block's length. A null peer's place is left as it is.
pub(crate) async fn exchange(
    round: Round<'_>,
    neighbors: &Neighbors,
    input: Input<'_>,
    output: BlocksMut<'_>,
) -> Result<()> {
    let (rank, sources) = (round.rank(), &neighbors.sources);
    let mut sends = Transfers::with_capacity(neighbors.destinations.len());
    for (index, to) in neighbors.sends().filter(|&(_, to)| to != rank) {
        sends.push(round.post_send(to, input.block(index))?);
    }
    let mut own = neighbors.sends().filter(|&(_, to)| to == rank);
    let mut receives = Transfers::with_capacity(sources.len());
    for (&source, place) in sources.iter().zip(output.split(sources.len()).drain(..)) {
        let Some(source) = source else { continue };
        match (source == rank).then(|| own.next()).flatten() {
            Some((index, _)) => copy_own(input.block(index), place)?,
            None => receives.push(round.post_recv(source, place)?),
        }
    }
    finish(&mut receives).await?;
    finish(&mut sends).await
}

/// Gives each source's block, of any length. A null peer's is empty.
pub(crate) async fn exchange_any(
    round: Round<'_>,
    neighbors: &Neighbors,
    input: Input<'_>,
) -> Result<Vec<Vec<u8>>> {
    let mut transfers = Transfers::with_capacity(neighbors.destinations.len());
    for (index, to) in neighbors.sends() {
        transfers.push(round.post_send(to, input.block(index))?);
    }
    let mut arrived = Vec::with_capacity(neighbors.sources.len());
    for &source in &neighbors.sources {
        arrived.push(match source {
            Some(source) => round.recv_vec(source).await?,
            None => Vec::new(),
        });
    }
    finish(&mut transfers).await?;
    Ok(arrived)
}

async fn finish(transfers: &mut Transfers<'_>) -> Result<()> {
    for transfer in transfers.iter_mut() {
        transfer.await?;
    }
    Ok(())
}
