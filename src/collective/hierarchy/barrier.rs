//! Barrier: members report to their leader, the leaders meet, and each releases its node.

use crate::Result;
use crate::collective::algorithm::barrier::flat;
use crate::collective::levels::{Shape, among_leaders, within_node};
use crate::collective::node;
use crate::collective::running::{Running, drive};
use crate::context::NodeMap;
use crate::p2p::round::Round;

#[inline(always)]
pub(crate) fn barrier(round: Round<'_>) -> Running<'_> {
    match Shape::of(round) {
        Shape::OneNode => node::barrier(round),
        Shape::Flat => drive(round, || flat(round)),
        Shape::Nested(map) => drive(round, || nested(round, map)),
    }
}

async fn nested<'c>(round: Round<'c>, map: &'c NodeMap) -> Result<()> {
    node::arrive(within_node(round, map)).await?;
    if let Some(leaders) = among_leaders(round, map) {
        flat(leaders).await?;
    }
    node::release(within_node(round, map)).await
}
