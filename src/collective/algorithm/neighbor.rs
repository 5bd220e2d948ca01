//! Each member exchanges blocks with its neighbors in a topology.
//!
//! Cost: one message for each edge, all at once. Blocks are numbered as the neighbors are listed.

use smallvec::SmallVec;

use crate::Result;
use crate::collective::layout::{BlocksMut, INLINE_BLOCKS, Input};
use crate::context::Neighbors;
use crate::p2p::round::{Posted, Round};

type Transfers<'b> = SmallVec<[Posted<'b>; 2 * INLINE_BLOCKS]>;

/// Both ends of an edge know its block's length. A null peer's place is left as it is.
pub(crate) async fn exchange(
    round: Round<'_>,
    neighbors: &Neighbors,
    input: Input<'_>,
    output: BlocksMut<'_>,
) -> Result<()> {
    let mut transfers = Transfers::new();
    for (source, place) in neighbors.sources.iter().zip(output.split(neighbors.sources.len())) {
        if let Some(source) = *source {
            transfers.push(round.post_recv(source, place)?);
        }
    }
    for (index, to) in neighbors.sends() {
        transfers.push(round.post_send(to, input.block(index))?);
    }
    finish(&mut transfers).await
}

/// Gives each source's block, of any length. A null peer's is empty.
pub(crate) async fn exchange_any(
    round: Round<'_>,
    neighbors: &Neighbors,
    input: Input<'_>,
) -> Result<Vec<Vec<u8>>> {
    let mut transfers = Transfers::new();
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
    for transfer in transfers {
        transfer.await?;
    }
    Ok(())
}
