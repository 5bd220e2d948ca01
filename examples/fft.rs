//! A three-dimensional FFT on slabs. The transpose in its middle is one alltoall between array views.
//!
//!     rmpirun -n 8 --example fft --features ndarray,num-complex

use std::f64::consts::TAU;
use std::process::ExitCode;

use ndarray::{Array3, Axis, s};
use rmpi::call::{Allreduce, Alltoall, Blocks};
use rmpi::op::{Max, Sum};
use rmpi::{Comm, Partition, Result};
use rustfft::FftPlanner;
use rustfft::num_complex::Complex64;

const N: usize = 50;
/// The wave numbers of the input, along x, y and z.
const WAVE: [usize; 3] = [3, 41, 7];

/// Transforms along the last axis.
fn transform_rows(array: &mut Array3<Complex64>) {
    if !array.is_empty() {
        FftPlanner::new()
            .plan_fft_forward(N)
            .process(array.as_slice_mut().expect("it is row-major"));
    }
}

/// From this rank's planes of `[x, y, z]` to its planes of `[y, z, x]`.
fn fft(world: &Comm, planes: &Partition, mut xyz: Array3<Complex64>) -> Result<Array3<Complex64>> {
    transform_rows(&mut xyz);
    let mut xzy = xyz.permuted_axes([0, 2, 1]).as_standard_layout().into_owned();
    transform_rows(&mut xzy);

    // Both sides name a block in the order x, z, y, however it lies in memory.
    let mut yzx = Array3::zeros((planes.range(world.rank()).len(), N, N));
    let out = planes.ranges().iter().map(|ys| xzy.slice(s![.., .., ys.clone()]));
    let mut rest = Some(yzx.view_mut().reversed_axes());
    let into = planes.ranges().iter().filter_map(|xs| {
        let (block, others) = rest.take()?.split_at(Axis(0), xs.len());
        rest = Some(others);
        Some(block)
    });
    world.call(Alltoall::new(Blocks::new(out), Blocks::new(into)))?;
    transform_rows(&mut yzx);
    Ok(yzx)
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        let planes = Partition::even(0..N, world.size())?;
        let own = planes.range(world.rank());
        let wave = Array3::from_shape_fn((own.len(), N, N), |(x, y, z)| {
            let turns = WAVE[0] * (own.start + x) + WAVE[1] * y + WAVE[2] * z;
            Complex64::cis(TAU * (turns % N) as f64 / N as f64) / (N * N * N) as f64
        });
        let spectrum = fft(&world, &planes, wave)?;

        let mut total = spectrum.sum();
        world.call(Allreduce::in_place(&mut total, Sum))?;
        let errors = spectrum
            .indexed_iter()
            .map(|((y, z, x), value)| (value - f64::from([x, own.start + y, z] == WAVE)).norm());
        let error = world.allreduce(errors.fold(0.0, f64::max), Max)?;
        assert!(
            error < 1e-12 && (total - 1.0).norm() < 1e-9,
            "off by {error}, with a sum of {total}"
        );
        if world.rank() == 0 {
            println!("the spectrum of {N}^3 points has one peak, at {WAVE:?}");
        }
        Ok(())
    })
}
