//! Dissemination barrier.
//!
//! Cost: `log n` steps, in each of which every member sends one empty message.
//!
//! After the step at distance `d`, a member has heard, at some remove, from `2d - 1` others.

use crate::Result;
use crate::collective::algorithm::pattern::{distances, neighbors};
use crate::p2p::round::Round;

pub(crate) async fn flat(round: Round<'_>) -> Result<()> {
    for distance in distances(round.size()) {
        // Mutual partners need half the connections, and each message acknowledges the last.
        let (from, to) = if round.size().is_power_of_two() {
            (round.rank() ^ distance, round.rank() ^ distance)
        } else {
            neighbors(round, distance)
        };
        round.exchange(to, &[], from, &mut []).await?;
    }
    Ok(())
}
