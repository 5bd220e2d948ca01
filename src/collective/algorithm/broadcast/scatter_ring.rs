//! Cost for `m` bytes: `log n + n - 1` steps. No member sends more than `2m` bytes.
//!
//! Van de Geijn's algorithm: a binomial tree deals out a block to each member, and a ring gathers
//! them all.

use crate::Result;
use crate::collective::algorithm::allgather::ring;
use crate::collective::algorithm::pattern::tree::Tree;
use crate::collective::blocks::{Blocks, shares};
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, root: usize, buffer: &mut [u8]) -> Result<()> {
    let starts = shares(buffer.len(), 1, round.size());
    let (blocks, tree) = (Blocks(&starts), Tree::new(round, root));
    if let Some(parent) = tree.parent() {
        round.recv(parent, &mut buffer[blocks.span(tree.subtree())]).await?;
    }
    for child in tree.children().rev() {
        round.send(child.start, &buffer[blocks.span(child)]).await?;
    }
    ring::run(round, buffer, blocks, Some(root)).await
}
