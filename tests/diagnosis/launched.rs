//! What takes real processes: pictures, signals, and ranks that are slow or stopped.

use std::io::Write;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Run, Running, command, eventually, process_state, program, rmpirun};

/// Several times what a deadlock takes to be found.
pub const LONG_ENOUGH: Duration = Duration::from_millis(1500);

fn start(options: &str, scene: &str) -> Running {
    rmpirun(options).arg(program("diagnosis-rank")).arg(scene).stdin(Stdio::piped()).start()
}

fn cue(job: &mut Running) {
    job.child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
}

/// A job of the scene `busy` whose ranks all wait, and rank 1's process.
fn start_busy(options: &str) -> (Running, Pid) {
    let mut job = start(options, "busy");
    let pid = Pid::from_raw(job.line().parse().unwrap()).unwrap();
    sleep(LONG_ENOUGH);
    (job, pid)
}

fn stop(pid: Pid) {
    kill_process(pid, Signal::STOP).unwrap();
    eventually("it stops", || process_state(&pid.as_raw_pid().to_string()) == Some('T'));
}

const BUSY: [&str; 3] = [
    "rank 0: running outside rmpi, with unfinished irecv from rank 1, tag 4, on world, at crates/testkit/",
    "rank 1: recv from rank 0, tag 0, on world, at crates/testkit/",
    "ranks 2-3: barrier, call 2 on world",
];

#[test]
fn sigusr1_pictures_a_job_that_then_goes_on() {
    let (mut job, _) = start_busy("-n 4");
    job.signal(Signal::USR1);
    sleep(LONG_ENOUGH);
    cue(&mut job);
    let outcome = job.finish().fails(0, &BUSY);
    assert!(!outcome.stderr.contains("deadlock") && !outcome.stderr.contains("cycle"));
}

#[test]
fn a_timeout_pictures_the_job() {
    start("-n 4 -npernode 2 --timeout 4", "busy")
        .finish()
        .fails(124, &BUSY)
        .fails(124, &["timed out after 4 s"]);
}

#[test]
fn a_stopped_rank_is_no_deadlock_and_shows_in_a_picture() {
    for fabrics in ["shm", "tcp"] {
        let (mut job, rank_1) = start_busy(&format!("-n 3 --fabrics {fabrics}"));
        stop(rank_1);
        // All three are now in a wait, and the stopped one has said so earlier.
        cue(&mut job);
        job.signal(Signal::USR1);
        sleep(2 * LONG_ENOUGH);
        kill_process(rank_1, Signal::CONT).unwrap();
        let outcome = job.finish().fails(0, &["rank 1: no answer"]);
        assert!(!outcome.stderr.contains("deadlock"));
    }
}

#[test]
fn other_threads_make_it_probable_once_and_the_job_goes_on() {
    let mut job = start("-n 2", "helped");
    sleep(Duration::from_secs(15));
    cue(&mut job);
    let outcome = job
        .finish()
        .fails(0, &["other threads of rank 0", "cycle: rank 0 -> 1 -> 0", "1 thread outside"]);
    assert_eq!(outcome.stderr.matches("probable deadlock").count(), 1);
}

#[test]
fn waiting_for_a_finished_rank_ends_the_job_whatever_else_runs() {
    for fabrics in ["shm", "tcp"] {
        let phrases = ["deadlock: rank 1 can never proceed", "rank 0: finished", "rank 2: running"];
        start(&format!("-n 3 --fabrics {fabrics}"), "forsaken").finish().fails(1, &phrases);
    }
}

#[test]
fn a_bad_setting_is_named() {
    let mut job = command(program("diagnosis-rank"));
    job.env("RMPI_CHECK", "perhaps")
        .arg("busy")
        .run()
        .fails(1, &["RMPI_CHECK", "perhaps", "0 or 1"]);
}

#[test]
fn the_example_deadlocks_and_each_cure_works() {
    let run = |options: &str, arguments: &[&str]| {
        rmpirun(options).arg(program("deadlock")).args(arguments).run()
    };
    let report = ["deadlock", "cycle: rank 0 -> 1 -> 0", "/examples/deadlock.rs:", "sendrecv"];
    run("-n 2", &[]).fails(1, &report);
    run("-n 2", &["none", "10"]).succeeds();
    run("-n 2 --check", &["none", "10"]).fails(1, &report);
    run("-n 2", &["prayer"]).fails(1, &["usage"]);
    for cure in ["order", "sendrecv", "bsend", "isend"] {
        let outcome = run("-n 3 --check", &[cure, "10"]).succeeds();
        assert_eq!(outcome.lines()[0], "rank 0 received 10 values, whose sum is 20");
        assert_eq!(run("-n 2", &[cure]).succeeds().stderr, "");
    }
}
