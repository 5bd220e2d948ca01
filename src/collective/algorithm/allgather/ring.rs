//! Cost for `m` bytes in all: `n - 1` steps. Each member receives `m` bytes, less its own block, all
//! from one neighbor.

use crate::Result;
use crate::collective::algorithm::pattern::{neighbors, shift};
use crate::collective::blocks::{Blocks, two_of};
use crate::p2p::round::Round;

/// A member who is `complete` has all blocks from the start, and is sent none.
pub(crate) async fn run(
    round: Round<'_>,
    buffer: &mut [u8],
    blocks: Blocks<'_>,
    complete: Option<usize>,
) -> Result<()> {
    let (before, after) = neighbors(round, 1);
    let (from, to) = (
        (complete != Some(round.rank())).then_some(before),
        (complete != Some(after)).then_some(after),
    );
    for step in 1..round.size() {
        let (newest, next) = (neighbors(round, step - 1).0, neighbors(round, step).0);
        let (newest, next) = two_of(buffer, blocks.of(newest), blocks.of(next));
        shift(round, to, newest, from, next).await?;
    }
    Ok(())
}
