//! From a call whose lengths are known to the collective that serves it.

use super::value::{Call, Root};
use super::{entry, inter};
use crate::collective::algorithm::scan::Prefix;
use crate::collective::layout::Input;
use crate::collective::running::{Running, drive};
use crate::p2p::round::{Kind, Round};

#[inline(always)]
pub(super) fn begin<'a>(round: Round<'a>, call: &'a mut Call<'_>) -> Running<'a> {
    let (Root::Remote(root), false) = (call.intent.root, round.context().is_inter()) else {
        return between_groups(round, call);
    };
    let (input, output, size) = (call.input, &mut call.output, round.size());
    let reducer = || call.reducer.expect("a reduction has an operator");
    match call.intent.kind {
        Kind::Barrier => entry::barrier(round),
        Kind::Broadcast => entry::broadcast(round, root, output.bytes()),
        Kind::Reduce => entry::reduce(round, root, input.whole(), output.bytes(), reducer()),
        Kind::Allreduce | Kind::ExactSum => {
            entry::allreduce(round, input.whole(), output.bytes(), reducer())
        }
        Kind::ReduceScatter | Kind::ReduceScatterv => {
            let Input::Placed(input, places) = input.cut(size) else {
                unreachable!("a reduce-scatter takes one buffer")
            };
            entry::reduce_scatter(round, input, places, output.bytes(), reducer())
        }
        Kind::Scan => {
            entry::scan(round, Prefix::Inclusive, input.whole(), output.bytes(), reducer())
        }
        Kind::Exscan => {
            entry::scan(round, Prefix::Exclusive, input.whole(), output.bytes(), reducer())
        }
        Kind::Gather => entry::gather(round, root, input.whole(), output.bytes()),
        Kind::GathervInto => entry::gatherv(round, root, input.whole(), output.cut(size)),
        Kind::ScatterInto => {
            entry::scatter(round, root, input.whole().unwrap_or_default(), output.whole())
        }
        Kind::ScattervInto => entry::scatterv(round, root, input.cut(size), output.whole()),
        Kind::Allgather => entry::allgather(round, input.whole(), output.bytes()),
        Kind::AllgathervInto => entry::allgatherv(round, input.whole(), output.cut(size)),
        Kind::Alltoall => entry::alltoall(round, input.whole(), output.bytes()),
        Kind::AlltoallvInto => entry::alltoallv(round, input.cut(size), output.cut(size)),
        kind @ (Kind::NeighborAllgather | Kind::NeighborAlltoall) => {
            let neighbors = call.neighbors.or(round.context().neighbors().map(AsRef::as_ref));
            let neighbors = neighbors.expect("the caller has found a topology");
            let input = if kind == Kind::NeighborAlltoall {
                input.cut(neighbors.destinations.len())
            } else {
                input
            };
            entry::neighbor_exchange(round, neighbors, input, output.cut(neighbors.sources.len()))
        }
        kind => unreachable!("{kind:?} has no buffers of known lengths"),
    }
}

/// Not inlined, which keeps its future off the stack of other calls.
#[inline(never)]
fn between_groups<'a>(round: Round<'a>, call: &'a mut Call<'_>) -> Running<'a> {
    drive(round, move || inter::run(round, call))
}
