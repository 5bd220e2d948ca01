//! Cost for `m` bytes: `2 log n` steps. No member sends more than `2m` bytes, or `3m` unless `n` is
//! a power of two.
//!
//! Recursive halving leaves a share of the result at each leaf. The shares then retrace their
//! steps, doubling in each.

use crate::Result;
use crate::collective::algorithm::pattern::bracket::{Bracket, Partial};
use crate::collective::algorithm::pattern::distances;
use crate::collective::algorithm::pattern::halving::{halve, halves};
use crate::collective::blocks::two_of;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, mut partial: Partial<'_>) -> Result<()> {
    let bracket = Bracket::new(round.size(), 0);
    let Some(leaf) = bracket.take_leaf(round, &mut partial).await? else {
        return bracket.tell_mates(round, partial.abandon()).await;
    };
    halve(round, bracket, leaf, &mut partial).await?;
    let (element_bytes, result) = (partial.element_bytes(), partial.settle());
    for distance in distances(bracket.leaves).rev() {
        let peer = bracket.holder(leaf ^ distance);
        let (mine, theirs) = halves(result.len(), element_bytes, leaf, distance);
        let (mine, theirs) = two_of(result, mine, theirs);
        round.exchange(peer, mine, peer, theirs).await?;
    }
    bracket.tell_mates(round, result).await
}
