//! Cost: `log n` steps and `n - 1` messages. A block is forwarded up to `log n` times.

use crate::Result;
use crate::collective::algorithm::pattern::tree::Tree;
use crate::collective::blocks::Blocks;
use crate::collective::scratch::Scratch;
use crate::p2p::round::Round;

pub(super) async fn run(
    round: Round<'_>,
    root: usize,
    input: &[u8],
    output: Option<&mut [u8]>,
    blocks: Blocks<'_>,
) -> Result<()> {
    let (rank, tree) = (round.rank(), Tree::new(round, root));
    let subtree = tree.subtree();
    let mut scratch;
    let held = match tree.parent() {
        None => input,
        Some(parent) if subtree.len() == 1 => {
            return round.recv(parent, output.unwrap_or_default()).await;
        }
        Some(parent) => {
            scratch = Scratch::new(blocks.span(subtree.clone()).len());
            round.recv(parent, &mut scratch).await?;
            &scratch
        }
    };
    for child in tree.children().rev() {
        round.send(child.start, &held[blocks.span_from(subtree.start, child)]).await?;
    }
    if let Some(output) = output {
        output.copy_from_slice(&held[blocks.span_from(subtree.start, rank..rank + 1)]);
    }
    Ok(())
}
