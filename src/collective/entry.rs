//! The collectives as the layers above call them.
//!
//! An `async fn` is compiled anew in each crate that awaits it. These functions are not, which
//! spares every program half a minute of building algorithms that the library already holds.

use super::blocks::Places;
use super::call::{Running, drive};
use super::node::shortcut;
use super::scan::Prefix;
use crate::data::op::Reducer;
use crate::p2p::round::Round;

macro_rules! entry_points {
    ($($module:ident::$name:ident$(<$data:lifetime>)?($round:ident $(, $argument:ident: $type:ty)*) -> $output:ty $(, first $shortcut:expr)?;)*) => {$(
        #[inline(never)]
        pub(crate) fn $name<'a $(, $data: 'a)?>($round: Round<'a>, $($argument: $type),*) -> Running<'a, $output> {
            $(if let Some(result) = $shortcut {
                return Running::Over(Some(result));
            })?
            drive($round, move || super::$module::$name($round, $($argument),*))
        }
    )*};
}

entry_points! {
    barrier::barrier(round) -> (),
        first shortcut::barrier(round);
    broadcast::broadcast(round, root: usize, buffer: &'a mut [u8]) -> (),
        first shortcut::broadcast(round, root, buffer);
    reduce::reduce(round, root: usize, input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer) -> ();
    allreduce::allreduce(round, input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer) -> (),
        first shortcut::allreduce(round, input, output, reducer);
    reduce_scatter::reduce_scatter(round, input: &'a [u8], starts: &'a (dyn Fn(usize) -> usize + Sync), output: &'a mut [u8], reducer: &'a dyn Reducer) -> ();
    scan::scan(round, prefix: Prefix, input: Option<&'a [u8]>, output: &'a mut [u8], reducer: &'a dyn Reducer) -> ();
    gather::gather(round, root: usize, input: Option<&'a [u8]>, output: &'a mut [u8]) -> ();
    gather::gatherv(round, root: usize, input: Option<&'a [u8]>, output: &'a mut [u8], places: Places<'a>) -> ();
    scatter::scatter(round, root: usize, input: &'a [u8], output: Option<&'a mut [u8]>) -> ();
    scatter::scatterv<'d>(round, root: usize, block_for: &'a (dyn Fn(usize) -> &'d [u8] + Sync), output: Option<&'a mut [u8]>) -> ();
    allgather::allgather(round, input: Option<&'a [u8]>, output: &'a mut [u8]) -> (),
        first shortcut::allgather(round, input, output);
    allgather::allgatherv(round, input: Option<&'a [u8]>, output: &'a mut [u8], places: Places<'a>) -> ();
    alltoall::alltoall(round, input: Option<&'a [u8]>, output: &'a mut [u8]) -> (),
        first shortcut::alltoall(round, input, output);
    alltoall::alltoallv<'d>(round, block_for: &'a (dyn Fn(usize) -> &'d [u8] + Sync), output: &'a mut [u8], places: Places<'a>) -> ();
    alltoall::alltoallv_in_place(round, buffer: &'a mut [u8], places: Places<'a>) -> ();
    alltoall::alltoall_sparse(round, messages: &'a [(usize, &'a [u8])]) -> Vec<(usize, Vec<u8>)>;
}
