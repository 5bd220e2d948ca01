//! Collectives among the ranks of one node: the node phase of a call that spans several nodes, or
//! the whole of a call that does not.
//!
//! They run in shared memory, on the members' [`segment`]s. Every member posts a flag in each step
//! and reads those that it needs in place, so a short call is one step: one cache line moves, and
//! crowded ranks take one turn on a core each. Long data goes piece by piece, so that readers work
//! on one piece while writers fill the next.
//!
//! Steps must keep their order, so a communicator's nonblocking calls have segments of their own, and
//! run one after the other. Calls go by messages until all members on the node have leased a segment.
//!
//! `node` has exactly the communicator's ranks on this node, which may be one. Arguments mean what
//! they do at each collective's entry point.

mod combine;
mod crowd;
mod fold;
mod lease;
mod pieces;
mod segment;
mod spread;
mod state;
mod steps;
#[cfg(test)]
mod tests;
mod uneven;

use self::combine::Reduction;
use self::lease::Demand;
use self::segment::{FLAT_MEMBERS_MAX, PAYLOAD_BYTES_MAX, SMALL_BYTES_MAX};
use self::spread::Extent;
pub(crate) use self::state::{audit, queue_of, steps_posted};
use crate::collective::algorithm::{self, alltoall::pairwise, scan::Prefix};
use crate::collective::blocks::{Blocks, block_bytes, even};
use crate::collective::layout::{BlocksMut, Input, Places};
use crate::collective::levels::LEADER;
use crate::collective::running::{Running, drive, drive_here};
use crate::data::op::Reducer;
use crate::p2p::round::Round;

/// The call's steps if it can use segments. Otherwise the enclosing function returns `$by_messages`.
macro_rules! steps_or {
    ($node:ident, $demand:expr, $by_messages:expr) => {{
        let demand = $demand;
        match lease::begin($node, demand) {
            Some(steps) => steps,
            None => {
                return drive($node, move || async move {
                    lease::do_without($node, demand).await?;
                    $by_messages.await
                });
            }
        }
    }};
}

pub(crate) fn barrier(node: Round<'_>) -> Running<'_> {
    let steps = steps_or!(node, Demand::of(0), algorithm::barrier::flat(node));
    drive_here(node, || spread::barrier(steps))
}

/// The first half of a barrier: the leader returns once every member has called.
pub(crate) fn arrive(node: Round<'_>) -> Running<'_> {
    gather(node, LEADER, Some(&[]), &mut [])
}

/// The second half of a barrier: no member returns before the leader has called.
pub(crate) fn release(node: Round<'_>) -> Running<'_> {
    broadcast(node, LEADER, &mut [])
}

pub(crate) fn broadcast<'a>(node: Round<'a>, root: usize, buffer: &'a mut [u8]) -> Running<'a> {
    let bytes = buffer.len();
    let payload_bytes = pieces::suits_broadcast(node.size(), bytes).then_some(bytes);
    let demand = Demand { bytes, payload_bytes, source: Some(root) };
    let steps = steps_or!(node, demand, algorithm::broadcast::flat(node, root, buffer));
    drive_here(node, || spread::broadcast(steps, root, buffer))
}

#[inline]
fn demand_of_reduction(node: Round<'_>, bytes: usize, reducer: &dyn Reducer) -> Demand {
    let fits = bytes <= SMALL_BYTES_MAX || pieces::fits_pair_slot(node.size(), reducer);
    Demand { payload_bytes: fits.then_some(bytes), ..Demand::of(bytes) }
}

/// Without a `root`, every member gets the result.
pub(crate) fn reduce<'a>(
    node: Round<'a>,
    root: Option<usize>,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
    reducer: &'a dyn Reducer,
) -> Running<'a> {
    let bytes = input.unwrap_or(output).len();
    let steps = steps_or!(
        node,
        demand_of_reduction(node, bytes, reducer),
        match root {
            Some(root) =>
                drive(node, || algorithm::reduce::flat(node, root, input, output, reducer)),
            None => drive(node, || algorithm::allreduce::flat(node, input, output, reducer)),
        }
    );
    let (members, reduction) = (steps.members(), Reduction { root, input, output, reducer });
    if members > FLAT_MEMBERS_MAX && bytes <= SMALL_BYTES_MAX {
        drive(node, || combine::in_tree(steps, reduction))
    } else if pieces::slices(members, bytes, root.is_some()) {
        drive(node, || combine::sliced(steps, reduction))
    } else {
        drive_here(node, || combine::direct(steps, reduction))
    }
}

/// Without segments it runs `by_messages`.
pub(crate) fn reduce_scatter<'a>(
    node: Round<'a>,
    (input, places): (&'a [u8], Places<'a>),
    output: &'a mut [u8],
    reducer: &'a dyn Reducer,
    by_messages: impl FnOnce(&'a mut [u8]) -> Running<'a> + Send + 'a,
) -> Running<'a> {
    let demand = demand_of_reduction(node, input.len(), reducer);
    let mut steps = steps_or!(node, demand, by_messages(output));
    steps.agree_on((0..node.size()).map(|member| places.of(member).len()));
    if pieces::swaps_operands(node.size(), input.len()) {
        drive(node, || combine::scatter_swapped(steps, input, places, output, reducer))
    } else {
        drive(node, || combine::scatter_posted(steps, input, places, output, reducer))
    }
}

