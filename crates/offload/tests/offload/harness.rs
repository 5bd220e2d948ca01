//! Jobs in which every rank has a target.

use std::cell::Cell;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};

use rmpi::{Comm, Options, Result};
use rmpi_offload::{Api, Target};
use rmpi_testkit::{DEADLINE, Run, command};

use crate::kernels;

/// If it is set, ranks are processes.
const PROCESSES: &str = "OFFLOAD_TEST_PROCESSES";
/// In such a process: which of its test's jobs it is a rank of.
pub const JOB: &str = "OFFLOAD_TEST_JOB";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Rank,
    OpenCl,
    Cuda,
}

/// A program that `tests/run` has gathered.
pub fn program(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("RMPI_BINARIES").expect("tests/run sets RMPI_BINARIES"))
        .join(name)
}

/// A launcher whose ranks run this test, but only its job with this `number`.
pub fn this_test_again(ranks: usize, per_node: usize, number: &str) -> Command {
    let mut job = command(program("rmpirun"));
    job.args(format!("-n {ranks} -npernode {per_node} --bind-to none").split(' '));
    job.arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    job.args(["--exact", "--include-ignored", "--nocapture"]).env(JOB, number);
    job
}

/// Runs `main` on so many ranks, `per_node` to a node.
pub fn ranks(
    ranks: usize,
    per_node: usize,
    main: impl Fn(Comm) -> Result<()> + Send + Sync + 'static,
) {
    thread_local!(static JOBS: Cell<usize> = const { Cell::new(0) });
    let number = JOBS.replace(JOBS.get() + 1).to_string();
    if let Ok(wanted) = std::env::var(JOB) {
        if wanted == number {
            std::process::exit((rmpi::run(main) != std::process::ExitCode::SUCCESS).into());
        }
    } else if std::env::var_os(PROCESSES).is_some() {
        let output = this_test_again(ranks, per_node, &number).run().succeeds();
        assert_eq!(output.stdout.matches("running 1 test").count(), ranks);
    } else {
        let (options, (done, outcome)) =
            (Options::new().nodes((0..ranks).map(|rank| rank / per_node)), mpsc::channel());
        std::thread::spawn(move || done.send(options.local(ranks, main)));
        match outcome.recv_timeout(DEADLINE) {
            Ok(outcome) => _ = outcome.unwrap_or_else(|error| panic!("{error}")),
            Err(RecvTimeoutError::Timeout) => panic!("the job hangs"),
            Err(RecvTimeoutError::Disconnected) => panic!("the job's thread has died"),
        }
    }
}

/// Runs `body` on `size` ranks, `per_node` to a node, each with a target of its own.
pub fn job_on_nodes(
    kind: Kind,
    size: usize,
    per_node: usize,
    body: impl Fn(&Comm, &Target) -> Result<()> + Send + Sync + 'static,
) {
    let api = match kind {
        Kind::OpenCl => Api::OpenCl,
        Kind::Cuda => Api::Cuda,
        Kind::Rank => {
            return ranks(2 * size, per_node, move |world| {
                let (rank, offloading) = (world.rank(), world.dup()?);
                let comm = world.split(rank / size, 0)?;
                match rank < size {
                    true => body(&comm, &Target::rank(&offloading, rank + size)?),
                    false => kernels::server().serve(&offloading, [rank - size]),
                }
            });
        }
    };
    ranks(size, per_node, move |world| body(&world, &Target::nearest(&world, api)?));
}

pub fn job(
    kind: Kind,
    size: usize,
    body: impl Fn(&Comm, &Target) -> Result<()> + Send + Sync + 'static,
) {
    job_on_nodes(kind, size, size, body);
}

/// Two ranks on one node, and then on two.
pub fn pair(kind: Kind, body: fn(&Comm, &Target) -> Result<()>) {
    job_on_nodes(kind, 2, 2, body);
    job_on_nodes(kind, 2, 1, body);
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, phrases: &[&str]) {
    let Err(error) = outcome else { panic!("it should have failed with {phrases:?}") };
    let text = error.to_string();
    assert!(
        phrases.iter().all(|phrase| text.contains(phrase)),
        "{text:?} lacks one of {phrases:?}"
    );
}

/// So many numbers that differ with `seed` and with their place.
pub fn numbers(count: usize, seed: usize) -> Vec<f64> {
    (0..count).map(|at| (seed * 10_000_000 + at) as f64).collect()
}
