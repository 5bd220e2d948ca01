//! Two ranks' CUDA buffers in messages, beside staging them by hand through pinned memory.

use cudarc::driver::sys::{self, CUresult};
use rmpi::op::Sum;
use rmpi::{Comm, Layout, Result};
use rmpi_offload::{Api, Target};

use crate::race;

const BYTES_MAX: usize = 64 << 20;

fn check(result: CUresult) -> Result<()> {
    if result == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(format!("{result:?}").into()) }
}

/// What a program without device buffers keeps. It lives until the process ends.
struct ByHand {
    device: [u64; 2],
    pinned: &'static mut [f32],
}

impl ByHand {
    /// A target must have started the driver.
    fn new() -> Result<Self> {
        let (mut context, mut device, mut pinned) =
            (std::ptr::null_mut(), [0; 2], std::ptr::null_mut());
        // SAFETY: each call gets room for its answer, and the pinned memory is filled before it is read.
        unsafe {
            check(sys::cuDevicePrimaryCtxRetain(&mut context, 0))?;
            check(sys::cuCtxSetCurrent(context))?;
            for memory in &mut device {
                check(sys::cuMemAlloc_v2(memory, BYTES_MAX))?;
            }
            check(sys::cuMemHostAlloc(&mut pinned, BYTES_MAX, 0))?;
            pinned.write_bytes(0, BYTES_MAX);
            Ok(Self {
                device,
                pinned: std::slice::from_raw_parts_mut(pinned.cast(), BYTES_MAX / 4),
            })
        }
    }

    fn download(&mut self, count: usize) -> Result<&mut [f32]> {
        let values = &mut self.pinned[..count];
        // SAFETY: the device's buffer is as long as the pinned one.
        check(unsafe {
            sys::cuMemcpyDtoH_v2(values.as_mut_ptr().cast(), self.device[0], 4 * count)
        })?;
        Ok(values)
    }

    fn upload(&self, count: usize) -> Result<()> {
        // SAFETY: as above.
        check(unsafe {
            sys::cuMemcpyHtoD_v2(self.device[0], self.pinned[..count].as_ptr().cast(), 4 * count)
        })
    }

    fn copy_within(&self, count: usize) -> Result<()> {
        let ([from, to], stream) = (self.device, std::ptr::null_mut());
        // SAFETY: as above.
        unsafe {
            check(sys::cuMemcpyDtoDAsync_v2(to, from, size_of_val(&self.pinned[..count]), stream))?;
            check(sys::cuStreamSynchronize(stream))
        }
    }
}

/// So many one-way trips, of which rank 0 sends the first.
fn trips(world: &Comm, count: usize, mut trip: impl FnMut(bool) -> Result<()>) -> Result<()> {
    (0..count).try_for_each(|number| trip(number % 2 == world.rank()))
}

pub fn all(world: &Comm) -> Result<()> {
    if world.size() != 2 {
        return Err("it needs two ranks".into());
    }
    let (target, other) = (Target::open(world, Api::Cuda, 0)?, 1 - world.rank());
    let hand = std::cell::RefCell::new(ByHand::new()?);
    let say = |line: String| _ = (world.rank() == 0).then(|| println!("{line}"));
    let sizes = [8, 1 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 16 << 20, BYTES_MAX];
    let pattern = |count: usize| Vec::from_iter((0..count).map(|at| (at % 1000 + 1) as f32));
    let row = |name: &str, bytes: usize, ours: f64, theirs: f64| {
        format!("{name:<10}{bytes:>10}{ours:>11.1}{theirs:>11.1}{:>7.2}", ours / theirs)
    };
    say(format!("{target}, in microseconds"));
    say("case           bytes       rmpi    by hand  ratio  copy on it  copy to host".into());

    for bytes in sizes {
        let count = bytes / 4;
        let mut values = if world.rank() == 0 {
            target.resident(&pattern(count))
        } else {
            target.zeroed(count)
        }?;
        let alone = |repetitions: usize| 0..repetitions * other;
        let [ours, theirs, within, out] = race(
            world,
            [
                &mut |repetitions| {
                    trips(world, repetitions, |sends| match sends {
                        true => world.send(other, 0, &values),
                        false => world.recv_into(other, 0, &mut values).map(drop),
                    })?;
                    values.part(..1)?.read(&mut [0.0])
                },
                &mut |repetitions| {
                    let hand = &mut *hand.borrow_mut();
                    trips(world, repetitions, |sends| match sends {
                        true => world.send(other, 0, hand.download(count)?),
                        false => world
                            .recv_into(other, 0, &mut hand.pinned[..count])
                            .and_then(|_| hand.upload(count)),
                    })
                },
                &mut |repetitions| {
                    alone(repetitions).try_for_each(|_| hand.borrow().copy_within(count))
                },
                &mut |repetitions| {
                    alone(repetitions).try_for_each(|_| hand.borrow_mut().download(count).map(drop))
                },
            ],
        )?;
        assert!(values.to_vec()? == pattern(count));
        say(format!("{}{within:>12.1}{out:>14.1}", row("pingpong", bytes, ours, theirs)));
    }

    // Every fourth element. By hand, all that lies between them crosses the bus too.
    for bytes in [1 << 10, 64 << 10, 4 << 20] {
        let (column, count) = (Layout::strided(0..1, bytes / 4, 4)?, bytes);
        let mut values = target.resident(&pattern(count))?;
        let [ours, theirs] = race(
            world,
            [
                &mut |repetitions| {
                    trips(world, repetitions, |sends| match sends {
                        true => world.send(other, 0, &values.view(&column)?),
                        false => {
                            world.recv_into(other, 0, &mut values.view_mut(&column)?).map(drop)
                        }
                    })?;
                    values.part(..1)?.read(&mut [0.0])
                },
                &mut |repetitions| {
                    let hand = &mut *hand.borrow_mut();
                    trips(world, repetitions, |sends| match sends {
                        true => world.send(other, 0, &column.view(hand.download(count)?)?),
                        false => world
                            .recv_into(other, 0, &mut column.view_mut(hand.pinned)?)
                            .and_then(|_| hand.upload(count)),
                    })
                },
            ],
        )?;
        assert!(values.to_vec()? == pattern(count));
        say(row("strided", bytes, ours, theirs));
    }

    for bytes in sizes {
        let count = bytes / 4;
        let mut values = target.resident(&pattern(count))?;
        values.allreduce_in_place(world, Sum)?;
        assert!(values.to_vec()?.iter().zip(pattern(count)).all(|(sum, term)| *sum == 2.0 * term));
        let [ours, theirs] = race(
            world,
            [
                &mut |repetitions| {
                    (0..repetitions).try_for_each(|_| values.allreduce_in_place(world, Sum))?;
                    values.part(..1)?.read(&mut [0.0])
                },
                &mut |repetitions| {
                    let hand = &mut *hand.borrow_mut();
                    (0..repetitions).try_for_each(|_| {
                        world
                            .allreduce_in_place(hand.download(count)?, Sum)
                            .and_then(|()| hand.upload(count))
                    })
                },
            ],
        )?;
        say(row("allreduce", bytes, ours, theirs));
    }
    Ok(())
}
