//! Programs that use the library, as real processes under `rmpirun`. `scenes/` holds their ranks.

mod life;
mod resources;
#[path = "../support/mod.rs"]
mod support;

use std::process::Command;

const FABRICS: [&str; 2] = ["--fabrics shm", "--fabrics tcp"];

/// `rmpirun OPTIONS job-scenes ARGS`, both split at spaces.
fn job(options: &str, args: &str) -> Command {
    let mut command = support::rmpirun(options);
    command.arg(support::program("job-scenes")).args(args.split_whitespace());
    command
}

/// The same with no launcher.
fn alone(args: &str) -> Command {
    let mut command = support::command(support::program("job-scenes"));
    command.args(args.split_whitespace());
    command
}
