//! The collectives as the layers above call them.
//!
//! An `async fn` is compiled anew in each crate that awaits it. These functions are not, which
//! spares every program half a minute of building algorithms that the library already holds.

use super::blocks::Places;
use super::scan::Prefix;
use crate::data::op::Reducer;
use crate::p2p::round::{Round, Running};

macro_rules! entry_points {
    ($($module:ident::$name:ident$(<$data:lifetime>)?($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[inline(never)]
        pub(crate) fn $name<'a $(, $data: 'a)?>(round: Round<'a>, $($argument: $type),*) -> Running<'a, $output> {
            round.run(move || super::$module::$name(round, $($argument),*))
        }
    )*};
}

entry_points! {
    barrier::barrier() -> ();
    broadcast::broadcast(root: usize, buffer: &'a mut [u8]) -> ();
    reduce::reduce(root: usize, input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer) -> ();
    allreduce::allreduce(input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer) -> ();
    reduce_scatter::reduce_scatter(input: &'a [u8], starts: &'a (dyn Fn(usize) -> usize + Sync), output: &'a mut [u8], reducer: &'a dyn Reducer) -> ();
    scan::scan(prefix: Prefix, input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer) -> ();
    gather::gather(root: usize, input: Option<&'a [u8]>, output: &'a mut [u8]) -> ();
    gather::gatherv(root: usize, input: Option<&'a [u8]>, output: &'a mut [u8], places: Places<'a>) -> ();
    scatter::scatter(root: usize, input: &'a [u8], output: Option<&'a mut [u8]>) -> ();
    scatter::scatterv<'d>(root: usize, block_for: &'a (dyn Fn(usize) -> &'d [u8] + Sync), output: Option<&'a mut [u8]>) -> ();
    allgather::allgather(input: Option<&'a [u8]>, output: &'a mut [u8]) -> ();
    allgather::allgatherv(input: Option<&'a [u8]>, output: &'a mut [u8], places: Places<'a>) -> ();
    alltoall::alltoall(input: Option<&'a [u8]>, output: &'a mut [u8]) -> ();
    alltoall::alltoallv<'d>(block_for: &'a (dyn Fn(usize) -> &'d [u8] + Sync), output: &'a mut [u8], places: Places<'a>) -> ();
    alltoall::alltoallv_in_place(buffer: &'a mut [u8], places: Places<'a>) -> ();
    alltoall::alltoall_sparse(messages: &'a [(usize, &'a [u8])]) -> Vec<(usize, Vec<u8>)>;
}
