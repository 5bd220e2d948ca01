//! Every member gets every member's block.

mod bruck;
mod recursive_doubling;
pub(super) mod ring;

use crate::Result;
use crate::collective::blocks::Blocks;
use crate::collective::select::{self, Allgather};
use crate::p2p::round::Round;

/// An allgather in place for members in any order, on a context that serves for this one call.
pub(crate) async fn allgather_among(round: Round<'_>, buffer: &mut [u8]) -> Result<()> {
    let block_bytes = buffer.len() / round.size();
    flat(round.sized(buffer.len()), buffer, Blocks(&|member| member * block_bytes)).await
}

/// The same, where members may die. None relays for another, since nothing would end a wait for one that
/// has given up.
pub(crate) async fn directly(round: Round<'_>, buffer: &mut [u8]) -> Result<()> {
    let block_bytes = buffer.len() / round.size();
    let own = buffer[round.rank() * block_bytes..][..block_bytes].to_vec();
    let others = (0..round.size()).filter(|&member| member != round.rank());
    let sends = Vec::from_iter(others.clone().map(|to| round.post_send(to, &own)));
    let mut outcome = Ok(());
    for (other, send) in others.zip(sends) {
        let received = round.recv(other, &mut buffer[other * block_bytes..][..block_bytes]).await;
        outcome = outcome.and(received).and(async { send?.await }.await);
    }
    outcome
}

/// Each member's own block is in `buffer` already.
pub(crate) async fn flat(round: Round<'_>, buffer: &mut [u8], blocks: Blocks<'_>) -> Result<()> {
    match select::allgather(round.size(), buffer.len()) {
        Allgather::RecursiveDoubling if round.size().is_power_of_two() => {
            recursive_doubling::run(round, buffer, blocks).await
        }
        Allgather::RecursiveDoubling | Allgather::Bruck => bruck::run(round, buffer, blocks).await,
        Allgather::Ring => ring::run(round, buffer, blocks, None).await,
    }
}
