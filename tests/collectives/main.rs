//! The collective methods of `Comm`, as a program uses them. The library's own tests force each
//! algorithm.

mod allocation;
#[path = "../support/deadline.rs"]
mod deadline;
mod forms;
mod long;
mod mistakes;
mod reductions;
mod scopes;
mod values;

use std::sync::mpsc;
use std::time::Duration;

use rmpi::{Comm, Options, Result};

/// Each rank's node: one rank, one node, a node each, and uneven nodes with and without
/// consecutive ranks.
const LAYOUTS: [&[usize]; 7] = [
    &[0],
    &[0, 0],
    &[0; 5],
    &[0, 1, 2],
    &[0, 1, 2, 3],
    &[0, 0, 1, 2, 2, 2],
    &[0, 1, 0, 2, 1, 0, 0],
];

/// Runs a job on threads, and panics if it hangs.
fn try_job_within<T: Send + 'static>(
    deadline: Duration,
    nodes: &[usize],
    main: impl Fn(Comm) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    let (done, outcome) = mpsc::channel();
    let (ranks, options) = (nodes.len(), Options::new().nodes(nodes.to_vec()));
    std::thread::spawn(move || done.send(options.local(ranks, main)).is_ok());
    outcome
        .recv_timeout(deadline::stretched(deadline))
        .unwrap_or_else(|_| panic!("the job on nodes {nodes:?} hung"))
}

fn try_job<T: Send + 'static>(
    nodes: &[usize],
    main: impl Fn(Comm) -> Result<T> + Send + Sync + 'static,
) -> Result<Vec<T>> {
    try_job_within(Duration::from_secs(60), nodes, main)
}

fn job<T: Send + 'static>(
    nodes: &[usize],
    main: impl Fn(Comm) -> Result<T> + Send + Sync + 'static,
) -> Vec<T> {
    try_job(nodes, main).unwrap_or_else(|error| panic!("{error}\non nodes {nodes:?}"))
}

fn on_every_layout(main: fn(Comm) -> Result<()>) {
    for nodes in LAYOUTS {
        job(nodes, main);
    }
}

/// What `from` has for `to`.
fn block(from: usize, to: usize, count: usize) -> Vec<u32> {
    (0..count).map(|at| (at * 10_000 + from * 100 + to) as u32).collect()
}

/// Each rank's `part`, end to end.
fn joined(world: &Comm, part: impl Fn(usize) -> Vec<u32>) -> Vec<u32> {
    (0..world.size()).flat_map(part).collect()
}
