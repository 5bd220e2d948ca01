//! Under `--check`: the members of a collective compare their calls before any of them runs it.
//!
//! It is a barrier whose messages carry the call's signature, so it also keeps a root from leaving
//! early: a program that relies on that deadlocks.

use super::order::{Trend, compare_origins};
use crate::Result;
use crate::p2p::round::Round;

/// Its messages come first in their lane, so they meet none of the algorithm's.
pub(super) async fn compare_calls(round: Round<'_>, trend: Trend) -> Result<()> {
    // The two groups of an intercommunicator name a root differently, and only some members make
    // a call aside.
    if round.context().is_inter() || round.context().id().is_aside() {
        return Ok(());
    }
    let (rank, size) = (round.rank(), round.size());
    let mut distance = 1;
    while distance < size {
        round
            .exchange((rank + distance) % size, &[], (rank + size - distance) % size, &mut [])
            .await?;
        distance *= 2;
    }
    compare_origins(round, trend).await
}
