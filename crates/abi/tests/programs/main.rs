//! C programs, built with `rmpicc` and run under `rmpirun`.

mod diagnoses;
mod host;
mod liberties;
mod process;
mod support;
mod wrapper;

use std::path::{Path, PathBuf};
use std::process::Command;

use self::support::{PLACEMENTS, scratch, source, succeed, timed};

const RMPICC: &str = env!("CARGO_BIN_EXE_rmpicc");

fn launcher() -> Command {
    let rmpirun = Path::new(RMPICC).with_file_name("rmpirun");
    assert!(rmpirun.exists(), "these tests need the launcher: run them with --workspace");
    timed(rmpirun)
}

fn build(name: &str, test: &str, flags: &[&str]) -> PathBuf {
    let program = scratch(test).join(name);
    let strict = ["-std=c11", "-Wall", "-Wextra", "-Werror"];
    succeed(timed(RMPICC).args(strict).args(flags).arg(source(name)).arg("-o").arg(&program));
    program
}

fn passes_everywhere(name: &str) {
    let program = build(name, name, &[]);
    assert_eq!(succeed(&mut timed(&program)), "ok\n");
    for placement in &PLACEMENTS[1..] {
        assert_eq!(succeed(launcher().args(*placement).arg(&program)), "ok\n");
    }
}

fn outcome_of(mistake: &str) -> (Option<i32>, String) {
    outcome(&[], &build("mistakes", mistake, &[]), &[mistake])
}

/// The exit code of a job of two ranks, and all that was printed.
fn outcome(flags: &[&str], program: &Path, arguments: &[&str]) -> (Option<i32>, String) {
    let output =
        launcher().args(["-n", "2"]).args(flags).arg(program).args(arguments).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into())
}

#[test]
fn warm_collectives_allocate_nothing() {
    passes_everywhere("steady_collectives");
}

#[test]
fn point_to_point() {
    passes_everywhere("point_to_point");
}

#[test]
fn datatypes() {
    passes_everywhere("datatypes");
}

#[test]
fn collectives() {
    passes_everywhere("collectives");
}

#[test]
fn objects() {
    passes_everywhere("objects");
}

#[test]
fn windows() {
    passes_everywhere("windows");
}

#[test]
fn files() {
    passes_everywhere("files");
}

#[test]
fn a_job_outlives_a_rank() {
    let program = build("failures", "failures", &[]);
    for options in ["--fabrics shm", "--fabrics tcp", "-npernode 2"] {
        let mut job = launcher();
        job.args(["--survive", "-n", "4"]).args(options.split(' ')).arg(&program);
        assert_eq!(succeed(&mut job), "ok\n");
    }
}

#[test]
fn sessions() {
    passes_everywhere("sessions");
}

#[test]
fn the_tool_interface() {
    passes_everywhere("tool");
    let program = build("tool", "tool_late", &[]);
    assert_eq!(outcome(&[], &program, &["late"]), (Some(0), "ok\n".into()));
    let (code, text) = outcome(&["--report"], &program, &["late"]);
    assert!(code == Some(0) && text.contains("ok\n") && text.contains("sent by shm"), "{text}");
}

#[test]
fn mistakes_return_their_classes() {
    passes_everywhere("mistakes");
}

#[test]
fn spawn_ports_and_names() {
    let program = build("dynamic", "dynamic", &[]);
    let names = program.with_file_name("names");
    for placement in &PLACEMENTS[..2] {
        let mut launcher = launcher();
        launcher.env("RMPI_NAMES", &names).args(["-x", "RMPI_NAMES"]).args(*placement);
        assert_eq!(succeed(launcher.arg(&program)), "ok\n");
    }
}

#[test]
fn every_finished_line_outlives_a_crash() {
    let output = launcher().args(["-n", "3"]).arg(build("crash", "crash", &[])).output().unwrap();
    let mut lines = Vec::from_iter(str::from_utf8(&output.stdout).unwrap().lines());
    lines.sort_unstable();
    assert_eq!(
        (output.status.code(), &lines[..]),
        (Some(137), &["reached 0", "reached 1", "reached 2"][..])
    );
}

#[test]
fn a_spawn_takes_a_hostfile_and_variables_and_knows_the_universe() {
    let program = build("spawn_keys", "spawn_keys", &[]);
    let hostfile = program.with_file_name("hosts");
    std::fs::write(&hostfile, "localhost slots=3\r\n").unwrap();
    let mut job = launcher();
    assert_eq!(succeed(job.args(["-n", "1", "-usize", "3"]).arg(&program).arg(hostfile)), "ok\n");
}

#[test]
fn a_fatal_error_names_rank_function_and_cause() {
    let (code, text) = outcome_of("rank");
    assert_eq!(code, Some(6), "{text}");
    for words in ["rank 1", "MPI_Send: rank 5 is out of range", "MPI_ERR_RANK"] {
        assert!(text.contains(words), "{text}");
    }
    let (code, text) = outcome_of("early");
    assert!(
        code != Some(0) && text.contains("MPI_Barrier: MPI_Init has not been called"),
        "{text}"
    );
}

#[test]
fn a_deadlock_report_names_a_locks_holder() {
    let (code, text) = outcome_of("lock");
    assert_ne!(code, Some(0), "{text}");
    for words in ["part of window 1 (ranks 0-1), which is held by rank", "at MPI_Win_lock"] {
        assert!(text.contains(words), "{text}");
    }
}

#[test]
fn abort_gives_its_code_and_loses_no_output() {
    let (code, text) = outcome_of("abort");
    assert!(code == Some(42) && text.contains("last words"), "{code:?}: {text}");
}

#[test]
fn nonblocking_collectives_that_disagree_fail_the_job() {
    let program = build("mistakes", "disagree", &[]);
    for (how, flags, words) in [
        ("operator", &[][..], ["MPI_ERR_NOT_SAME", "Max"]),
        ("form", &[], ["MPI_Allreduce", "MPI_Iallreduce"]),
        ("order", &["--check"], ["MPI_ERR_NOT_SAME", "barrier"]),
    ] {
        let mut launcher = launcher();
        launcher.args(["-n", "2"]).args(flags).arg(&program).args(["disagree", how]);
        let output = launcher.output().unwrap();
        let text = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && words.iter().all(|word| text.contains(word)), "{text}");
    }
}

#[test]
fn a_deadlock_report_names_the_functions() {
    let (code, text) = outcome_of("deadlock");
    assert_ne!(code, Some(0), "{text}");
    for words in ["deadlock", "MPI_Recv", "MPI_Barrier"] {
        assert!(text.contains(words), "{text}");
    }
}
