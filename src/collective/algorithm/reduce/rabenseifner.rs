//! Cost for `m` bytes: `2 log n` steps. No member receives more than `2m` bytes, or `3m` unless `n`
//! is a power of two.
//!
//! Recursive halving leaves a share of the result at each leaf. The shares then retrace their
//! steps, towards the root only.

use crate::Result;
use crate::collective::algorithm::pattern::bracket::{Bracket, Partial};
use crate::collective::algorithm::pattern::distances;
use crate::collective::algorithm::pattern::halving::{halve, halves};
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, root: usize, mut partial: Partial<'_>) -> Result<()> {
    let bracket = Bracket::new(round.size(), root);
    let Some(leaf) = bracket.take_leaf(round, &mut partial).await? else { return Ok(()) };
    halve(round, bracket, leaf, &mut partial).await?;
    let (element_bytes, result) = (partial.element_bytes(), partial.settle());
    for distance in distances(bracket.leaves).rev() {
        let peer = bracket.holder(leaf ^ distance);
        let (mine, theirs) = halves(result.len(), element_bytes, leaf, distance);
        if (leaf ^ bracket.leaf_of(root)) & distance != 0 {
            return round.send(peer, &result[mine]).await;
        }
        round.recv(peer, &mut result[theirs]).await?;
    }
    Ok(())
}
