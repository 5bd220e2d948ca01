//! Every member has a block for each member, and gets a block from each.

mod bruck;
pub(crate) mod pairwise;
pub(crate) mod sparse;

use crate::Result;
use crate::collective::layout::{BlocksMut, Input, Places};
use crate::collective::select::{self, Alltoall};
use crate::p2p::round::Round;

pub(crate) async fn flat(round: Round<'_>, input: Option<&[u8]>, output: &mut [u8]) -> Result<()> {
    let block_bytes = output.len() / round.size();
    match select::alltoall(round.size(), block_bytes) {
        Alltoall::Bruck => bruck::run(round, input, output).await,
        Alltoall::Pairwise => {
            let places = Places::Even(block_bytes);
            let input = input.map_or(Input::InPlace, |input| Input::Placed(input, places));
            pairwise::run(round, input, BlocksMut::Placed(output, places), 0).await
        }
    }
}
