//! A manager starts workers as it needs them, and they compute π. It needs no launcher.
//!
//! `cargo run --release --example spawn`

use std::f64::consts::PI;
use std::process::ExitCode;

use rmpi::op::Sum;
use rmpi::{Comm, Command, Intercomm, Result, Root};

const WORKERS: usize = 4;
const INTERVALS: usize = 1_000_000;

fn main() -> ExitCode {
    rmpi::run(|world| match world.parent() {
        None => manage(&world),
        Some(manager) => work(&world, manager),
    })
}

fn manage(world: &Comm) -> Result<()> {
    let workers = world.spawn(0, &Command::new(std::env::current_exe()?, WORKERS))?;
    let root = if world.rank() == 0 { Root::This } else { Root::Local };
    workers.broadcast(root, &mut [INTERVALS])?;
    if let Some(pi) = workers.reduce(root, 0.0, Sum)? {
        if f64::abs(pi - PI) > 1e-9 {
            return Err(format!("the workers found {pi}, which is not π").into());
        }
        println!("{} workers found {pi:.10}", workers.remote_size());
    }
    workers.disconnect()
}

/// Integrates 4 / (1 + x²) from 0 to 1 by the midpoint rule. The workers have a world of their own.
fn work(world: &Comm, manager: Intercomm) -> Result<()> {
    let mut intervals = [0_usize];
    manager.broadcast(Root::Remote(0), &mut intervals)?;
    let width = 1.0 / intervals[0] as f64;
    let midpoints =
        (world.rank()..intervals[0]).step_by(world.size()).map(|at| (at as f64 + 0.5) * width);
    let share: f64 = midpoints.map(|x| 4.0 * width / (1.0 + x * x)).sum();
    manager.reduce(Root::Remote(0), share, Sum)?;
    manager.disconnect()
}
