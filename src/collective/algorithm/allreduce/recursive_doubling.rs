//! Cost for `m` bytes: `log n` steps, and one more unless `n` is a power of two. No member sends
//! more than `m log n` bytes.
//!
//! With five members: 1 gives its value to 0; then 0 and 2 exchange, and 3 and 4; then 0 and 3, and
//! 2 and 4; and 0 tells 1 the result.

use crate::Result;
use crate::collective::algorithm::pattern::bracket::{Bracket, Partial};
use crate::collective::algorithm::pattern::distances;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, mut partial: Partial<'_>) -> Result<()> {
    let bracket = Bracket::new(round.size(), 0);
    let Some(leaf) = bracket.take_leaf(round, &mut partial).await? else {
        return bracket.tell_mates(round, partial.abandon()).await;
    };
    for distance in distances(bracket.leaves) {
        partial
            .merge(round, bracket.holder(leaf ^ distance), partial.all(), Some(partial.all()))
            .await?;
    }
    bracket.tell_mates(round, partial.settle()).await
}
