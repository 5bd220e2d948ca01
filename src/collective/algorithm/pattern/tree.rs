//! A binomial tree whose every subtree is a run of consecutive members, whatever the root, so that
//! blocks need no rotation.
//!
//! Runs are aligned powers of two. The root heads those that hold it; the first member heads any
//! other. With five members and root 2, the root's children are 3, 0 (heading 0..2) and 4, and 1 is
//! the child of 0.

use std::ops::Range;

use super::{Distances, distances};
use crate::p2p::round::Round;

/// One member's view of the tree.
pub(crate) struct Tree {
    rank: usize,
    size: usize,
    root: usize,
    /// The length of the longest run that this member heads, before `size` cuts it short.
    reach: usize,
}

impl Tree {
    pub(crate) fn new(round: Round<'_>, root: usize) -> Self {
        let (rank, size) = (round.rank(), round.size());
        let reach = match (rank ^ root).checked_ilog2() {
            Some(apart) => 1 << apart.min(rank.trailing_zeros()),
            None => size.next_power_of_two(),
        };
        Self { rank, size, root, reach }
    }

    pub(crate) fn parent(&self) -> Option<usize> {
        let sibling = self.rank ^ self.reach;
        let holds_root = (sibling..sibling + self.reach).contains(&self.root);
        (self.rank != self.root).then_some(if holds_root { self.root } else { sibling })
    }

    /// This member and all below it.
    pub(crate) fn subtree(&self) -> Range<usize> {
        let first = self.rank & !(self.reach - 1);
        first..self.size.min(first + self.reach)
    }

    /// The children's subtrees, smallest first. Each child is the first member of its own.
    pub(crate) fn children(&self) -> Children {
        Children { rank: self.rank, size: self.size, lengths: distances(self.reach) }
    }
}

pub(crate) struct Children {
    rank: usize,
    size: usize,
    lengths: Distances,
}

/// The run of `length` members beside the one that holds `rank`, unless it is empty.
fn sibling_run(rank: usize, size: usize, length: usize) -> Option<Range<usize>> {
    let first = (rank & !(length - 1)) ^ length;
    (first < size).then(|| first..size.min(first + length))
}

impl Iterator for Children {
    type Item = Range<usize>;

    fn next(&mut self) -> Option<Range<usize>> {
        self.lengths.find_map(|length| sibling_run(self.rank, self.size, length))
    }
}

impl DoubleEndedIterator for Children {
    fn next_back(&mut self) -> Option<Range<usize>> {
        self.lengths.by_ref().rev().find_map(|length| sibling_run(self.rank, self.size, length))
    }
}
