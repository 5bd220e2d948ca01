//! A whole run: from a fresh grid or a checkpoint, through the sweeps, to the checked result.

use std::time::Instant;

use rmpi::{Comm, Result};

use crate::checkpoint::{self, Progress};
use crate::options::{Options, SIZE_DEFAULT};
use crate::output;
use crate::solver::Solver;

const SWEEPS_PER_REPORT: usize = 250;

/// Where the sweeps are made.
pub trait Sweeps {
    /// As [`Solver::sweep`].
    fn sweep(&mut self, solver: &mut Solver) -> Result<f64>;

    /// Brings the solver's cells up to date, if the sweeps work on a copy.
    fn fetch(&mut self, _: &mut Solver) -> Result<()> {
        Ok(())
    }

    /// May put the solver ahead before the first sweep, and says how far it then is.
    fn resume(&mut self, _: &mut Solver, progress: Progress) -> Result<Progress> {
        Ok(progress)
    }

    /// Follows every sweep.
    fn note(&mut self, _: &Solver, _: Progress) -> Result<()> {
        Ok(())
    }
}

/// Every rank calls it. `begin` is given the grid as it is before the first sweep.
pub fn solve<S: Sweeps>(
    world: &Comm,
    options: &Options,
    begin: impl FnOnce(&Solver) -> Result<S>,
) -> Result<()> {
    let say = |line: String| {
        if world.rank() == 0 {
            println!("{line}");
        }
    };
    for path in [&options.output, &options.checkpoint].into_iter().flatten() {
        output::rehearse_replacing(world, path.as_ref())?;
    }
    let (mut solver, mut progress) = match &options.restart {
        Some(path) => checkpoint::load(world, path.as_ref(), options.size)?,
        None => (Solver::new(world, options.size.unwrap_or(SIZE_DEFAULT))?, Progress::NONE),
    };
    let (size, [down, across]) = (solver.size, solver.cart.dims());
    say(format!("solving {size} x {size} cells on {down} x {across} ranks"));
    if options.restart.is_some() {
        say(format!("restarting after {} iterations", progress.iterations));
    }
    let save = |solver: &Solver, progress| match &options.checkpoint {
        Some(path) => checkpoint::save(solver, progress, path.as_ref()),
        None => Ok(()),
    };

    let mut sweeps = begin(&solver)?;
    progress = sweeps.resume(&mut solver, progress)?;
    let began = Instant::now();
    let goes_on =
        |now: Progress| now.residual > options.tolerance && now.iterations < options.iterations;
    while goes_on(progress) {
        let (iterations, residual) = (progress.iterations + 1, sweeps.sweep(&mut solver)?);
        progress = Progress { iterations, residual };
        sweeps.note(&solver, progress)?;
        if iterations % SWEEPS_PER_REPORT == 0 {
            if goes_on(progress) && options.checkpoint.is_some() {
                sweeps.fetch(&mut solver)?;
                save(&solver, progress)?;
            }
            say(format!("iteration {iterations:>6}: residual {residual:.3e}"));
        }
    }
    let Progress { iterations, residual } = progress;
    let seconds = began.elapsed().as_secs_f64();

    sweeps.fetch(&mut solver)?;
    check(&solver, size, residual)?;
    save(&solver, progress)?;
    output::write(&solver, options)?;
    let verdict = if residual <= options.tolerance { "converged" } else { "not converged" };
    say(format!(
        "{verdict} after {iterations} iterations: residual {residual:.3e}, {seconds:.3} s"
    ));
    Ok(())
}

/// The solution and its three rotations add up to 1 everywhere, so its mean is 1/4. By the maximum
/// principle, no cell is further from the solution than (size + 1)² times the last update.
fn check(solver: &Solver, size: usize, residual: f64) -> Result<()> {
    let mean = solver.cart.exact_sum(solver.own_rows().flatten())? / (size * size) as f64;
    let allowed = ((size + 1) as f64).powi(2) * (residual + f64::EPSILON);
    if (mean - 0.25).abs() <= allowed {
        return Ok(());
    }
    Err(format!("the grid's mean is {mean}, but must be within {allowed:e} of 0.25").into())
}
