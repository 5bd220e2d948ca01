//! Every member gets the values of the members before it, combined element by element.

mod chain;
mod recursive_doubling;

use crate::Result;
use crate::collective::blocks::{Pieces, piece_of};
use crate::collective::select::{self, Scan};
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// Whether a member's own value counts towards its result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Prefix {
    Inclusive,
    /// Member 0's `output` is not written.
    Exclusive,
}

pub(crate) async fn flat(
    round: Round<'_>,
    prefix: Prefix,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let algorithm = select::scan(round.size(), output.len());
    for piece in Pieces::new(output.len(), select::chain_piece_bytes(), reducer.element_bytes()) {
        let (input, output) = (piece_of(input, &piece), &mut output[piece]);
        match algorithm {
            Scan::RecursiveDoubling => {
                recursive_doubling::run(round, prefix, input, output, reducer).await?
            }
            Scan::Chain => chain::run(round, prefix, input, output, reducer).await?,
        }
    }
    Ok(())
}
