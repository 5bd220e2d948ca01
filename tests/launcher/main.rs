//! `rmpirun` on one machine, with real processes.

mod command_line;
mod ending;
mod link;
mod other_launchers;
mod other_mpi;
mod output;
mod placement;
mod spawn;
#[path = "../support/mod.rs"]
mod support;
mod tree;
