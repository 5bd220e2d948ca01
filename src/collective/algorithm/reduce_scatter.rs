//! Pairwise reduce-scatter.
//!
//! Cost for `m` bytes: each member sends `n - 1` messages for each piece, several at once, and `m`
//! bytes in all, less its own block.
//!
//! A member receives its block of everybody's buffer, and combines them all itself.

use std::ops::Range;

use crate::Result;
use crate::collective::algorithm::pattern::bracket::Bracket;
use crate::collective::algorithm::pattern::direct;
use crate::collective::blocks::{Blocks, even, two_of};
use crate::collective::layout::{BlocksMut, Places};
use crate::collective::scratch::Scratch;
use crate::collective::select;
use crate::context::NodeMap;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// A piece takes an equal stretch from every block.
pub(crate) async fn run(
    round: Round<'_>,
    nodes: Option<&NodeMap>,
    input: &[u8],
    blocks: Blocks<'_>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let size = round.size();
    let stretch_bytes =
        select::piece_bytes(size).div_ceil(size).next_multiple_of(reducer.element_bytes());
    let longest = (0..size).map(|member| blocks.of(member).len()).max().unwrap_or(0);
    for done in (0..longest.max(1)).step_by(stretch_bytes) {
        let stretch = |member| {
            let block = blocks.of(member);
            block.end.min(block.start + done)..block.end.min(block.start + done + stretch_bytes)
        };
        let result = combine_blocks(round, nodes, input, &stretch, reducer).await?;
        let (start, bytes) = (done.min(output.len()), stretch(round.rank()).len());
        output[start..start + bytes].copy_from_slice(&result[..bytes]);
    }
    Ok(())
}

/// Returns a buffer that begins with this member's block of the result. With `nodes`, it brackets
/// as a node phase and a leader phase would.
pub(super) async fn combine_blocks(
    round: Round<'_>,
    nodes: Option<&NodeMap>,
    input: &[u8],
    places: &(dyn Fn(usize) -> Range<usize> + Sync),
    reducer: &dyn Reducer,
) -> Result<Scratch> {
    let block_bytes = places(round.rank()).len();
    let mut values = Scratch::new(round.size() * block_bytes);
    let output = BlocksMut::Placed(&mut values, Places::Even(block_bytes));
    direct::exchange(round, &|to| Some(&input[places(to)]), &mut output.dealer(round.size(), 0))
        .await?;

    let mut combine = |left: usize, right: usize| {
        let (left, right) = two_of(&mut values, even(left, block_bytes), even(right, block_bytes));
        reducer.append(left, right);
    };
    match nodes {
        Some(map) => {
            for ranks in (0..map.count()).map(|node| map.members(node)).chain([map.leaders()]) {
                Bracket::fold(ranks.len(), |left, right| {
                    combine(ranks[left] as usize, ranks[right] as usize)
                });
            }
        }
        None => Bracket::fold(round.size(), combine),
    }
    Ok(values)
}
