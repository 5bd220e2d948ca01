//! The root gets every member's block.

mod binomial;
pub(crate) mod linear;

use crate::Result;
use crate::collective::blocks::Blocks;
use crate::collective::layout::{BlocksMut, Places};
use crate::collective::select::{self, Rooted};
use crate::p2p::round::Round;

/// Every member knows `blocks`.
pub(crate) async fn flat(
    round: Round<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    blocks: Blocks<'_>,
) -> Result<()> {
    match select::rooted(round.size(), blocks.start(round.size())) {
        Rooted::Binomial => binomial::run(round, root, input, output, blocks).await,
        Rooted::Linear => {
            Box::pin(linear::run(
                round,
                root,
                input,
                BlocksMut::Placed(output, Places::Packed(blocks)),
            ))
            .await
        }
    }
}
