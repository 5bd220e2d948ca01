//! Who talks to whom: the patterns that several algorithms share.

pub(crate) mod bracket;
pub(crate) mod direct;
pub(crate) mod halving;
pub(crate) mod tree;

use crate::Result;
use crate::p2p::round::Round;

/// 1, 2, 4, ... below `limit`.
pub(crate) fn distances(limit: usize) -> Distances {
    Distances(0..limit.next_power_of_two().ilog2())
}

pub(crate) struct Distances(std::ops::Range<u32>);

impl Iterator for Distances {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.0.next().map(|level| 1 << level)
    }
}

impl DoubleEndedIterator for Distances {
    fn next_back(&mut self) -> Option<usize> {
        self.0.next_back().map(|level| 1 << level)
    }
}

/// The members `distance` before and after this one, on a ring. `distance` is at most their number.
pub(super) fn neighbors(round: Round<'_>, distance: usize) -> (usize, usize) {
    let (rank, size) = (round.rank(), round.size());
    let wrap = |member: usize| if member < size { member } else { member - size };
    (wrap(rank + size - distance), wrap(rank + distance))
}

/// An exchange in which either peer may be missing.
pub(super) async fn shift(
    round: Round<'_>,
    to: Option<usize>,
    out: &[u8],
    from: Option<usize>,
    into: &mut [u8],
) -> Result<()> {
    match (to, from) {
        (Some(to), Some(from)) => round.exchange(to, out, from, into).await,
        (Some(to), None) => round.send(to, out).await,
        (None, Some(from)) => round.recv(from, into).await,
        (None, None) => Ok(()),
    }
}
