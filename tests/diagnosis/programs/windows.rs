//! Ranks that wait for locks and epochs.

use rmpi::{Any, Comm, Result};

use super::{give, in_order, next, programs, take, unless};

/// Rank 1 has the lock on rank 0's part before rank `asker` wants it, and does `then` with it.
fn contend(
    world: &Comm,
    asker: usize,
    then: impl FnOnce(rmpi::Epoch<'_, u8>) -> Result<()>,
) -> Result<()> {
    let window = world.window::<u8>(1)?;
    let epoch = (world.rank() == 1).then(|| window.lock_shared(0)).transpose()?;
    world.barrier()?;
    unless(world.rank() != asker, || window.lock(0)?.end())?;
    epoch.map_or(Ok(()), then)
}

programs! {
    locks_in_a_ring on 3: Deadlock [
        "cycle: rank 0 -> 1 -> 2 -> 0",
        concat!("rank 0: waiting for the exclusive lock on rank 1's part of window 1 (ranks 0-2), which is held by rank 1, at ", file!(), ":"),
        concat!("and holding the exclusive lock on rank 0's part of window 1 (ranks 0-2), at ", file!(), ":"),
        "take locks in one order",
    ] => |world, wrong| {
        let window = world.window::<u8>(1)?;
        let mut order = [world.rank(), next(world)];
        if !wrong {
            order.sort_unstable();
        }
        let _first = window.lock(order[0])?;
        unless(!wrong, || world.barrier())?;
        window.lock(order[1])?.end()
    };
    lock_held_through_a_receive on 3: Deadlock [
        "cycle: rank 1 -> 2 -> 1",
        "which is held by rank 1",
        "holding a shared lock on rank 0's part",
        "rank 1 holds a lock through its recv, which cannot end before rank 2 has had that lock",
    ] => |world, wrong| {
        contend(world, 2, |epoch| in_order(wrong, || epoch.end(), || take(world, 2, 0)))?;
        unless(world.rank() != 2, || give(world, 1, 0))
    };
    guard_forgotten on 2: Deadlock ["which is held by rank 1", "rank 1: finished", "holding a shared lock"]
        => |world, wrong| contend(world, 0, |epoch| {
            let epoch = std::mem::ManuallyDrop::new(epoch);
            unless(wrong, || std::mem::ManuallyDrop::into_inner(epoch).end())
        });
    own_part_inside_an_epoch on 1: Deadlock ["which is held by rank 0", "rank 0 waits for itself"]
        => |world, wrong| {
            let window = world.window::<u8>(1)?;
            let _kept = Some(window.lock_shared(Any)?).filter(|_| wrong);
            window.own_part().map(drop)
        };
    fence_skipped on 3: Deadlock ["ranks 0-1: fence, call 1 on window 1 (ranks 0-2), waiting for rank 2"]
        => |world, wrong| {
            let mut window = world.window::<u8>(1)?;
            unless(wrong && world.rank() == 2, || window.fence(|_| Ok(())))
        };
    window_skipped on 3: Deadlock ["making a window, call 1 on world", "rank 2: finished"]
        => |world, wrong| unless(wrong && world.rank() == 2, || world.window::<u8>(1).map(drop));
    start_before_post on 2: Deadlock [
        "cycle: rank 0 -> 1 -> 0", concat!("rank 0: start, waiting for rank 1, at ", file!(), ":"),
    ] => |world, wrong| {
        let (window, other) = (world.window::<u8>(1)?, [next(world)]);
        let access = || window.start(&other)?.end();
        unless(!wrong, access)?;
        window.post(&other, access)
    };
    start_skipped on 2: Deadlock ["rank 0: the end of a post, waiting for rank 1", "rank 1: finished"]
        => |world, wrong| {
            let window = world.window::<u8>(1)?;
            match world.rank() {
                0 => window.post(&[1], || Ok(())),
                _ => unless(wrong, || window.start(&[0])?.end()),
            }
        };
}
