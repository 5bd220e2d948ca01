//! Ranks that differ in their collective calls.

use rmpi::op::{Max, Sum};
use rmpi::{Comm, Result};

use super::{LONG, give, in_order, programs, take, unless};

/// Whether this is the one rank that goes wrong.
fn is_odd(world: &Comm, wrong: bool) -> bool {
    wrong && world.rank() == world.size() - 1
}

fn broadcast(comm: &Comm, root: usize) -> Result<()> {
    comm.broadcast(root, &mut [0.0])
}

fn sum(comm: &Comm) -> Result<()> {
    comm.allreduce(1.0, Sum).map(drop)
}

programs! {
    barrier_skipped on 4: Deadlock [
        concat!("ranks 0-2: barrier, call 1 on world, waiting for rank 3, at ", file!(), ":"),
        "rank 3: finished",
    ] => |world, wrong| unless(is_odd(world, wrong), || world.barrier());
    one_iteration_fewer on 3: Deadlock ["allreduce (Sum, f64), call 50 on world", "rank 2: finished"]
        => |world, wrong| (usize::from(is_odd(world, wrong))..50).try_for_each(|_| sum(world));
    only_the_root_reduces on 3: Deadlock ["rank 0: reduce (root 0, Sum, i32)", "ranks 1-2: finished"]
        => |world, wrong| unless(wrong && world.rank() > 0, || world.reduce(0, 1, Sum).map(drop));
    long_broadcast_without_takers on 2: Deadlock ["rank 0: broadcast (root 0, f64)", "waiting for rank 1"]
        => |world, wrong| unless(is_odd(world, wrong), || world.broadcast(0, &mut vec![0.0; 8 * LONG]));
    split_skipped on 3: Deadlock ["split", "rank 2: finished"]
        => |world, wrong| unless(is_odd(world, wrong), || world.split(0, 0).map(drop));
    sparse_exchange_skipped on 3: Deadlock ["alltoall_sparse", "rank 2: finished"]
        => |world, wrong| unless(is_odd(world, wrong), || world.alltoall_sparse([(0, [0.0])]).map(drop));
    barrier_before_the_send on 2: Deadlock [
        "cycle: rank 0 -> 1 -> 0", "rank 0 is in barrier, which rank 1 cannot reach before its recv",
    ] => |world, wrong| match world.rank() {
        0 => in_order(!wrong, || world.barrier(), || give(world, 1, 0)),
        _ => take(world, 0, 0).and_then(|()| world.barrier()),
    };
    send_across_a_barrier on 2: DeadlockWhenChecked ["rank 0: send to rank 1", "rank 1: barrier"]
        => |world, wrong| match world.rank() {
            0 => give(world, 1, 0).and_then(|()| world.barrier()),
            _ => in_order(wrong, || take(world, 0, 0), || world.barrier()),
        };
    root_relies_on_leaving_early on 2: DeadlockWhenChecked ["rank 0: broadcast (root 0", "rank 1: recv from rank 0"]
        => |world, wrong| match world.rank() {
            0 => broadcast(world, 0).and_then(|()| give(world, 1, 0)),
            _ => in_order(wrong, || broadcast(world, 0), || take(world, 0, 0)),
        };
    two_communicators_crossed on 2: Deadlock ["on world and on communicator 1 (ranks 0-1) in the same order"]
        => |world, wrong| {
            let other = world.dup()?;
            in_order(is_odd(world, wrong), || world.barrier(), || other.barrier())
        };
    well_used_communicator_left_early on 4: Deadlock ["call 21 on communicator 1 (ranks 1, 3), waiting for rank 3"]
        => |world, wrong| {
            let half = world.split(world.rank() % 2, 0)?;
            (usize::from(is_odd(world, wrong))..21).try_for_each(|_| sum(&half))
        };
    nonblocking_barrier_skipped on 2: Deadlock ["wait at crates/testkit/", "for barrier, call 1 on world, waiting for rank 1"]
        => |world, wrong| unless(is_odd(world, wrong), || world.ibarrier()?.wait());
    dropped_barrier_skipped on 2: Deadlock ["rank 0: barrier, call 1 on world", "rank 1: finished"]
        => |world, wrong| unless(is_odd(world, wrong), || world.ibarrier().map(drop));
    barrier_against_broadcast on 3: Failure ["barrier", "broadcast (root 0"]
        => |world, wrong| if is_odd(world, wrong) { broadcast(world, 0) } else { world.barrier() };
    calls_swapped on 2: Failure ["allreduce", "barrier"]
        => |world, wrong| in_order(is_odd(world, wrong), || sum(world), || world.barrier());
    each_names_the_other_as_root on 2: Failure ["root 0", "root 1", "disagree"]
        => |world, wrong| broadcast(world, if wrong { 1 - world.rank() } else { 0 });
    each_is_the_root_of_a_gather on 2: Failure ["root 0", "root 1", "disagree"]
        => |world, wrong| world.gather(if wrong { world.rank() } else { 0 }, &[1]).map(drop);
    another_operator on 4: Failure ["Sum", "Max"]
        => |world, wrong| if is_odd(world, wrong) { world.allreduce(1.0, Max).map(drop) } else { sum(world) };
    another_length on 3: Failure ["broadcast", "disagree"]
        => |world, wrong| world.broadcast(0, &mut vec![0_u8; 3 + usize::from(is_odd(world, wrong))]);
    another_type on 2: Failure ["f64", "i64"]
        => |world, wrong| if is_odd(world, wrong) { world.allreduce(1_i64, Sum).map(drop) } else { sum(world) };
}
