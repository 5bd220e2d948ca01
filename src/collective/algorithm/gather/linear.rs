//! Cost: `n - 1` messages, all to the root. Each block moves once.

use crate::Result;
use crate::collective::algorithm::pattern::direct;
use crate::collective::layout::BlocksMut;
use crate::p2p::round::Round;

/// Blocks have any lengths. Only the root uses `output`, and only it may have no `input`.
pub(crate) async fn run(
    round: Round<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: BlocksMut<'_>,
) -> Result<()> {
    if round.rank() != root {
        return round.send(root, input.unwrap_or_default()).await;
    }
    direct::exchange(round, &|to| input.filter(|_| to == root), &mut output.dealer(round.size(), 0))
        .await
}
