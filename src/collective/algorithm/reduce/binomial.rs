//! Cost for `m` bytes: `log n` steps and `n - 1` messages. The root receives and combines up to
//! `m log n` bytes.
//!
//! Wherever two leaves meet, the one on the root's side goes on.

use crate::Result;
use crate::collective::algorithm::pattern::bracket::{Bracket, Partial};
use crate::collective::algorithm::pattern::distances;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, root: usize, mut partial: Partial<'_>) -> Result<()> {
    let bracket = Bracket::new(round.size(), root);
    let Some(leaf) = bracket.take_leaf(round, &mut partial).await? else { return Ok(()) };
    for distance in distances(bracket.leaves) {
        let peer = bracket.holder(leaf ^ distance);
        if (leaf ^ bracket.leaf_of(root)) & distance != 0 {
            return round.send(peer, partial.value()).await;
        }
        partial.merge(round, peer, partial.all(), None).await?;
    }
    partial.settle();
    Ok(())
}
