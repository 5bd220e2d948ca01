//! Cost for `m` bytes in all: `log n` steps. Each member receives `m` bytes, less its own block.
//! `n` is a power of two.

use crate::Result;
use crate::collective::algorithm::pattern::distances;
use crate::collective::blocks::{Blocks, two_of};
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, buffer: &mut [u8], blocks: Blocks<'_>) -> Result<()> {
    for distance in distances(round.size()) {
        let held_by =
            |member: usize| blocks.span(member & !(distance - 1)..(member | (distance - 1)) + 1);
        let peer = round.rank() ^ distance;
        let (mine, theirs) = two_of(buffer, held_by(round.rank()), held_by(peer));
        round.exchange(peer, mine, peer, theirs).await?;
    }
    Ok(())
}
