//! Structs, numbers, objects, layouts, arrays, partitions and ghosts, as a program uses them.

mod allocations;
#[cfg(feature = "ndarray")]
mod arrays;
#[cfg(feature = "derive")]
mod derived;
mod ghosts;
mod halos;
mod layouts;
#[cfg(all(feature = "half", feature = "num-complex"))]
mod numbers;
mod object_collectives;
mod objects;
mod partitions;
mod views;

use std::fmt::Debug;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use rmpi::{Comm, Fabrics, Options, Result};

/// Runs a job on shared memory, then on tcp, and panics if it fails or hangs.
fn on_each_fabric(ranks: usize, main: impl Fn(Comm) -> Result<()> + Clone + Send + Sync + 'static) {
    for fabrics in [Fabrics::Shm, Fabrics::Tcp] {
        on(Options::new().fabrics(fabrics), ranks, main.clone());
    }
}

fn on(options: Options, ranks: usize, main: impl Fn(Comm) -> Result<()> + Send + Sync + 'static) {
    let (job, (done, outcome)) = (format!("{ranks} ranks with {options:?}"), mpsc::channel());
    std::thread::spawn(move || done.send(options.local(ranks, main)).is_ok());
    match outcome.recv_timeout(Duration::from_secs(90)) {
        Ok(Ok(_)) => {}
        Ok(Err(error)) => panic!("{job}: {error}"),
        Err(RecvTimeoutError::Timeout) => panic!("{job} hung"),
        Err(error) => panic!("{job}: {error}"),
    }
}

fn alone(main: fn(Comm) -> Result<()>) {
    on(Options::new(), 1, main);
}

#[track_caller]
fn assert_fails<T: Debug>(outcome: Result<T>, phrase: &str) {
    let message = outcome.expect_err(phrase).to_string();
    assert!(message.contains(phrase), "no `{phrase}` in: {message}");
}
