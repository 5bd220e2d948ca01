//! Every member gets all members' values, combined element by element.

mod pairwise_ring;
mod rabenseifner;
mod recursive_doubling;

use super::pattern::bracket::Partial;
use crate::Result;
use crate::collective::blocks::{Pieces, piece_of};
use crate::collective::select::{self, Allreduce};
use crate::data::op::Reducer;
use crate::p2p::round::Round;

pub(crate) async fn flat(
    round: Round<'_>,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let algorithm = select::allreduce(round.size(), output.len());
    for piece in
        Pieces::new(output.len(), select::piece_bytes(round.size()), reducer.element_bytes())
    {
        let (input, output) = (piece_of(input, &piece), &mut output[piece]);
        match algorithm {
            Allreduce::RecursiveDoubling => {
                recursive_doubling::run(round, Partial::new(input, output, reducer)).await?
            }
            Allreduce::Rabenseifner => {
                Box::pin(rabenseifner::run(round, Partial::new(input, output, reducer))).await?
            }
            Allreduce::PairwiseRing => {
                Box::pin(pairwise_ring::run(round, input, output, reducer)).await?
            }
        }
    }
    Ok(())
}
