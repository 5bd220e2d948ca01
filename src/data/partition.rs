//! Dividing a range of indices among ranks.

use std::ops::Range;

use crate::{Error, Result};

/// A range of global indices, cut into one block for each rank, in rank order. Blocks may be empty.
///
/// It involves no communication: ranks that give the same arguments get the same partition.
///
/// ```
/// use rmpi::Partition;
///
/// let rows = Partition::even(0..10, 3)?;
/// assert_eq!(rows.ranges(), [0..4, 4..7, 7..10]);
/// assert_eq!(rows.locate(5), Some((1, 1)));
///
/// // Rank 1 is on a node that is three times as fast.
/// let rows = Partition::weighted(0..10, &[1.0, 3.0, 1.0])?;
/// assert_eq!(rows.range(1), 2..8);
/// # Ok::<(), rmpi::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Partition {
    ranges: Vec<Range<usize>>,
}

impl Partition {
    /// Blocks whose lengths differ by at most one, the longer ones first.
    #[track_caller]
    pub fn even(global: Range<usize>, ranks: usize) -> Result<Self> {
        let length = global.len();
        Self::cut(global, ranks, |rank| rank * (length / ranks) + rank.min(length % ranks))
    }

    /// Blocks in proportion to `weights`, one for each rank, to within one index. A weight of zero
    /// gets an empty block.
    #[track_caller]
    pub fn weighted(global: Range<usize>, weights: &[f64]) -> Result<Self> {
        let (mut total, mut before) = (0.0, Vec::with_capacity(weights.len()));
        for (rank, &weight) in weights.iter().enumerate() {
            if !(weight.is_finite() && weight >= 0.0) {
                return Err(Error::argument(format!(
                    "rank {rank}'s weight is {weight}, but must be finite and not negative"
                )));
            }
            before.push(total);
            total += weight;
        }
        if !(total.is_finite() && total > 0.0) {
            return Err(Error::argument(format!(
                "the {} weights add up to {total}, but their sum must be finite and positive",
                weights.len()
            )));
        }
        let length = global.len();
        Self::cut(global, weights.len(), |rank| match before[rank] / total {
            1.0 => length,
            share => length.min((share * length as f64).round() as usize),
        })
    }

    /// `indices_before` never falls as the rank grows.
    #[track_caller]
    fn cut(
        global: Range<usize>,
        ranks: usize,
        indices_before: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        if ranks == 0 || global.start > global.end {
            return Err(Error::argument(format!("cannot divide {global:?} among {ranks} ranks")));
        }
        let start =
            |rank| if rank < ranks { global.start + indices_before(rank) } else { global.end };
        Ok(Self { ranges: (0..ranks).map(|rank| start(rank)..start(rank + 1)).collect() })
    }

    /// The global indices of `rank`. Its local index `i` is the global `range.start + i`.
    ///
    /// # Panics
    /// If the partition has no such rank.
    #[track_caller]
    pub fn range(&self, rank: usize) -> Range<usize> {
        self.ranges[rank].clone()
    }

    /// Every rank's global indices, as the `v` collectives take them.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.ranges
    }

    /// The rank that holds a global index, and its local index there. `None` outside the range.
    pub fn locate(&self, global: usize) -> Option<(usize, usize)> {
        let rank = self.ranges.partition_point(|range| range.end <= global);
        Some((rank, global.checked_sub(self.ranges.get(rank)?.start)?))
    }
}
