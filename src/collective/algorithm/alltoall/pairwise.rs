//! Cost: each member sends `n - 1` messages, several at once. Each block moves once.
//!
//! Members meet their partners in one order, whether in place or not, so they may mix the two.

use crate::Result;
use crate::collective::algorithm::pattern::direct::{self, check_own};
use crate::collective::layout::{BlocksMut, Input};
use crate::collective::scratch::Scratch;
use crate::p2p::round::Round;

/// Only blocks of `bytes_min` or more travel.
pub(crate) async fn run(
    round: Round<'_>,
    input: Input<'_>,
    mut output: BlocksMut<'_>,
    bytes_min: usize,
) -> Result<()> {
    let rank = round.rank();
    if let Input::InPlace = input {
        return in_place(round, output, bytes_min).await;
    }
    check_own(input.block(rank), output.block(rank))?;
    let outgoing = |to| Some(input.block(to)).filter(|block| block.len() >= bytes_min);
    direct::exchange(round, &outgoing, &mut output.dealer(round.size(), bytes_min)).await
}

/// Each block makes way for one of its own length, one at a time, through a copy of that one block.
async fn in_place(round: Round<'_>, mut blocks: BlocksMut<'_>, bytes_min: usize) -> Result<()> {
    for partner in (0..round.size()).map(|turn| direct::partner(round, turn)) {
        let block = blocks.block(partner);
        if partner != round.rank() && block.len() >= bytes_min {
            round.exchange(partner, &Scratch::copy_of(block), partner, block).await?;
        }
    }
    Ok(())
}
