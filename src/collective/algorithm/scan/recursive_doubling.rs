//! Cost for `m` bytes: `log n` steps. No member sends more than `m log n` bytes.
//!
//! A member's *window* combines its own value and those just before. Each step doubles it: of five,
//! member 4 holds 4, then 3..=4, then 1..=4, then 0..=4.

use super::Prefix;
use crate::Result;
use crate::collective::algorithm::pattern::{distances, shift};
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
    let (rank, size) = (round.rank(), round.size());
    let (mut window, mut earlier) =
        (Scratch::copy_of(input.unwrap_or(output)), Scratch::new(output.len()));
    for distance in distances(size) {
        let (to, from) =
            (Some(rank + distance).filter(|&to| to < size), rank.checked_sub(distance));
        shift(round, to, &window, from, &mut earlier).await?;
        if from.is_some() {
            reducer.prepend(&earlier, &mut window);
            match prefix {
                Prefix::Exclusive if distance == 1 => output.copy_from_slice(&earlier),
                Prefix::Exclusive => reducer.prepend(&earlier, output),
                Prefix::Inclusive => {}
            }
        }
    }
    if prefix == Prefix::Inclusive {
        output.copy_from_slice(&window);
    }
    Ok(())
}
