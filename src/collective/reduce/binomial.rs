//! Cost for `m` bytes: `log n` steps and `n - 1` messages. The root receives and combines up to
//! `m log n` bytes.
//!
//! Wherever two seats meet, the one on the root's side goes on.

use crate::Result;
use crate::collective::pattern::bracket::{Bracket, Partial};
use crate::collective::pattern::distances;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, root: usize, mut partial: Partial<'_>) -> Result<()> {
    let bracket = Bracket::new(round.size(), root);
    let Some(seat) = bracket.take_seat(round, &mut partial).await? else { return Ok(()) };
    for distance in distances(bracket.seats) {
        let peer = bracket.holder(seat ^ distance);
        if (seat ^ bracket.seat_of(root)) & distance != 0 {
            return round.send(peer, partial.value()).await;
        }
        partial.merge(round, peer, partial.all(), None).await?;
    }
    partial.settle();
    Ok(())
}
