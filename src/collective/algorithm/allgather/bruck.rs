//! Cost for `m` bytes in all: `log n` steps, and one rotation of the buffer. Each member receives
//! `m` bytes, less its own block.
//!
//! A member collects the blocks from its own onwards, round the ring. Of five, member 3 holds 3,
//! then 3 4, then 3 4 0 1, then all.

use crate::Result;
use crate::collective::algorithm::pattern::{distances, neighbors};
use crate::collective::blocks::Blocks;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, buffer: &mut [u8], blocks: Blocks<'_>) -> Result<()> {
    let (rank, size, bytes) = (round.rank(), round.size(), buffer.len());
    let own = blocks.of(rank);
    let bytes_of_first = |count: usize| match (rank + count).checked_sub(size) {
        Some(wrapped) => bytes - own.start + blocks.start(wrapped),
        None => blocks.start(rank + count) - own.start,
    };
    buffer.copy_within(own.clone(), 0);
    for distance in distances(size) {
        let (to, from) = neighbors(round, distance);
        let count = distance.min(size - distance);
        let (held, arriving) =
            buffer[..bytes_of_first(distance + count)].split_at_mut(bytes_of_first(distance));
        round.exchange(to, &held[..bytes_of_first(count)], from, arriving).await?;
    }
    buffer.rotate_right(own.start);
    Ok(())
}
