//! Each collective as a step of a call, on bytes.
//!
//! An `async fn` is compiled anew wherever it is awaited. These functions are not, so the library
//! holds each algorithm once, and its callers' futures stay small.

use super::run::{Running, drive};
use crate::collective::algorithm::{self, scan::Prefix};
use crate::collective::hierarchy;
use crate::collective::layout::{BlocksMut, Input, Places};
use crate::collective::node::shortcut;
use crate::context::Neighbors;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// `first` is tried before the future is made: it runs the whole call in shared memory if it can.
macro_rules! entry_points {
    ($($name:ident($($argument:ident: $type:ty),*) $(-> $output:ty)? = $steps:path $(, first $shortcut:path)?;)*) => {$(
        #[inline(never)]
        pub(crate) fn $name<'a>(round: Round<'a>, $($argument: $type),*) -> Running<'a, $($output)?> {
            entry_points!(@try (round, $($argument),*) $($shortcut)?);
            drive(round, move || $steps(round, $($argument),*))
        }
    )*};
    (@try $arguments:tt) => {};
    (@try ($($argument:ident),* $(,)?) $shortcut:path) => {
        if let Some(result) = $shortcut($($argument),*) {
            return Running::Over(Some(result));
        }
    };
}

entry_points! {
    barrier() = hierarchy::barrier::barrier, first shortcut::barrier;
    broadcast(root: usize, buffer: &'a mut [u8]) = hierarchy::broadcast::broadcast, first shortcut::broadcast;
    reduce(root: usize, input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer)
        = hierarchy::reduce::reduce;
    allreduce(input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer)
        = hierarchy::allreduce::allreduce, first shortcut::allreduce;
    reduce_scatter(input: &'a [u8], places: Places<'a>, output: &'a mut [u8], reducer: &'a dyn Reducer)
        = hierarchy::reduce_scatter::reduce_scatter;
    scan(prefix: Prefix, input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer)
        = hierarchy::scan::scan;
    gather(root: usize, input: Option<&'a [u8]>, output: &'a mut [u8]) = hierarchy::gather::gather;
    gatherv(root: usize, input: Option<&'a [u8]>, output: BlocksMut<'a>) = algorithm::gather::linear::run;
    scatter(root: usize, input: &'a [u8], output: Option<&'a mut [u8]>) = hierarchy::scatter::scatter;
    scatterv(root: usize, input: Input<'a>, output: Option<&'a mut [u8]>) = algorithm::scatter::linear::run;
    allgather(input: Option<&'a [u8]>, output: &'a mut [u8])
        = hierarchy::allgather::allgather, first shortcut::allgather;
    allgatherv(input: Option<&'a [u8]>, output: BlocksMut<'a>) = hierarchy::allgather::allgatherv;
    allgather_among(buffer: &'a mut [u8]) = algorithm::allgather::allgather_among;
    alltoall(input: Option<&'a [u8]>, output: &'a mut [u8])
        = hierarchy::alltoall::alltoall, first shortcut::alltoall;
    alltoallv(input: Input<'a>, output: BlocksMut<'a>) = algorithm::alltoall::pairwise::run;
    alltoall_sparse(messages: &'a [(usize, &'a [u8])]) -> Vec<(usize, Vec<u8>)>
        = algorithm::alltoall::sparse::run;
    neighbor_exchange(neighbors: &'a Neighbors, input: Input<'a>, output: BlocksMut<'a>)
        = algorithm::neighbor::exchange;
}
