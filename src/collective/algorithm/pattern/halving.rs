//! Recursive halving, the first half of Rabenseifner's algorithms: each leaf ends with the result
//! for its share of the buffer.
//!
//! Neighbors meet first, as the bracketing demands. With four leaves, 0 and 1 split the buffer and
//! so do 2 and 3; then 0 and 2 split its first half, and 1 and 3 its second.

use std::ops::Range;

use super::bracket::{Bracket, Partial};
use super::distances;
use crate::Result;
use crate::p2p::round::Round;

/// The range that `leaf` keeps after meeting the leaf at `distance`, and the range that it gives.
pub(crate) fn halves(
    bytes: usize,
    element_bytes: usize,
    leaf: usize,
    distance: usize,
) -> (Range<usize>, Range<usize>) {
    let (mut keep, mut give) = (0..bytes / element_bytes, 0..0);
    for bit in distances(2 * distance) {
        let middle = keep.start.midpoint(keep.end);
        let (low, high) = (keep.start..middle, middle..keep.end);
        (keep, give) = if leaf & bit == 0 { (low, high) } else { (high, low) };
    }
    let in_bytes =
        |elements: Range<usize>| elements.start * element_bytes..elements.end * element_bytes;
    (in_bytes(keep), in_bytes(give))
}

pub(crate) async fn halve(
    round: Round<'_>,
    bracket: Bracket,
    leaf: usize,
    partial: &mut Partial<'_>,
) -> Result<()> {
    for distance in distances(bracket.leaves) {
        let (keep, give) = halves(partial.all().end, partial.element_bytes(), leaf, distance);
        partial.merge(round, bracket.holder(leaf ^ distance), keep, Some(give)).await?;
    }
    Ok(())
}
