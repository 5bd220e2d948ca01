//! Solves Poisson's equation on a square by conjugate gradients, in strips of rows.
//!
//!     cargo run --release -- -n 8 --example conjugate_gradient
//!
//! Every step depends on dot products, whose rounding would differ with the number of ranks. With
//! `exact_sum` it does not: the output is the same, bit for bit, on any number.

use std::process::ExitCode;

use rmpi::op::{BitwiseXor, Max};
use rmpi::{Cart, Halo, Partition, Result};

const SIZE: usize = 100;
/// A row, with a zero on each side.
const STRIDE: usize = SIZE + 2;
/// By how much the residual's norm must fall.
const TOLERANCE: f64 = 1e-12;

/// The five-point Laplacian. A vector is this rank's rows, between two rows of ghosts.
struct Matrix {
    cart: Cart<2>,
    halo: Halo<f64>,
}

impl Matrix {
    fn times(&mut self, vector: &mut [f64], product: &mut [f64]) -> Result<()> {
        self.halo.exchange(vector)?;
        for at in own_cells(vector) {
            let around =
                vector[at - STRIDE] + vector[at + STRIDE] + vector[at - 1] + vector[at + 1];
            product[at] = 4.0 * vector[at] - around;
        }
        Ok(())
    }

    fn dot(&self, left: &[f64], right: &[f64]) -> Result<f64> {
        self.cart.exact_sum(own_cells(left).map(|at| left[at] * right[at]))
    }
}

fn own_cells(vector: &[f64]) -> impl Iterator<Item = usize> + use<> {
    (1..vector.len() / STRIDE - 1).flat_map(|row| row * STRIDE + 1..=row * STRIDE + SIZE)
}

/// Returns the solution and the number of iterations.
fn solve(matrix: &mut Matrix, right_side: Vec<f64>) -> Result<(Vec<f64>, usize)> {
    let (mut solution, mut image) = (vec![0.0; right_side.len()], vec![0.0; right_side.len()]);
    let (mut direction, mut residual) = (right_side.clone(), right_side);
    let mut square = matrix.dot(&residual, &residual)?;
    let goal = square * TOLERANCE * TOLERANCE;
    for iteration in 1..=SIZE * SIZE {
        matrix.times(&mut direction, &mut image)?;
        let step = square / matrix.dot(&direction, &image)?;
        for at in own_cells(&solution) {
            solution[at] += step * direction[at];
            residual[at] -= step * image[at];
        }
        let previous = std::mem::replace(&mut square, matrix.dot(&residual, &residual)?);
        if square <= goal {
            return Ok((solution, iteration));
        }
        for at in own_cells(&solution) {
            direction[at] = residual[at] + square / previous * direction[at];
        }
    }
    Err("conjugate gradients did not converge".into())
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        let cart = world.cart([0, 1], [false, false])?;
        let rows = Partition::even(0..SIZE, cart.size())?.range(cart.rank());
        let halo = cart.halo([rows.len(), SIZE], 1)?;
        let mut matrix = Matrix { cart, halo };

        // Choose the answer, and work out the right side that has it.
        let mut answer = vec![0.0; (rows.len() + 2) * STRIDE];
        for (index, at) in (rows.start * SIZE..).zip(own_cells(&answer)) {
            answer[at] = (index * index % 101) as f64 / 101.0;
        }
        let mut right_side = vec![0.0; answer.len()];
        matrix.times(&mut answer, &mut right_side)?;

        let (solution, iterations) = solve(&mut matrix, right_side)?;

        let errors = own_cells(&answer).map(|at| (solution[at] - answer[at]).abs());
        let error = world.allreduce(errors.fold(0.0, f64::max), Max)?;
        assert!(error < 1e-8, "the solution is off by {error:e}");
        let bits = own_cells(&answer).fold(0, |bits, at| bits ^ solution[at].to_bits());
        if let Some(bits) = world.reduce(0, bits, BitwiseXor)? {
            println!(
                "converged after {iterations} iterations: error {error:e}, checksum {bits:016x}"
            );
        }
        Ok(())
    })
}
