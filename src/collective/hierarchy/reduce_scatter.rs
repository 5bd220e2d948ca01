//! Every member gets its block of all members' values, combined element by element. The bits are
//! those that an allreduce gives.

use super::allreduce::allreduce;
use crate::Result;
use crate::collective::algorithm::reduce_scatter as pairwise;
use crate::collective::blocks::Blocks;
use crate::collective::layout::Places;
use crate::collective::levels::Shape;
use crate::collective::node;
use crate::collective::running::{Running, drive};
use crate::collective::scratch::Scratch;
use crate::collective::select::{self, ReduceScatter};
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// The blocks fill `input` in member order, and `places` is the same on all members.
pub(crate) fn reduce_scatter<'a>(
    round: Round<'a>,
    input: &'a [u8],
    places: Places<'a>,
    output: &'a mut [u8],
    reducer: &'a dyn Reducer,
) -> Running<'a> {
    let round = round.sized(input.len());
    let by_messages =
        move |output| drive(round, move || by_messages(round, input, places, output, reducer));
    match Shape::of(round) {
        Shape::OneNode => {
            node::reduce_scatter(round, (input, places), output, reducer, by_messages)
        }
        _ => by_messages(output),
    }
}

async fn by_messages(
    round: Round<'_>,
    input: &[u8],
    places: Places<'_>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let starts = |member| if member < round.size() { places.of(member).start } else { input.len() };
    let blocks = Blocks(&starts);
    match select::reduce_scatter(round.size(), input.len()) {
        ReduceScatter::Allreduce => {
            let mut all = Scratch::new(input.len());
            allreduce(round, Some(input), &mut all, reducer).await?;
            output.copy_from_slice(&all[blocks.of(round.rank())]);
            Ok(())
        }
        ReduceScatter::Pairwise => {
            let nodes = if let Shape::Nested(map) = Shape::of_reduction(round, reducer) {
                Some(map)
            } else {
                None
            };
            drive(round, || pairwise::run(round, nodes, input, blocks, output, reducer)).await
        }
    }
}
