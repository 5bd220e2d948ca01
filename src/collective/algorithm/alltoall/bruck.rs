//! Cost for a buffer of `m` bytes: `log n` steps, in each of which a member sends up to `m/2` bytes.
//!
//! Blocks are filed by how far round the ring they must go. The step at distance `d` moves those
//! whose journey has the bit `d`. Of five members, a block from 1 to 4 goes 1 → 2 → 4.

use crate::Result;
use crate::collective::algorithm::pattern::{distances, neighbors};
use crate::collective::blocks::even;
use crate::collective::scratch::Scratch;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, input: Option<&[u8]>, output: &mut [u8]) -> Result<()> {
    let (size, bytes) = (round.size(), output.len());
    let block_bytes = bytes / size;
    let mut scratch = Scratch::new(2 * bytes);
    let (filed, parcels) = scratch.split_at_mut(bytes);
    let (outgoing, incoming) = parcels.split_at_mut(bytes / 2);
    filed.copy_from_slice(input.unwrap_or(output));
    filed.rotate_left(round.rank() * block_bytes);

    for distance in distances(size) {
        // The journeys with this bit come in runs of `distance` blocks.
        let runs = || (distance..size).step_by(2 * distance);
        let run = |first: usize| first * block_bytes..size.min(first + distance) * block_bytes;
        let mut parcel = 0..0;
        for first in runs() {
            parcel = parcel.end..parcel.end + run(first).len();
            outgoing[parcel.clone()].copy_from_slice(&filed[run(first)]);
        }
        let (from, to) = neighbors(round, distance);
        round.exchange(to, &outgoing[..parcel.end], from, &mut incoming[..parcel.end]).await?;
        parcel = 0..0;
        for first in runs() {
            parcel = parcel.end..parcel.end + run(first).len();
            filed[run(first)].copy_from_slice(&incoming[parcel.clone()]);
        }
    }

    for journey in 0..size {
        let (origin, _) = neighbors(round, journey);
        output[even(origin, block_bytes)].copy_from_slice(&filed[even(journey, block_bytes)]);
    }
    Ok(())
}
