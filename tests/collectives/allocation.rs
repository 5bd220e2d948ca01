//! What small messages and collectives ask of the allocator once they are warm.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use rmpi::op::Sum;
use rmpi::{Comm, Result};

use crate::on_every_layout;

thread_local! {
    static REQUESTED_BYTES: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every request goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        REQUESTED_BYTES.set(REQUESTED_BYTES.get() + layout.size());
        // SAFETY: the caller keeps `alloc`'s contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The least that any of several turns asks for: the engine's pools grow whenever a peer gets
/// further ahead than before.
fn requested_bytes(turns: usize, mut turn: impl FnMut() -> Result<()>) -> Result<usize> {
    (0..turns).try_fold(usize::MAX, |least, _| {
        let before = REQUESTED_BYTES.get();
        turn()?;
        Ok(least.min(REQUESTED_BYTES.get() - before))
    })
}

fn small_calls(world: &Comm, input: &[u64], output: &mut [u64]) -> Result<()> {
    let root = world.size() - 1;
    world.barrier()?;
    world.broadcast(root, output)?;
    world.allreduce(1.0, Sum)?;
    world.allreduce_into(input, output, Sum)?;
    world.reduce_into(root, input, output, Sum)?;
    world.reduce_scatter_into(input, &mut output[..1], Sum)?;
    world.exscan(1, Sum)?;
    world.exact_sum([0.1, 0.2])?;
    world.gather_into(root, &input[..1], output)?;
    world.scatter_into(root, input, &mut output[..1])?;
    world.allgather_into(&input[..1], output)?;
    world.alltoall_into(input, output)?;
    world.alltoall_in_place(output)
}

#[test]
fn small_blocking_calls_allocate_nothing() {
    on_every_layout(|world| {
        let (input, mut output) = (vec![1; world.size()], vec![0; world.size()]);
        assert_eq!(requested_bytes(50, || small_calls(&world, &input, &mut output))?, 0);
        Ok(())
    });
}

#[test]
fn small_v_collectives_allocate_nothing() {
    on_every_layout(|world| {
        let (input, mut output) = (vec![1_u64; world.size()], vec![0; world.size()]);
        let places = Vec::from_iter((0..world.size()).map(|rank| rank..rank + 1));
        let turn = || {
            world.allgatherv_into(&input[..1], &mut output, &places)?;
            world.alltoallv_into(&input, &places, &mut output, &places)
        };
        assert_eq!(requested_bytes(50, turn)?, 0);
        Ok(())
    });
}

#[test]
fn small_nonblocking_calls_allocate_nothing() {
    on_every_layout(|world| {
        let mut values = vec![0_u64; 4];
        let turn = || {
            world.ibarrier()?.wait()?;
            let total = world.iallreduce(std::mem::take(&mut values), Sum)?.wait()?;
            values = world.iscan(world.ibroadcast(0, total)?.wait()?, Sum)?.wait()?;
            Ok(())
        };
        assert_eq!(requested_bytes(50, turn)?, 0);
        Ok(())
    });
}

#[test]
fn a_long_reduction_needs_no_temporary_of_its_length() {
    on_every_layout(|world| {
        let mut values = vec![1_u8; 24 << 20];
        let first_call = requested_bytes(1, || world.allreduce_in_place(&mut values, Sum))?;
        assert!(first_call < values.len() / 2, "{first_call} bytes");
        assert!(values.iter().all(|&sum| usize::from(sum) == world.size()));
        Ok(())
    });
}

#[test]
fn small_sends_and_receives_allocate_nothing() {
    on_every_layout(|world| {
        let (rank, size) = (world.rank(), world.size());
        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        let (out, mut into) = ([rank; 100], [0_usize; 100]);
        let mut owned = Some((vec![rank; 4], vec![0_usize; 4]));
        let turn = || {
            for count in [1, 100] {
                world.send(next, 0, &out[..count])?;
                world.recv_into(previous, 0, &mut into)?;
                world.sendrecv(next, 1, &out[..count], previous, 1, &mut into)?;
                world.scope(|scope| {
                    scope.irecv(previous, 2, &mut into)?;
                    scope.isend(next, 2, &out[..count]).map(drop)
                })?;
            }
            let (out, into) = owned.take().unwrap();
            let (receive, send) = (world.irecv(previous, 3, into)?, world.isend(next, 3, out)?);
            owned = Some((send.wait()?, receive.wait()?.0));
            Ok(())
        };
        assert_eq!(requested_bytes(50, turn)?, 0);
        Ok(())
    });
}

#[test]
fn values_allocate_nothing_in_any_form() {
    use rmpi::call::*;
    use rmpi::{View, ViewMut};

    use crate::values::FORMS;

    on_every_layout(|world| {
        let (size, ring) = (world.size(), world.cart([0], [true])?);
        let (input, mut output) = (vec![1_u64; 12 * size.max(2)], vec![0; 12 * size.max(2)]);
        let ranges = Vec::from_iter((0..size).rev().map(|rank| 4 * rank..4 * rank + 4));
        // So many blocks of two rows of two.
        let out = |blocks: usize| View::strided(&input, 0, [blocks, 2, 2], [12, 5, 2]);
        for form in FORMS {
            let turn = || {
                macro_rules! into {
                    ($blocks:expr) => {
                        ViewMut::strided(&mut output, 0, [$blocks, 2, 2], [12, 1, 3])?
                    };
                }
                form.make(&world, Barrier::new())?;
                form.make(&world, Allreduce::new(out(size)?, into!(size), Sum))?;
                form.make(&world, Scan::in_place(into!(1), Sum))?;
                form.make(&world, ReduceScatter::in_place(into!(size), Sum))?;
                form.make(&world, Broadcast::new(0, into!(size)))?;
                form.make(&world, Gather::new(0, out(1)?, Ranges(into!(size), &ranges)))?;
                form.make(&world, Scatter::new(0, out(size)?, into!(1)))?;
                form.make(&world, Allgather::new(out(1)?, Ranges(into!(size), &ranges)))?;
                form.make(&ring, NeighborAlltoall::new(out(2)?, into!(2)))?;
                let blocks = Blocks::new(output.chunks_mut(12).take(size).map(|it| &mut it[..4]));
                form.make(&world, Alltoall::new(Ranges(out(size)?, &ranges), blocks))
            };
            assert_eq!(requested_bytes(50, turn)?, 0, "{form:?}");
        }
        Ok(())
    });
}

#[test]
fn the_stages_of_a_long_array_are_reused() {
    crate::job(&[0, 0], |world| {
        let mut values = vec![1_u64; 6 << 20];
        let turn = || {
            let every_other = rmpi::ViewMut::strided(&mut values, 0, [3 << 20], [2])?;
            world.call(rmpi::call::Allreduce::in_place(every_other, Sum)).map(drop)
        };
        assert_eq!(requested_bytes(8, turn)?, 0);
        Ok(())
    });
}