pub(crate) fn scan<'a>(
    node: Round<'a>,
    prefix: Prefix,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
    reducer: &'a dyn Reducer,
) -> Running<'a> {
    // Each member would read the flags of all before it.
    if node.size() > FLAT_MEMBERS_MAX {
        return drive(node, || algorithm::scan::flat(node, prefix, input, output, reducer));
    }
    let bytes = output.len();
    let payload_bytes = pieces::suits_scan(node.size(), bytes).then_some(bytes);
    let demand = Demand { payload_bytes, ..Demand::of(bytes) };
    let steps =
        steps_or!(node, demand, algorithm::scan::flat(node, prefix, input, output, reducer));
    drive_here(node, || combine::scan(steps, prefix, input, output, reducer))
}

pub(crate) fn gather<'a>(
    node: Round<'a>,
    root: usize,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
) -> Running<'a> {
    let block_bytes = block_bytes(node.size(), input, output);
    let steps = steps_or!(
        node,
        Demand::of(block_bytes),
        algorithm::gather::flat(node, root, input, output, Blocks(&|member| member * block_bytes))
    );
    drive_here(node, || spread::gather(steps, root, input, output, block_bytes))
}

pub(crate) fn scatter<'a>(
    node: Round<'a>,
    root: usize,
    input: &'a [u8],
    output: Option<&'a mut [u8]>,
) -> Running<'a> {
    let block_bytes = block_bytes(node.size(), output.as_deref(), input);
    let payload_bytes = Some((node.size() - 1) * block_bytes);
    let steps = steps_or!(
        node,
        Demand { bytes: block_bytes, payload_bytes, source: Some(root) },
        algorithm::scatter::flat(node, root, input, output, Blocks(&|member| member * block_bytes))
    );
    drive_here(node, || spread::scatter(steps, root, input, output, block_bytes))
}

pub(crate) fn allgather<'a>(
    node: Round<'a>,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
    block_bytes: usize,
) -> Running<'a> {
    let steps = steps_or!(node, Demand::of(block_bytes), {
        if let Some(input) = input {
            output[even(node.rank(), block_bytes)].copy_from_slice(input);
        }
        drive(node, || algorithm::allgather::allgather_among(node, output))
    });
    let extent = Extent { longest: block_bytes, total: output.len() };
    let output = BlocksMut::Placed(output, Places::Even(block_bytes));
    drive_here(node, || spread::allgather(steps, input, output, extent))
}

/// The blocks have `total` bytes. Without segments it runs `by_messages`.
pub(crate) fn allgatherv<'a>(
    node: Round<'a>,
    input: Option<&'a [u8]>,
    (mut output, total): (BlocksMut<'a>, usize),
    by_messages: impl FnOnce(BlocksMut<'a>) -> Running<'a> + Send + 'a,
) -> Running<'a> {
    let longest = (0..node.size()).map(|member| output.block(member).len()).max().unwrap_or(0);
    let demand = Demand { payload_bytes: Some(longest), ..Demand::of(total) };
    let steps = steps_or!(node, demand, by_messages(output));
    drive(node, || spread::allgather(steps, input, output, Extent { longest, total }))
}

pub(crate) fn alltoall<'a>(
    node: Round<'a>,
    input: Option<&'a [u8]>,
    output: &'a mut [u8],
) -> Running<'a> {
    let block_bytes = output.len() / node.size();
    let payload_bytes = Some(output.len() - block_bytes);
    let demand = Demand { payload_bytes, ..Demand::of(block_bytes) };
    let steps = steps_or!(node, demand, algorithm::alltoall::flat(node, input, output));
    if pieces::swaps(block_bytes) {
        drive(node, || spread::alltoall_swapped(steps, input, output, block_bytes))
    } else {
        drive_here(node, || spread::alltoall_posted(steps, input, output, block_bytes))
    }
}

/// Blocks of less than `bytes_min` do not travel.
pub(crate) fn alltoallv<'a>(
    node: Round<'a>,
    input: Input<'a>,
    mut output: BlocksMut<'a>,
    bytes_min: usize,
) -> Running<'a> {
    // Members know only their own lengths, so all ask for the most, and none must wait for another.
    let demand =
        Demand { bytes: 0, payload_bytes: Some(PAYLOAD_BYTES_MAX), source: Some(node.rank()) };
    let steps = steps_or!(node, demand, pairwise::run(node, input, output, bytes_min));
    drive_here(node, move || async move {
        if !uneven::alltoall_short(steps, input, &mut output, bytes_min).await? {
            return Ok(());
        }
        let long_bytes_min = uneven::short_bytes_max(node.size()) + 1;
        drive(node, || pairwise::run(node, input, output, long_bytes_min)).await
    })
}
