//! Cost: each member sends `n - 1` messages, several at once. Each block moves once.
//!
//! Members meet their partners in one order, whether in place or not, so they may mix the two.

use crate::Result;
use crate::collective::algorithm::pattern::direct::{self, copy_own};
use crate::collective::layout::{BlocksMut, Input};
use crate::collective::scratch::Scratch;
use crate::p2p::round::Round;

/// Blocks have any lengths, on which sender and receiver agree.
pub(crate) async fn run(
    round: Round<'_>,
    input: Input<'_>,
    mut output: BlocksMut<'_>,
) -> Result<()> {
    let rank = round.rank();
    if let Input::InPlace = input {
        return in_place(round, output).await;
    }
    if round.size() == 2 {
        let other = 1 - rank;
        copy_own(input.block(rank), output.block(rank))?;
        return round.exchange(other, input.block(other), other, output.block(other)).await;
    }
    direct::exchange(round, &|to| Some(input.block(to)), output, 0..round.size()).await
}

/// Each block makes way for one of its own length, one at a time, through a copy of that one block.
async fn in_place(round: Round<'_>, mut blocks: BlocksMut<'_>) -> Result<()> {
    for turn in 0..round.size() {
        let partner = direct::partner(round, turn);
        if partner != round.rank() {
            let block = blocks.block(partner);
            round.exchange(partner, &Scratch::copy_of(block), partner, block).await?;
        }
    }
    Ok(())
}
