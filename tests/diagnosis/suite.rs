//! Every wrong program gets its diagnosis and no twin gets any, as threads and as processes, on
//! shared memory, tcp and both.

use std::sync::Mutex;
use std::thread;

use rmpi::{Error, Fabrics, Options};

use crate::network::chosen;
use crate::programs::{self, Diagnosis, Program};
use crate::support::{self, Run, command, rmpirun};

/// Most of a wrong program's time is spent asleep.
const JOBS_AT_ONCE: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Layout {
    Shm,
    Tcp,
    NodesOfTwo,
}

#[derive(Clone, Copy, Debug)]
struct Trial {
    layout: Layout,
    wrong: bool,
    checked: bool,
}

/// Whether the job failed, and what it said. Threads' warnings cannot be read.
type Runner = fn(&'static Program, Trial) -> (bool, Option<String>);

fn as_threads(program: &'static Program, trial: Trial) -> (bool, Option<String>) {
    let options = Options::new().check(trial.checked);
    let options = match trial.layout {
        Layout::Shm => options.fabrics(Fabrics::Shm),
        Layout::Tcp => options.fabrics(chosen(Fabrics::Tcp)),
        Layout::NodesOfTwo => {
            options.fabrics(chosen(Fabrics::ShmTcp)).nodes((0..program.ranks).map(|rank| rank / 2))
        }
    };
    let outcome =
        crate::local(options, program.ranks, move |world| (program.main)(&world, trial.wrong));
    if let Err(error) = &outcome {
        assert_eq!(
            matches!(error, Error::Deadlock(_)),
            error.to_string().starts_with("deadlock"),
            "{}: {error}",
            program.name
        );
    }
    (outcome.is_err(), outcome.err().map(|error| error.to_string()))
}

fn as_processes(program: &'static Program, trial: Trial) -> (bool, Option<String>) {
    let layout = match trial.layout {
        Layout::Shm => "--fabrics shm".into(),
        Layout::Tcp => format!("--fabrics {}", chosen(Fabrics::Tcp)),
        Layout::NodesOfTwo => format!("-npernode 2 --fabrics {}", chosen(Fabrics::ShmTcp)),
    };
    let mut job = rmpirun(&format!("-n {} {layout}", program.ranks));
    job.args(trial.checked.then_some("--check")).arg(support::program("diagnosis-rank"));
    let outcome = job.args([program.name, if trial.wrong { "wrong" } else { "twin" }]).run();
    let lines = outcome.stderr.lines().filter(|line| !line.contains("virtual node"));
    (outcome.code != 0, Some(lines.collect::<Vec<_>>().join("\n")))
}

fn without_a_launcher(program: &'static Program, trial: Trial) -> (bool, Option<String>) {
    let mut job = command(support::program("diagnosis-rank"));
    job.env("RMPI_CHECK", u8::from(trial.checked).to_string());
    let outcome = job.args([program.name, if trial.wrong { "wrong" } else { "twin" }]).run();
    (outcome.code != 0, Some(outcome.stderr))
}

fn is_right(program: &Program, trial: Trial, (failed, said): &(bool, Option<String>)) -> bool {
    let says = |phrase: &str| said.as_ref().is_none_or(|said| said.contains(phrase));
    let says_all = program.phrases.iter().all(|phrase| says(phrase));
    match (trial.wrong, program.diagnosis, trial.checked) {
        (false, ..)
        | (_, Diagnosis::DeadlockWhenChecked | Diagnosis::WarningWhenChecked, false) => {
            !failed && said.as_ref().is_none_or(String::is_empty)
        }
        (_, Diagnosis::Deadlock | Diagnosis::DeadlockWhenChecked, _) => {
            *failed && says("deadlock: ") && says_all && !says("probable")
        }
        (_, Diagnosis::Failure, _) => *failed && says_all,
        (_, Diagnosis::Warning | Diagnosis::WarningWhenChecked, _) => {
            !failed && says("warning") && says_all
        }
    }
}

fn try_all(run: Runner, layouts: &[Layout], chosen: fn(&Program) -> bool) {
    let mut trials = Vec::new();
    for program in programs::all().filter(|program| chosen(program)) {
        let differs = |&&layout: &&Layout| layout != Layout::NodesOfTwo || program.ranks > 2;
        for &layout in layouts.iter().filter(differs) {
            let trial = |wrong, checked| (program, Trial { layout, wrong, checked });
            trials.extend([trial(false, false), trial(false, true), trial(true, false)]);
            let needs_check = [Diagnosis::DeadlockWhenChecked, Diagnosis::WarningWhenChecked];
            trials.extend(needs_check.contains(&program.diagnosis).then(|| trial(true, true)));
        }
    }
    assert!(!trials.is_empty());
    let (trials, complaints) = (Mutex::new(trials), Mutex::new(Vec::new()));
    let next = || trials.lock().unwrap().pop();
    thread::scope(|scope| {
        for _ in 0..JOBS_AT_ONCE {
            scope.spawn(|| {
                while let Some((program, trial)) = next() {
                    let outcome = run(program, trial);
                    if !is_right(program, trial, &outcome) {
                        let (failed, said) = (outcome.0, outcome.1.unwrap_or_default());
                        let complaint =
                            format!("{} {trial:?}, failed: {failed}\n{said}", program.name);
                        complaints.lock().unwrap().push(complaint);
                    }
                }
            });
        }
    });
    let complaints = complaints.into_inner().unwrap();
    assert!(complaints.is_empty(), "{}", complaints.join("\n\n"));
}

const LAYOUTS: [Layout; 3] = [Layout::Shm, Layout::Tcp, Layout::NodesOfTwo];

#[test]
fn under_local() {
    try_all(as_threads, &LAYOUTS, |_| true);
}

#[test]
fn under_rmpirun() {
    try_all(as_processes, &LAYOUTS, |_| true);
}

#[test]
fn in_a_world_of_one() {
    try_all(without_a_launcher, &[Layout::Shm], |program| program.ranks == 1);
}

#[test]
fn check_finds_two_roots_in_the_call_itself() {
    let outcome = crate::local(Options::new().check(true), 2, |world| {
        let error = world.broadcast(world.rank(), &mut [0.0]).expect_err("it must not run");
        Err(error)
    });
    let message = outcome.unwrap_err().to_string();
    assert!(["failed", "root 0", "root 1"].iter().all(|part| message.contains(part)), "{message}");
}
