//! `sor`, in a job that outlives its ranks: whichever dies, the result has the same bits.
//!
//!     RMPI_KILL=0@2000 cargo run --release -- -n 4 --survive --example sor_resilient

#[path = "sor/checkpoint.rs"]
mod checkpoint;
#[path = "sor/options.rs"]
mod options;
#[path = "sor/output.rs"]
mod output;
#[path = "sor/run.rs"]
mod run;
#[path = "sor/solver.rs"]
mod solver;

use std::process::ExitCode;

use rmpi::{Checkpoint, Comm, Result};

use crate::checkpoint::Progress;
use crate::options::Options;
use crate::solver::Solver;

const SWEEPS_PER_SAVE: usize = 50;

fn main() -> ExitCode {
    rmpi::run(|world| {
        // This is where a replacement joins the survivors.
        let (mut comm, mut saved) = (world.repair()?.comm, Checkpoint::new());
        loop {
            let outcome = Options::from_command_line(&comm, &[]).and_then(|options| {
                let sweeps = Resilient(&comm, &mut saved);
                options.map_or(Ok(()), |options| run::solve(&comm, &options, |_| Ok(sweeps)))
            });
            if outcome.as_ref().is_err_and(|error| !error.is_failure()) {
                return outcome;
            }
            // Also after a success, since another rank may have failed.
            let repaired = comm.repair()?;
            if repaired.replaced.is_empty() {
                return outcome;
            }
            comm = repaired.comm;
        }
    })
}

struct Resilient<'a>(&'a Comm, &'a mut Checkpoint);

impl run::Sweeps for Resilient<'_> {
    fn sweep(&mut self, solver: &mut Solver) -> Result<f64> {
        solver.sweep()
    }

    fn resume(&mut self, solver: &mut Solver, fresh: Progress) -> Result<Progress> {
        let Some((iterations, residual, cells)) = self.1.restore(self.0)? else { return Ok(fresh) };
        solver.block.cells = cells;
        Ok(Progress { iterations, residual })
    }

    fn note(&mut self, solver: &Solver, Progress { iterations, residual }: Progress) -> Result<()> {
        if iterations % SWEEPS_PER_SAVE > 0 {
            return Ok(());
        }
        self.1.save(self.0, &(iterations, residual, &solver.block.cells))
    }
}
