//! Sends and receives that never meet.

use rmpi::{Any, Comm, Result, wait_all, wait_any, wait_some};

use super::{LONG, give, in_order, next, previous, programs, take, unless};

const HERE: &str = concat!("at ", file!(), ":");

/// Every rank sends `count` values on before it receives, but for rank 0 of the twin.
fn send_first(world: &Comm, wrong: bool, count: usize) -> Result<()> {
    let send = || world.send(next(world), 3, &vec![0.0; count]);
    in_order(!wrong && world.rank() == 0, send, || take(world, previous(world), 3))
}

fn receive_first(world: &Comm, wrong: bool) -> Result<()> {
    let receive = || take(world, previous(world), 3);
    in_order(!wrong && world.rank() == 0, receive, || give(world, next(world), 3))
}

/// Rank 0 waits in `wait` for a message from each other rank, and they for one from it.
fn gather_first(world: &Comm, wrong: bool, wait: fn(Vec<Incoming>) -> Result<()>) -> Result<()> {
    if world.rank() > 0 {
        return in_order(!wrong, || take(world, 0, 2), || give(world, 0, 1));
    }
    wait((1..world.size()).map(|from| world.irecv(from, 1, vec![0.0])).collect::<Result<_>>()?)?;
    (1..world.size()).try_for_each(|to| give(world, to, 2))
}

type Incoming = rmpi::Request<(Vec<f64>, rmpi::Status)>;

