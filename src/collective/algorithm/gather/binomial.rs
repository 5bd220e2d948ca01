//! Cost: `log n` steps and `n - 1` messages. A block is forwarded up to `log n` times.

use crate::Result;
use crate::collective::algorithm::pattern::tree::Tree;
use crate::collective::blocks::Blocks;
use crate::collective::scratch::Scratch;
use crate::p2p::round::Round;

pub(super) async fn run(
    round: Round<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    blocks: Blocks<'_>,
) -> Result<()> {
    let (rank, tree) = (round.rank(), Tree::new(round, root));
    let subtree = tree.subtree();
    let mut scratch;
    let held = match tree.parent() {
        None => output,
        Some(parent) if subtree.len() == 1 => {
            return round.send(parent, input.unwrap_or_default()).await;
        }
        Some(_) => {
            scratch = Scratch::new(blocks.span(subtree.clone()).len());
            &mut *scratch
        }
    };
    if let Some(input) = input {
        held[blocks.span_from(subtree.start, rank..rank + 1)].copy_from_slice(input);
    }
    for child in tree.children() {
        round.recv(child.start, &mut held[blocks.span_from(subtree.start, child)]).await?;
    }
    match tree.parent() {
        Some(parent) => round.send(parent, held).await,
        None => Ok(()),
    }
}
