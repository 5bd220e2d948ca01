//! Cost: each member sends `n - 1` messages, several at once. Each block moves once.
//!
//! Both forms meet their partners in one order, so members may mix them.

use crate::Result;
use crate::collective::blocks::Places;
use crate::collective::pattern::direct::{self, copy_own};
use crate::collective::scratch::Scratch;
use crate::p2p::round::Round;

/// Blocks have any lengths, on which sender and receiver agree.
pub(crate) async fn run<'a>(
    round: Round<'_>,
    block_for: &(dyn Fn(usize) -> &'a [u8] + Sync),
    output: &mut [u8],
    places: Places<'_>,
) -> Result<()> {
    let rank = round.rank();
    if round.size() == 2 {
        let other = 1 - rank;
        copy_own(block_for(rank), &mut output[places(rank)])?;
        return round.exchange(other, block_for(other), other, &mut output[places(other)]).await;
    }
    direct::exchange(round, &|to| Some(block_for(to)), output, &|from| Some(places(from))).await
}

/// Each block makes way for one of its own length, one at a time, through a copy of that one block.
pub(crate) async fn run_in_place(
    round: Round<'_>,
    buffer: &mut [u8],
    places: Places<'_>,
) -> Result<()> {
    for turn in 0..round.size() {
        let partner = direct::partner(round, turn);
        if partner != round.rank() {
            let block = &mut buffer[places(partner)];
            round.exchange(partner, &Scratch::copy_of(block), partner, block).await?;
        }
    }
    Ok(())
}