programs! {
    both_receive_first on 2: Deadlock [
        "cycle: rank 0 -> 1 -> 0", "rank 0: recv from rank 1, tag 3, on world", HERE,
        "rank 1: recv from rank 0", "receives before it sends",
    ] => receive_first;
    ring_receives_first on 5: Deadlock ["ranks 0-4: recv from rank r-1, tag 3"] => receive_first;
    both_send_first on 2: Deadlock ["rank 0: send to rank 1, tag 3, on world", HERE, "sendrecv", "bsend", "isend"]
        => |world, wrong| send_first(world, wrong, LONG);
    ring_sends_first on 4: Deadlock ["cycle: rank 0 -> 1 -> 2 -> 3 -> 0", "ranks 0-3: send to rank r+1"]
        => |world, wrong| send_first(world, wrong, LONG);
    short_sends_first on 2: DeadlockWhenChecked ["rank 1: send to rank 0", "under --check", "sendrecv"]
        => |world, wrong| send_first(world, wrong, 1);
    short_ring_sends_first on 3: DeadlockWhenChecked ["ranks 0-2: send to rank r+1"]
        => |world, wrong| send_first(world, wrong, 1);
    both_ssend_first on 2: Deadlock ["rank 0: ssend to rank 1", "sendrecv"] => |world, wrong| {
        let send = || world.ssend(next(world), 0, &[0.0]);
        in_order(!wrong && world.rank() == 0, send, || take(world, next(world), 0))
    };
    isend_waited_for_too_soon on 2: Deadlock ["wait at crates/testkit/", "for isend to rank 1, tag 0"] => |world, wrong| {
        let sending = world.isend(next(world), 0, vec![0.0; LONG])?;
        in_order(!wrong, || sending.wait().map(drop), || take(world, next(world), 0))
    };
    short_isend_waited_for_too_soon on 2: DeadlockWhenChecked ["isend to rank 1"] => |world, wrong| {
        let sending = world.isend(next(world), 0, vec![0.0])?;
        in_order(!wrong, || sending.wait().map(drop), || take(world, next(world), 0))
    };
    send_for_bsend on 2: Deadlock ["send to rank 1", "bsend"] => |world, wrong| {
        let values = vec![0.0; LONG];
        if wrong { world.send(next(world), 0, &values) } else { world.bsend(next(world), 0, &values) }?;
        take(world, next(world), 0)
    };
    tags_received_out_of_order on 2: DeadlockWhenChecked ["pending message from rank 0 with tag 1, but waits for tag 2"]
        => |world, wrong| match world.rank() {
            0 => in_order(false, || give(world, 1, 1), || give(world, 1, 2)),
            _ => in_order(wrong, || take(world, 0, 1), || take(world, 0, 2)),
        };
    more_sends_than_any_buffer on 2: Deadlock ["cycle: rank 0 -> 1 -> 0", "send to rank 1"] => |world, wrong| {
        let send = || (0..80).try_for_each(|_| world.send(next(world), 0, &[0.0; 8192]));
        let receive = || (0..80).try_for_each(|_| take(world, next(world), 0));
        in_order(!wrong && world.rank() == 0, send, receive)
    };
    another_tag on 2: Deadlock ["rank 1 has a pending message from rank 0 with tag 5, but waits for tag 6"]
        => |world, wrong| if world.rank() == 0 { give(world, 1, 5) } else { take(world, 0, 5 + u32::from(wrong)) };
    another_source on 3: Deadlock ["pending message from rank 1 with tag 0, but waits for rank 2"]
        => |world, wrong| match world.rank() {
            0 => take(world, 1 + usize::from(wrong), 0),
            rank => unless(rank == 2, || give(world, 0, 0)),
        };
    another_destination on 3: Deadlock ["rank 1: recv from rank 0", "rank 0 finished without"]
        => |world, wrong| match world.rank() {
            0 => give(world, 1 + usize::from(wrong), 0),
            rank => unless(rank == 2, || take(world, 0, 0)),
        };
    another_communicator on 2: Deadlock ["on communicator 1 (ranks 0-1), but waits on world"] => |world, wrong| {
        let other = world.dup()?;
        if world.rank() == 0 { give(&other, 1, 0) } else { take(if wrong { world } else { &other }, 0, 0) }
    };
    ranks_of_a_half on 4: Deadlock ["cycle: rank 1 -> 3 -> 1", "(ranks 1, 3)", "ranks 0, 2: finished"] => |world, wrong| {
        receive_first(&world.split(world.rank() % 2, 0)?, wrong && world.rank() % 2 == 1)
    };
    sendrecv_from_the_wrong_side on 3: Deadlock ["sendrecv, for recv from rank r+1"] => |world, wrong| {
        let from = if wrong { next(world) } else { previous(world) };
        world.sendrecv(next(world), 0, &[0.0], from, 0, &mut [0.0]).map(drop)
    };
    all_wait_for_anybody on 3: Deadlock ["ranks 0-2: recv from any rank, any tag"] => |world, wrong| {
        in_order(!wrong && world.rank() == 0, || take(world, Any, Any), || give(world, next(world), 0))
    };
    one_result_too_many on 4: Deadlock ["rank 0: recv from any rank, tag 9", "ranks 1-3 finished"]
        => |world, wrong| match world.rank() {
            0 => (usize::from(!wrong)..world.size()).try_for_each(|_| take(world, Any, 9)),
            _ => give(world, 0, 9),
        };
    workers_never_told_to_stop on 5: Deadlock ["ranks 1-4: recv from rank 0, any tag", "rank 0: finished"]
        => |world, wrong| match world.rank() {
            0 => unless(wrong, || (1..world.size()).try_for_each(|worker| give(world, worker, 0))),
            _ => take(world, 0, Any),
        };
    receiver_returns_early on 2: Deadlock ["rank 0: send to rank 1", "rank 1: finished"]
        => |world, wrong| match world.rank() {
            0 => world.send(1, 0, &vec![0.0; LONG]),
            _ => unless(wrong, || take(world, 0, 0)),
        };
    receive_from_itself on 1: Deadlock ["rank 0 waits for itself"] => |world, wrong| {
        in_order(!wrong, || take(world, 0, 0), || world.bsend(0, 0, &[0.0]))
    };
    send_to_itself on 1: DeadlockWhenChecked ["send to rank 0", "waits for itself"] => |world, wrong| {
        if wrong { world.send(0, 0, &[0.0]) } else { world.bsend(0, 0, &[0.0]) }?;
        take(world, 0, 0)
    };
    both_probe_first on 2: Deadlock ["rank 0: probe from rank 1, tag 4"] => |world, wrong| {
        let receive = || world.probe(next(world), 4).and_then(|_| take(world, next(world), 4));
        in_order(!wrong && world.rank() == 0, receive, || give(world, next(world), 4))
    };
    matched_probe_for_another_tag on 2: Deadlock ["probe from any rank, tag 1", "with tag 0, but waits for tag 1"]
        => |world, wrong| match world.rank() {
            0 => give(world, 1, 0),
            _ => world.mprobe(Any, u32::from(wrong))?.recv::<f64>().map(drop),
        };
    wait_any_before_the_sends on 3: Deadlock [
        "wait_any at crates/testkit/", "for any of", "irecv from rank 1, tag 1", "irecv from rank 2, tag 1",
        "ranks 1-2: recv from rank 0, tag 2",
    ] => |world, wrong| gather_first(world, wrong, |mut requests| {
        while wait_any(&mut requests)?.is_some() {}
        Ok(())
    });
    wait_some_before_the_sends on 9: Deadlock ["wait_some at crates/testkit/", "2 more"]
        => |world, wrong| gather_first(world, wrong, |mut requests| {
            while !wait_some(&mut requests)?.is_empty() {}
            Ok(())
        });
    wait_all_before_the_sends on 3: Deadlock ["wait at crates/testkit/", "irecv from rank 1"]
        => |world, wrong| gather_first(world, wrong, |requests| wait_all(requests).map(drop));
    scope_without_its_send on 2: Deadlock ["end of scope at crates/testkit/", "irecv from rank 1, tag 0"] => |world, wrong| {
        let mut ghost = [0.0];
        world.scope(|scope| {
            scope.irecv(next(world), 0, &mut ghost)?;
            unless(wrong, || scope.isend(next(world), 0, &[0.0]).map(drop))
        })
    };
    object_never_sent on 2: Deadlock ["rank 1: recv from rank 0, tag 8", HERE] => |world, wrong| match world.rank() {
        0 => unless(wrong, || world.send_object(1, 8, "text")),
        _ => world.recv_object::<String>(0, 8).map(drop),
    };
    halo_skipped on 2: Deadlock ["rank 0: wait at crates/testkit/", "rank 1 finished"] => |world, wrong| {
        let mut halo = world.cart([2], [true])?.halo::<f64>([4], 1)?;
        unless(wrong && world.rank() == 1, || halo.exchange(&mut [0.0; 6]))
    };
    another_element_type on 2: Failure ["sent f32", "expects i32"] => |world, wrong| match world.rank() {
        0 => if wrong { world.send(1, 0, &[0_f32]) } else { world.send(1, 0, &[0_i32]) },
        _ => world.recv::<i32>(0, 0).map(drop),
    };
    short_buffer on 2: Failure ["sent 32 bytes", "holds only 24"] => |world, wrong| match world.rank() {
        0 => world.send(1, 0, &[0.0; 4]),
        _ => world.recv_into(0, 0, &mut vec![0.0; 4 - usize::from(wrong)]).map(drop),
    };
}
