//! Two models in one job, each with its own ranks: an ocean and the air above it trade heat until
//! they have one temperature.
//!
//! ```text
//! cargo build --release --example coupled
//! cargo run --release -- -n 6 target/release/examples/coupled : -n 4 target/release/examples/coupled
//! ```

use std::process::ExitCode;

use rmpi::Partition;
use rmpi::op::{Max, Sum};

const CELLS: usize = 240;
const STEPS: usize = 100;
/// The heat that crosses the surface in a step, for each degree of difference.
const CONDUCTANCE: f64 = 0.2;
/// Of the ocean and of the air.
const HEAT_CAPACITY: [f64; 2] = [4.0, 1.0];

fn initial_temperature(model: usize, cell: usize) -> f64 {
    [10.0 + cell as f64 / 24.0, 30.0 - cell as f64 / 12.0][model]
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        if world.allreduce(world.app(), Max)? != 1 {
            return Err("start this as two programs: rmpirun -n 6 coupled : -n 4 coupled".into());
        }
        let (me, other) = (world.app(), 1 - world.app());
        let model = world.split(me, 0)?;
        // The ocean's ranks come first in the world.
        let surface = model.intercomm(0, &world, if me == 0 { model.size() } else { 0 }, 0)?;

        // The models divide the same cells differently, so each rank faces a few of the other's.
        let cells = Partition::even(0..CELLS, model.size())?.range(model.rank());
        let theirs = Partition::even(0..CELLS, surface.remote_size())?;
        let local = |cell: usize| cell.clamp(cells.start, cells.end) - cells.start;
        let facing = |rank| local(theirs.range(rank).start)..local(theirs.range(rank).end);

        let mut temperatures: Vec<f64> =
            cells.clone().map(|cell| initial_temperature(me, cell)).collect();
        for _ in 0..STEPS {
            let across = surface
                .alltoallv((0..surface.remote_size()).map(|rank| &temperatures[facing(rank)]))?;
            for (here, there) in temperatures.iter_mut().zip(across.values()) {
                *here += CONDUCTANCE * (there - *here) / HEAT_CAPACITY[me];
            }
        }

        // No heat is lost, so each cell ends at the weighted mean of the two that it began with.
        let heat = |model, cell| HEAT_CAPACITY[model] * initial_temperature(model, cell);
        let settled =
            |cell| (heat(me, cell) + heat(other, cell)) / HEAT_CAPACITY.iter().sum::<f64>();
        let errors = cells.zip(&temperatures).map(|(cell, found)| (found - settled(cell)).abs());
        let error = world.allreduce(errors.sum::<f64>(), Sum)?;
        if error > 1e-6 {
            return Err(format!("the temperatures are {error:e} degrees off in all").into());
        }
        if world.rank() == 0 {
            let (ocean, air) = (surface.size(), surface.remote_size());
            println!(
                "ocean ({ocean} ranks) and air ({air} ranks) agree to {error:.1e} degrees after {STEPS} steps"
            );
        }
        Ok(())
    })
}
