//! Each collective as a step of a call, on bytes.

use crate::collective::algorithm;
pub(crate) use crate::collective::hierarchy::allgather::{allgather, allgatherv};
pub(crate) use crate::collective::hierarchy::allreduce::allreduce;
pub(crate) use crate::collective::hierarchy::alltoall::{alltoall, alltoallv};
pub(crate) use crate::collective::hierarchy::barrier::barrier;
pub(crate) use crate::collective::hierarchy::broadcast::broadcast;
pub(crate) use crate::collective::hierarchy::gather::gather;
pub(crate) use crate::collective::hierarchy::reduce::reduce;
pub(crate) use crate::collective::hierarchy::reduce_scatter::reduce_scatter;
pub(crate) use crate::collective::hierarchy::scan::scan;
pub(crate) use crate::collective::hierarchy::scatter::scatter;
use crate::collective::layout::{BlocksMut, Input};
use crate::collective::running::{Running, drive};
use crate::context::Neighbors;
use crate::p2p::round::Round;

/// Collectives in which each block has its own message, wherever the members lie.
macro_rules! by_messages {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)? = $steps:path;)*) => {$(
        pub(crate) fn $name<'a>(round: Round<'a>, $($argument: $type),*) -> Running<'a, $($output)?> {
            drive(round, move || $steps(round, $($argument),*))
        }
    )*};
}

by_messages! {
    gatherv(root: usize, input: Option<&'a [u8]>, output: BlocksMut<'a>) = algorithm::gather::linear::run;
    scatterv(root: usize, input: Input<'a>, output: Option<&'a mut [u8]>) = algorithm::scatter::linear::run;
    allgather_among(buffer: &'a mut [u8]) = algorithm::allgather::allgather_among;
    allgather_directly(buffer: &'a mut [u8]) = algorithm::allgather::directly;
    alltoall_sparse(messages: &'a [(usize, &'a [u8])]) -> Vec<(usize, Vec<u8>)>
        = algorithm::alltoall::sparse::run;
    neighbor_exchange(neighbors: &'a Neighbors, input: Input<'a>, output: BlocksMut<'a>)
        = algorithm::neighbor::exchange;
}
