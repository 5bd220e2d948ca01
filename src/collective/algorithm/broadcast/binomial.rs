//! Cost for `m` bytes: `log n` steps and `n - 1` messages. The root sends `m log n` bytes.

use crate::Result;
use crate::collective::algorithm::pattern::tree::Tree;
use crate::p2p::round::Round;

pub(super) async fn run(round: Round<'_>, root: usize, buffer: &mut [u8]) -> Result<()> {
    let tree = Tree::new(round, root);
    if let Some(parent) = tree.parent() {
        round.recv(parent, buffer).await?;
    }
    for child in tree.children().rev() {
        round.send(child.start, buffer).await?;
    }
    Ok(())
}
