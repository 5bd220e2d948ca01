//! The root gets all members' values, combined element by element.

mod binomial;
mod rabenseifner;

use super::pattern::bracket::Partial;
use crate::Result;
use crate::collective::blocks::{Pieces, piece_of};
use crate::collective::scratch::Scratch;
use crate::collective::select::{self, Reduce};
use crate::data::op::Reducer;
use crate::p2p::round::Round;

pub(crate) async fn flat(
    round: Round<'_>,
    root: usize,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let bytes = input.unwrap_or(output).len();
    let algorithm = select::reduce(round.size(), bytes);
    for piece in Pieces::new(bytes, select::piece_bytes(round.size()), reducer.element_bytes()) {
        let mut scratch;
        let partial = if round.rank() == root {
            Partial::new(piece_of(input, &piece), &mut output[piece], reducer)
        } else {
            scratch = Scratch::new(piece.len());
            Partial::new(Some(&input.unwrap_or(output)[piece]), &mut scratch, reducer)
        };
        match algorithm {
            Reduce::Binomial => binomial::run(round, root, partial).await?,
            Reduce::Rabenseifner => Box::pin(rabenseifner::run(round, root, partial)).await?,
        }
    }
    Ok(())
}
