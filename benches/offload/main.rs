//! What offload and device buffers cost, beside doing the same by hand. `cuda` and `opencl` run it.
#![allow(unsafe_code)]

mod gpu;
mod pocl;

use std::process::ExitCode;
use std::time::Instant;

use rmpi::op::Max;
use rmpi::{Comm, Result};

const ROUNDS: usize = 9;
const BATCH_SECONDS: f64 = 0.02;

type Step<'a> = &'a mut dyn FnMut(usize) -> Result<()>;

/// The median microseconds of one repetition of each of `steps`, which take turns. A step is told how
/// many repetitions to make, and returns once they are done.
fn race<const N: usize>(world: &Comm, mut steps: [Step<'_>; N]) -> Result<[f64; N]> {
    let time = |step: &mut Step<'_>, count: usize| -> Result<f64> {
        world.barrier()?;
        let began = Instant::now();
        step(count)?;
        world.allreduce(began.elapsed().as_secs_f64() / count as f64, Max)
    };
    let (mut counts, mut times) = ([0; N], [[0.0; ROUNDS]; N]);
    for (step, count) in steps.iter_mut().zip(&mut counts) {
        time(step, 3)?;
        *count = ((BATCH_SECONDS / time(step, 3)?) as usize).max(2);
    }
    for round in 0..ROUNDS {
        for ((step, count), times) in steps.iter_mut().zip(counts).zip(&mut times) {
            times[round] = time(step, count)?;
        }
    }
    Ok(times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2] * 1e6
    }))
}

fn main() -> ExitCode {
    rmpi::run(|world| match std::env::args().nth(1).as_deref() {
        Some("overhead") => pocl::overhead(&world),
        Some("halo") => pocl::halo(&world, std::env::args().nth(2).unwrap_or_default().parse()?),
        Some("cuda") => gpu::all(&world),
        _ => Err("name one of overhead, halo SIDE and cuda".into()),
    })
}
