//! Cost: `n - 1` messages, all from the root. Each block moves once.

use crate::Result;
use crate::collective::algorithm::pattern::direct;
use crate::collective::layout::Input;
use crate::p2p::round::Round;

/// Blocks have any lengths. Only the root uses `input`, and only it may have no `output`.
pub(crate) async fn run(
    round: Round<'_>,
    root: usize,
    input: Input<'_>,
    mut output: Option<&mut [u8]>,
) -> Result<()> {
    if round.rank() != root {
        return round.recv(root, output.unwrap_or_default()).await;
    }
    let mut incoming = |from| output.take_if(|_| from == root);
    direct::exchange(round, &|to| Some(input.block(to)), &mut incoming).await
}
