//! The root's buffer replaces every other member's.

mod binomial;
mod chain;
mod scatter_ring;

use crate::Result;
use crate::collective::select::{self, Broadcast};
use crate::p2p::round::Round;

pub(crate) async fn flat(round: Round<'_>, root: usize, buffer: &mut [u8]) -> Result<()> {
    match select::broadcast(round.size(), buffer.len()) {
        Broadcast::Binomial => binomial::run(round, root, buffer).await,
        Broadcast::Chain => Box::pin(chain::run(round, root, buffer)).await,
        Broadcast::ScatterRing => Box::pin(scatter_ring::run(round, root, buffer)).await,
    }
}
