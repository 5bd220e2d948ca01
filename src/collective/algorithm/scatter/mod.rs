//! Every member gets its block of the root's buffer.

mod binomial;
pub(crate) mod linear;

use crate::Result;
use crate::collective::blocks::Blocks;
use crate::collective::layout::{Input, Places};
use crate::collective::select::{self, Rooted};
use crate::p2p::round::Round;

/// Every member knows `blocks`.
pub(crate) async fn flat(
    round: Round<'_>,
    root: usize,
    input: &[u8],
    output: Option<&mut [u8]>,
    blocks: Blocks<'_>,
) -> Result<()> {
    match select::rooted(round.size(), blocks.start(round.size())) {
        Rooted::Binomial => binomial::run(round, root, input, output, blocks).await,
        Rooted::Linear => {
            Box::pin(linear::run(round, root, Input::Placed(input, Places::Packed(blocks)), output))
                .await
        }
    }
}
