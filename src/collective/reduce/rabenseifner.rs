//! Cost for `m` bytes: `2 log n` steps. No member receives more than `2m` bytes, or `3m` unless `n`
//! is a power of two.
//!
//! Recursive halving leaves a share of the result in each seat. The shares then retrace their
//! steps, towards the root only.

use crate::Result;
use crate::collective::pattern::bracket::{Bracket, Partial};
use crate::collective::pattern::distances;
use crate::collective::pattern::halving::{halve, halves};
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, root: usize, mut partial: Partial<'_>) -> Result<()> {
    let bracket = Bracket::new(round.size(), root);
    let Some(seat) = bracket.take_seat(round, &mut partial).await? else { return Ok(()) };
    halve(round, bracket, seat, &mut partial).await?;
    let (element_bytes, result) = (partial.element_bytes(), partial.settle());
    for distance in distances(bracket.seats).rev() {
        let peer = bracket.holder(seat ^ distance);
        let (mine, theirs) = halves(result.len(), element_bytes, seat, distance);
        if (seat ^ bracket.seat_of(root)) & distance != 0 {
            return round.send(peer, &result[mine]).await;
        }
        round.recv(peer, &mut result[theirs]).await?;
    }
    Ok(())
}
