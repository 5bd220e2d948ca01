//! The time of a spawn round: start some ranks, allreduce with them, and disconnect.
//!
//! `cargo bench --bench spawn` runs it with no launcher. It runs under `rmpirun` too.

use std::process::ExitCode;
use std::time::Instant;

use rmpi::op::Sum;
use rmpi::{Command, Intercomm, Result};

const ROUNDS: usize = 100;

/// Returns how many ranks the other side has.
fn meet_and_part(other: Intercomm) -> Result<usize> {
    let ranks = other.allreduce(1, Sum)?;
    other.disconnect().map(|()| ranks)
}

fn main() -> ExitCode {
    rmpi::run(|world| {
        if let Some(parent) = world.parent() {
            return meet_and_part(parent).map(drop);
        }
        for children in [1, 2, 4] {
            let command = Command::new(std::env::current_exe()?, children);
            let time_round = |_| {
                let began = Instant::now();
                assert_eq!(meet_and_part(world.spawn(0, &command)?)?, children);
                Ok(began.elapsed())
            };
            let mut times = (0..ROUNDS).map(time_round).collect::<Result<Vec<_>>>()?;
            times.sort();
            if world.rank() == 0 {
                let (median, worst) = (times[ROUNDS / 2], times[ROUNDS - 1]);
                println!(
                    "spawn round of {children}: median {median:.2?}, worst of {ROUNDS} {worst:.2?}"
                );
            }
        }
        Ok(())
    })
}
