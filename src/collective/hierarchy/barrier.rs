//! Barrier: members report to their leader, the leaders meet, and each releases its node.

use crate::Result;
use crate::collective::algorithm::barrier::flat;
use crate::collective::levels::{Shape, among_leaders, within_node};
use crate::collective::node;
use crate::p2p::round::Round;

pub(crate) async fn barrier(round: Round<'_>) -> Result<()> {
    match Shape::of(round) {
        Shape::OneNode => node::barrier(round).await,
        Shape::Flat => flat(round).await,
        Shape::Nested(map) => {
            node::arrive(within_node(round, map)).await?;
            if let Some(leaders) = among_leaders(round, map) {
                flat(leaders).await?;
            }
            node::release(within_node(round, map)).await
        }
    }
}
