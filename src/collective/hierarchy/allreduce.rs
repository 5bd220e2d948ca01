//! Allreduce: a reduce within each node, an allreduce among the leaders, and a broadcast.

use crate::Result;
use crate::collective::algorithm::allreduce::flat;
use crate::collective::blocks::{Pieces, piece_of};
use crate::collective::levels::{LEADER, Shape, among_leaders, within_node};
use crate::collective::running::{Running, drive};
use crate::collective::{node, select};
use crate::context::NodeMap;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

#[inline(always)]
pub(crate) fn allreduce<'a>(
    round: Round<'a>,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
    reducer: &'a dyn Reducer,
) -> Running<'a> {
    let round = round.sized(output.len());
    match Shape::of_reduction(round, reducer) {
        Shape::OneNode => node::reduce(round, None, input, output, reducer),
        Shape::Flat => drive(round, || flat(round, input, output, reducer)),
        Shape::Nested(map) if output.len() > select::piece_bytes(map.count()) => {
            drive(round, || pipelined(round, map, input, output, reducer))
        }
        Shape::Nested(map) => drive(round, || nested(round, map, input, output, reducer)),
    }
}

async fn nested<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    node::reduce(within_node(round, map), Some(LEADER), input, output, reducer).await?;
    if let Some(leaders) = among_leaders(round, map) {
        flat(leaders, None, output, reducer).await?;
    }
    node::broadcast(within_node(round, map), LEADER, output).await
}

/// While the leaders work on one piece, each node hands out the one before and combines the next.
async fn pipelined<'c>(
    round: Round<'c>,
    map: &'c NodeMap,
    input: Option<&[u8]>,
    output: &mut [u8],
    reducer: &dyn Reducer,
) -> Result<()> {
    let node = within_node(round, map);
    let mut pieces =
        Pieces::new(output.len(), select::piece_bytes(map.count()), reducer.element_bytes());
    let mut untouched = output;
    let (mut combined, mut finished): (Option<&mut [u8]>, Option<&mut [u8]>) = (None, None);
    loop {
        let piece = pieces.next();
        let mut fresh = piece.as_ref().and_then(|piece| untouched.split_off_mut(..piece.len()));
        if fresh.is_none() && combined.is_none() && finished.is_none() {
            return Ok(());
        }
        let leader_phase = async {
            match (among_leaders(round.racing(), map), &mut combined) {
                (Some(leaders), Some(combined)) => flat(leaders, None, combined, reducer).await,
                _ => Ok(()),
            }
        };
        let node_phase = async {
            if let Some(finished) = finished {
                node::broadcast(node, LEADER, finished).await?;
            }
            match (&piece, &mut fresh) {
                (Some(piece), Some(fresh)) => {
                    node::reduce(node, Some(LEADER), piece_of(input, piece), fresh, reducer).await
                }
                _ => Ok(()),
            }
        };
        // The leader phase goes first: it only posts, whereas the node phase may wait in place.
        tokio::try_join!(biased; leader_phase, node_phase)?;
        (combined, finished) = (fresh, combined);
    }
}
