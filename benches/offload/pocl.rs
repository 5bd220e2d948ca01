//! Launches, transfers and halos on OpenCL's first device.

use std::ptr::null_mut;

use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_ALL, Device, get_all_devices};
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::program::Program;
use opencl3::types::CL_BLOCKING;
use rmpi::{Comm, Error, Result};
use rmpi_offload::{Api, KernelSource, Target};

use crate::race;

const ADD: &str =
    "__kernel void add(__global double *x, double term) { x[get_global_id(0)] += term; }";

/// Beside the same calls on `opencl3` alone.
pub fn overhead(world: &Comm) -> Result<()> {
    let target = Target::open(world, Api::OpenCl, 0)?;
    // SAFETY: each launch has a thread for each element.
    let add = unsafe { target.compile(&KernelSource::new(ADD)) }?.kernel("add")?;
    let device = Device::new(get_all_devices(CL_DEVICE_TYPE_ALL).map_err(Error::other)?[0]);
    let context = Context::from_device(&device).map_err(Error::other)?;
    #[allow(deprecated, reason = "its successor needs OpenCL 2")]
    let queue = CommandQueue::create_default(&context, 0).map_err(Error::other)?;
    let program = Program::create_and_build_from_source(&context, ADD, "")?;
    let raw_add = Kernel::create(&program, "add").map_err(Error::other)?;

    println!("{target}, in microseconds\ncase                 bytes       rmpi    opencl3  ratio");
    for bytes in [8, 64 << 10, 16 << 20] {
        let count = bytes / 8;
        let (mut ours, mut theirs) = (vec![1.0; count], vec![1.0; count]);
        let mut resident = target.resident(&ours)?;
        // SAFETY: it is given no host memory.
        let mut buffer =
            unsafe { Buffer::<f64>::create(&context, CL_MEM_READ_WRITE, count, null_mut()) }
                .map_err(Error::other)?;
        let say = |name: &str, [ours, theirs]: [f64; 2]| {
            println!("{name:<16}{bytes:>10}{ours:>11.1}{theirs:>11.1}{:>7.2}", ours / theirs)
        };
        say(
            "write",
            race(
                world,
                [
                    &mut |repetitions| (0..repetitions).try_for_each(|_| resident.write(&ours)),
                    &mut |repetitions| {
                        // SAFETY: it blocks, and the lengths are the same.
                        (0..repetitions).try_for_each(|_| unsafe {
                            queue
                                .enqueue_write_buffer(&mut buffer, CL_BLOCKING, 0, &theirs, &[])
                                .map(drop)
                                .map_err(Error::other)
                        })
                    },
                ],
            )?,
        );
        // SAFETY: as for the other kernel.
        let raw_launch = || unsafe {
            let mut launch = ExecuteKernel::new(&raw_add);
            launch
                .set_arg(&buffer)
                .set_arg(&1.0_f64)
                .set_global_work_size(count)
                .enqueue_nd_range(&queue)
                .map_err(Error::other)
        };
        say(
            "launch and wait",
            race(
                world,
                [
                    &mut |repetitions| {
                        (0..repetitions)
                            .try_for_each(|_| target.run(&add, count, (&mut resident, 1.0)))
                    },
                    &mut |repetitions| {
                        (0..repetitions)
                            .try_for_each(|_| raw_launch()?.wait().map_err(Error::other))
                    },
                ],
            )?,
        );
        say(
            "launch in a row",
            race(
                world,
                [
                    &mut |repetitions| {
                        (0..repetitions).try_for_each(|_| {
                            target.launch(&add, count, (&mut resident, 1.0)).map(drop)
                        })?;
                        target.wait()
                    },
                    &mut |repetitions| {
                        (0..repetitions).try_for_each(|_| raw_launch().map(drop))?;
                        queue.finish().map_err(Error::other)
                    },
                ],
            )?,
        );
        say(
            "read",
            race(
                world,
                [
                    &mut |repetitions| (0..repetitions).try_for_each(|_| resident.read(&mut ours)),
                    &mut |repetitions| {
                        // SAFETY: it blocks, and the lengths are the same.
                        (0..repetitions).try_for_each(|_| unsafe {
                            queue
                                .enqueue_read_buffer(&buffer, CL_BLOCKING, 0, &mut theirs, &[])
                                .map(drop)
                                .map_err(Error::other)
                        })
                    },
                ],
            )?,
        );
        assert!([ours, theirs].iter().all(|all| all[0] > 1.0 && all[0] == all[count - 1]));
    }
    Ok(())
}

/// The twin of `halo.c`: the six faces of a cube of `side` cells, on a periodic grid of ranks.
pub fn halo(world: &Comm, side: usize) -> Result<()> {
    let (target, cart) = (Target::open(world, Api::OpenCl, 0)?, world.cart([0; 3], [true; 3])?);
    let mut halo = cart.halo::<f64>([side; 3], 1)?;
    let mut expected =
        Vec::from_iter((0..(side + 2).pow(3)).map(|at| at as f64 + 1e9 * world.rank() as f64));
    let mut grid = target.resident(&expected)?;
    let [time] = race(
        world,
        [&mut |repetitions| {
            (0..repetitions).try_for_each(|_| grid.exchange(&mut halo))?;
            grid.part(..1)?.read(&mut [0.0])
        }],
    )?;
    halo.exchange(&mut expected)?;
    assert!(grid.to_vec()? == expected);
    if world.rank() == 0 {
        println!("{time:.1}");
    }
    Ok(())
}
