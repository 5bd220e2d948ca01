//! Cost for `m` bytes in `k` pieces: `n + k - 2` steps. No member sends more than `m` bytes.
//!
//! Each member adds its value to a piece and passes it on.

use super::Prefix;
use crate::Result;
use crate::collective::algorithm::pattern::shift;
use crate::collective::scratch::Scratch;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

pub(super) async fn run(
    round: Round<'_>,
    prefix: Prefix,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let mut through_mine = Scratch::new(output.len());
    match round.rank().checked_sub(1) {
        Some(from) => {
            let mut earlier = Scratch::new(output.len());
            round.recv(from, &mut earlier).await?;
            reducer.combine(&mut through_mine, &earlier, input.unwrap_or(output));
            if prefix == Prefix::Exclusive {
                output.copy_from_slice(&earlier);
            }
        }
        None => through_mine.copy_from_slice(input.unwrap_or(output)),
    }
    let to = Some(round.rank() + 1).filter(|&to| to < round.size());
    shift(round, to, &through_mine, None, &mut []).await?;
    if prefix == Prefix::Inclusive {
        output.copy_from_slice(&through_mine);
    }
    Ok(())
}
