//! Data-parallel training of a linear model. Each bucket of the gradient is summed over the ranks, in
//! bf16, while the next is computed.
//!
//!     rmpirun -n 8 --example train --features half

use std::process::ExitCode;

use half::bf16;
use rmpi::Partition;
use rmpi::call::{Allreduce, Broadcast};
use rmpi::op::{Sum, SumInF32};

const SAMPLES: usize = 2048;
const WEIGHTS: usize = 256;
const BUCKET: usize = 64;
const STEPS: usize = 60;
const RATE: f32 = 0.8 / SAMPLES as f32;

/// +1 or -1, at random.
fn feature(sample: usize, weight: usize) -> f32 {
    let mixed = ((sample * WEIGHTS + weight) as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    [1.0, -1.0][((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 63) as usize]
}

fn predict(weights: &[f32], sample: usize) -> f32 {
    weights.iter().enumerate().map(|(at, weight)| weight * feature(sample, at)).sum()
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        let samples = Partition::even(0..SAMPLES, world.size())?.range(world.rank());
        let truth = Vec::from_iter((0..WEIGHTS).map(|at| (at as f32).sin()));
        let (mut weights, mut gradient) = (vec![0.0; WEIGHTS], vec![bf16::ZERO; WEIGHTS]);
        let mut losses = Vec::new();
        for _ in 0..STEPS {
            let error = |sample| predict(&weights, sample) - predict(&truth, sample);
            let errors = Vec::from_iter(samples.clone().map(error));
            let mut loss: f32 = errors.iter().map(|error| error * error / SAMPLES as f32).sum();
            world.scope(|scope| {
                scope.start(Allreduce::in_place(&mut loss, Sum))?;
                for (index, bucket) in gradient.chunks_mut(BUCKET).enumerate() {
                    for (at, slope) in (index * BUCKET..).zip(&mut *bucket) {
                        let terms =
                            samples.clone().zip(&errors).map(|(it, error)| error * feature(it, at));
                        *slope = bf16::from_f32(terms.sum());
                    }
                    scope.start(Allreduce::in_place(bucket, SumInF32))?;
                }
                Ok(())
            })?;
            weights
                .iter_mut()
                .zip(&gradient)
                .for_each(|(weight, slope)| *weight -= RATE * slope.to_f32());
            losses.push(loss);
        }

        let first = world.call(Broadcast::new(0, weights.clone()))?.output;
        assert!(weights == first, "the ranks' models have drifted apart");
        assert!(weights.iter().zip(&truth).all(|(found, weight)| (found - weight).abs() < 1e-3));
        if world.rank() == 0 {
            println!(
                "the loss fell from {:.0} to {:.4}, and all ranks have one model",
                losses[0],
                losses[STEPS - 1]
            );
        }
        Ok(())
    })
}
