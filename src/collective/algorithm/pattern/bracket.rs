//! The one bracketing of every reduction, which is why all algorithms give the same bits.
//!
//! Of `n` members, with `p` the largest power of two up to `n`, the first `n - p` pairs combine
//! first. That leaves `p` values, one at each *leaf*, and these combine as a perfect binary tree of
//! neighbors. Lower ranks are always on the left. Five members give `((0 1) 2) (3 4)`.

use std::ops::Range;

use super::distances;
use crate::Result;
use crate::collective::scratch::Scratch;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

#[derive(Clone, Copy)]
pub(crate) struct Bracket {
    pub(crate) leaves: usize,
    pairs: usize,
    root: usize,
}

impl Bracket {
    /// A pair's first member takes its leaf, unless the second is `root`.
    pub(crate) fn new(members: usize, root: usize) -> Self {
        let leaves = 1 << members.ilog2();
        Self { leaves, pairs: members - leaves, root }
    }

    /// The leaf that `member`'s value goes into.
    pub(crate) fn leaf_of(self, member: usize) -> usize {
        if member < 2 * self.pairs { member / 2 } else { member - self.pairs }
    }

    /// The member who holds `leaf`.
    pub(crate) fn holder(self, leaf: usize) -> usize {
        if leaf < self.pairs {
            2 * leaf + usize::from(self.root == 2 * leaf + 1)
        } else {
            leaf + self.pairs
        }
    }

    /// The other member of `member`'s pair, if it is in one.
    pub(crate) fn mate(self, member: usize) -> Option<usize> {
        (member < 2 * self.pairs).then_some(member ^ 1)
    }

    /// Combines the pairs. Returns this member's leaf, or `None` if it has left its value to its
    /// mate.
    pub(crate) async fn take_leaf(
        self,
        round: Round<'_>,
        partial: &mut Partial<'_>,
    ) -> Result<Option<usize>> {
        let leaf = self.leaf_of(round.rank());
        if let Some(mate) = self.mate(round.rank()) {
            if self.holder(leaf) == mate {
                round.send(mate, partial.value()).await?;
                return Ok(None);
            }
            partial.merge(round, mate, partial.all(), None).await?;
        }
        Ok(Some(leaf))
    }

    /// Gives a result that every leaf holds to the members without one.
    pub(crate) async fn tell_mates(self, round: Round<'_>, result: &mut [u8]) -> Result<()> {
        match self.mate(round.rank()) {
            Some(mate) if self.holder(self.leaf_of(mate)) == mate => round.recv(mate, result).await,
            Some(mate) => round.send(mate, result).await,
            None => Ok(()),
        }
    }

    /// Calls `combine(left, right)` in the bracketing's order, for values that one rank holds. Each
    /// call is to leave its result with `left`, so that member 0 ends with the whole.
    pub(crate) fn fold(members: usize, mut combine: impl FnMut(usize, usize)) {
        let bracket = Self::new(members, 0);
        for pair in 0..bracket.pairs {
            combine(2 * pair, 2 * pair + 1);
        }
        for distance in distances(bracket.leaves) {
            for leaf in (0..bracket.leaves).step_by(2 * distance) {
                combine(bracket.holder(leaf), bracket.holder(leaf + distance));
            }
        }
    }
}

/// A member's value so far. It stays in the input until the first merge, which saves a copy.
pub(crate) struct Partial<'a> {
    input: Option<&'a [u8]>,
    acc: &'a mut [u8],
    reducer: &'a dyn Reducer,
}

impl<'a> Partial<'a> {
    /// Without an `input`, the value is in `acc` already.
    pub(crate) fn new(
        input: Option<&'a [u8]>,
        acc: &'a mut [u8],
        reducer: &'a dyn Reducer,
    ) -> Self {
        Self { input, acc, reducer }
    }

    pub(crate) fn all(&self) -> Range<usize> {
        0..self.acc.len()
    }

    pub(crate) fn element_bytes(&self) -> usize {
        self.reducer.element_bytes()
    }

    pub(crate) fn value(&self) -> &[u8] {
        self.input.unwrap_or(self.acc)
    }

    /// Combines the range `keep` with what `peer` sends, and meanwhile sends it the range `give`.
    /// Afterwards only `keep` has meaning.
    pub(crate) async fn merge(
        &mut self,
        round: Round<'_>,
        peer: usize,
        keep: Range<usize>,
        give: Option<Range<usize>>,
    ) -> Result<()> {
        let input = self.input.take();
        let mut theirs = Scratch::new(if input.is_some() { 0 } else { keep.len() });
        let (mine, into) = match input {
            Some(input) => (input, &mut self.acc[keep.clone()]),
            None => (&*self.acc, &mut *theirs),
        };
        match give {
            Some(give) => round.exchange(peer, &mine[give], peer, into).await?,
            None => round.recv(peer, into).await?,
        }
        let (other, other_is_left) = match input {
            Some(input) => (&input[keep.clone()], round.rank() < peer),
            None => (&*theirs, peer < round.rank()),
        };
        if other_is_left {
            self.reducer.prepend(other, &mut self.acc[keep]);
        } else {
            self.reducer.append(&mut self.acc[keep], other);
        }
        Ok(())
    }

    /// The accumulator, with the value in it.
    pub(crate) fn settle(self) -> &'a mut [u8] {
        if let Some(input) = self.input {
            self.acc.copy_from_slice(input);
        }
        self.acc
    }

    /// The accumulator, for a member whose value has been sent away.
    pub(crate) fn abandon(self) -> &'a mut [u8] {
        self.acc
    }
}
