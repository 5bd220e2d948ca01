//! Cost: `n - 1` messages, all from the root. Each block moves once.

use crate::Result;
use crate::collective::pattern::direct;
use crate::p2p::round::Round;

/// Blocks have any lengths. Only the root needs `block_for`, and only it may have no `output`.
pub(crate) async fn run<'a>(
    round: Round<'_>,
    root: usize,
    block_for: &(dyn Fn(usize) -> &'a [u8] + Sync),
    output: Option<&mut [u8]>,
) -> Result<()> {
    if round.rank() != root {
        return round.recv(root, output.unwrap_or_default()).await;
    }
    let own = output.as_ref().map(|output| 0..output.len());
    let incoming = |from| own.clone().filter(|_| from == root);
    direct::exchange(round, &|to| Some(block_for(to)), output.unwrap_or_default(), &incoming).await
}
