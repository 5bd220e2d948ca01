//! Mistakes that hold up no rank, and show only when all have finished.

use rmpi::op::{Max, Sum};

use super::{LONG, give, programs, take, unless};

programs! {
    each_is_the_root_of_a_broadcast on 2: Failure ["disagree", "root 0", "root 1"]
        => |world, wrong| world.broadcast(if wrong { world.rank() } else { 0 }, &mut [0.0]);
    each_is_the_root_of_a_nonblocking_broadcast on 2: Failure ["disagree", "root 0", "root 1"]
        => |world, wrong| world.ibroadcast(if wrong { world.rank() } else { 0 }, vec![0.0])?.wait().map(drop);
    nobody_is_the_root_of_a_reduction on 2: Failure ["disagree", "root 0", "root 1"]
        => |world, wrong| world.reduce(if wrong { 1 - world.rank() } else { 0 }, 1, Sum).map(drop);
    broadcast_against_reduction on 2: Failure ["disagree", "broadcast (root 0", "reduce (root 0"] => |world, wrong| {
        if wrong && world.rank() == 1 { world.reduce(0, 1, Sum).map(drop) } else { world.broadcast(0, &mut [0]) }
    };
    only_the_root_broadcasts on 2: Failure ["broadcast (root 0", "no such call"]
        => |world, wrong| unless(wrong && world.rank() == 1, || world.broadcast(0, &mut [0.0]));
    two_roots_on_a_dropped_communicator on 2: Failure ["disagree", "broadcast (root"]
        => |world, wrong| world.dup()?.broadcast(if wrong { world.rank() } else { 0 }, &mut [0.0]);
    dropped_reductions_differ on 2: Failure ["disagree", "Sum", "Max"] => |world, wrong| {
        if wrong && world.rank() == 1 { world.iallreduce(vec![1], Max) } else { world.iallreduce(vec![1], Sum) }.map(drop)
    };
    message_never_received on 2: Warning ["rank 1 never received 1 message", "from rank 0, tag 5, on world: 8 bytes"]
        => |world, wrong| if world.rank() == 0 { give(world, 1, 5) } else { unless(wrong, || take(world, 0, 5)) };
    last_messages_never_received on 3: Warning ["rank 0 never received 6 messages", "3 messages from rank 2, tag 1"]
        => |world, wrong| match world.rank() {
            0 => (0..if wrong { 7 } else { 10 }).try_for_each(|_| (1..3).try_for_each(|from| take(world, from, 1))),
            _ => (0..10).try_for_each(|_| give(world, 0, 1)),
        };
    buffered_message_never_received on 2: Warning ["rank 1 never received 1 message", "1048576 bytes"]
        => |world, wrong| match world.rank() {
            0 => world.bsend(1, 0, &vec![0.0; LONG]),
            _ => unless(wrong, || take(world, 0, 0)),
        };
    dropped_sends_never_received on 2: Warning ["rank 1 never received 100 messages", "and 95 more"]
        => |world, wrong| match world.rank() {
            0 => (0..100).try_for_each(|tag| world.isend(1, tag, vec![0.0; 4096]).map(drop)),
            _ => unless(wrong, || (0..100).try_for_each(|tag| take(world, 0, tag))),
        };
    message_to_itself_never_received on 1: Warning ["rank 0 never received 1 message"]
        => |world, wrong| world.bsend(0, 0, &[0.0]).and_then(|()| unless(wrong, || take(world, 0, 0)));
}
