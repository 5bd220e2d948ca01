//! `sor`, with its grid on a device. Only the halos and the residual move, and the result has the same
//! bits.
//!
//!     cargo run --release -- -n 4 -p rmpi-offload --example sor_offload --device opencl
//!
//! With `--device rank`, each rank gets a spawned helper in place of a device.

#[path = "../../../../examples/sor/checkpoint.rs"]
mod checkpoint;
#[path = "../../../../examples/sor/options.rs"]
mod options;
#[path = "../../../../examples/sor/output.rs"]
mod output;
mod relax;
#[path = "../../../../examples/sor/run.rs"]
mod run;
#[allow(dead_code, reason = "the sweeps on the host are `sor`'s")]
#[path = "../../../../examples/sor/solver.rs"]
mod solver;

use std::process::ExitCode;

use rmpi::op::Max;
use rmpi::{Comm, Command, Result};
use rmpi_offload::{Api, Kernel, Resident, Target};

use crate::options::Options;
use crate::solver::{Block, Solver};

fn main() -> ExitCode {
    rmpi::run(|world| {
        if let Some(solvers) = world.parent() {
            relax::server().serve(&solvers, [world.rank()])?;
            return solvers.disconnect();
        }
        let Some(options) = Options::from_command_line(&world, &["cuda", "opencl", "rank"])? else {
            return Ok(());
        };
        match options.device.as_deref() {
            Some("cuda") => solve(&world, &options, Target::nearest(&world, Api::Cuda)?),
            Some("opencl") => solve(&world, &options, Target::nearest(&world, Api::OpenCl)?),
            Some(_) => {
                let helpers =
                    world.spawn(0, &Command::new(std::env::current_exe()?, world.size()))?;
                solve(&world, &options, Target::rank(&helpers, world.rank())?)?;
                helpers.disconnect()
            }
            None => solve(&world, &options, Target::best_for(&world)?),
        }
    })
}

fn solve(world: &Comm, options: &Options, target: Target) -> Result<()> {
    run::solve(world, options, |solver| {
        let (cells, largest) = (target.resident(&solver.block.cells)?, target.zeroed(2)?);
        Ok(OnTarget { relax: relax::kernel(&target)?, target, cells, largest, slot: 0 })
    })
}

struct OnTarget {
    target: Target,
    relax: Kernel,
    cells: Resident<f64>,
    /// The bits of a sweep's largest change. Sweeps take the two slots in turn, and clear the other.
    largest: Resident<u64>,
    slot: usize,
}

impl run::Sweeps for OnTarget {
    fn sweep(&mut self, solver: &mut Solver) -> Result<f64> {
        let Self { target, relax, cells, largest, slot } = self;
        let Block { height, width, parity, omega, .. } = solver.block;
        for colour in [0, 1] {
            cells.exchange(&mut solver.halo)?;
            let arguments =
                (&mut *cells, &mut *largest, *slot, height, width, parity + colour, omega);
            target.launch(relax, [width.div_ceil(2), height.div_ceil(relax::ROWS)], arguments)?;
        }
        let mut bits = [0];
        largest.part(*slot..=*slot)?.read(&mut bits)?;
        *slot ^= 1;
        solver.cart.allreduce(f64::from_bits(bits[0]), Max)
    }

    fn fetch(&mut self, solver: &mut Solver) -> Result<()> {
        self.cells.read(&mut solver.block.cells)
    }
}
