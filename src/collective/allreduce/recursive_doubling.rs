//! Cost for `m` bytes: `log n` steps, and one more unless `n` is a power of two. No member sends
//! more than `m log n` bytes.
//!
//! With five members: 1 gives its value to 0; then 0 and 2 exchange, and 3 and 4; then 0 and 3, and
//! 2 and 4; and 0 tells 1 the result.

use crate::Result;
use crate::collective::pattern::bracket::{Bracket, Partial};
use crate::collective::pattern::distances;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, mut partial: Partial<'_>) -> Result<()> {
    let bracket = Bracket::new(round.size(), 0);
    let Some(seat) = bracket.take_seat(round, &mut partial).await? else {
        return bracket.tell_mates(round, partial.abandon()).await;
    };
    for distance in distances(bracket.seats) {
        partial
            .merge(round, bracket.holder(seat ^ distance), partial.all(), Some(partial.all()))
            .await?;
    }
    bracket.tell_mates(round, partial.settle()).await
}
