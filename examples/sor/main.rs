//! Solves Laplace's equation on a square by red-black successive over-relaxation.
//!
//!     cargo run --release -- -n 8 -npernode 2 --example sor --plot heat.png
//!
//! `solver.rs` is the part to read. The result has the same bits on any number of ranks.

mod checkpoint;
mod options;
mod output;
mod run;
mod solver;

use std::process::ExitCode;

use rmpi::Result;

use crate::options::Options;
use crate::solver::Solver;

fn main() -> ExitCode {
    rmpi::run(|world| match Options::from_command_line(&world, &[])? {
        Some(options) => run::solve(&world, &options, |_| Ok(OnHost)),
        None => Ok(()),
    })
}

struct OnHost;

impl run::Sweeps for OnHost {
    fn sweep(&mut self, solver: &mut Solver) -> Result<f64> {
        solver.sweep()
    }
}
