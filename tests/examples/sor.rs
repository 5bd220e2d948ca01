use std::f64::consts::PI;
use std::fs;
use std::io::Cursor;

use rustix::process::Signal;

use crate::JOBS;
use crate::support::{Outcome, Run, Scratch, program, rmpirun};

fn sor(job: &str, options: &str, directory: &Scratch) -> Outcome {
    let mut launch = rmpirun(job);
    launch.arg(program("sor")).args(options.split_whitespace()).current_dir(&directory.0).run()
}

/// The two files, and the last line without its time.
fn solve(job: &str, options: &str) -> (Vec<u8>, Vec<u8>, String) {
    solve_in(&Scratch::new(), job, options)
}

fn solve_in(directory: &Scratch, job: &str, options: &str) -> (Vec<u8>, Vec<u8>, String) {
    let options = format!("{options} --output grid.npy --plot grid.png");
    let stdout = sor(job, &options, directory).succeeds().stdout;
    let (verdict, _seconds) = stdout.lines().last().unwrap().rsplit_once(',').unwrap();
    let read = |name| fs::read(directory.0.join(name)).unwrap();
    (read("grid.npy"), read("grid.png"), verdict.to_owned())
}

#[test]
fn every_job_gives_the_same_bits() {
    // Sizes that no rank count divides, and with fewer rows and columns than ranks.
    for options in ["--size 37", "--size 23 --iterations 5", "--size 3", "--size 1"] {
        let serial = solve("-n 1", options);
        for job in JOBS[1..].iter().chain(&["-n 7 -npernode 3"]) {
            assert!(solve(job, options) == serial, "{options} differs with {job}");
        }
    }
}

#[test]
fn sor_resilient_gives_them_too_whichever_rank_dies() {
    let (npy, png, verdict) = solve("-n 1", "--size 37");
    // From the first call, through the sweeps and saves, to the writing of the files.
    for (turn, call) in (1..60).step_by(5).chain((60..700).step_by(23)).enumerate() {
        let (directory, job) = (Scratch::new(), ["-n 4", "-n 4 -npernode 2"][turn / 4 % 2]);
        let mut launch = rmpirun(&format!("--survive {job}"));
        launch.arg(program("sor_resilient")).env("RMPI_KILL", format!("{}@{call}", turn % 4));
        launch.args("--size 37 --output grid.npy --plot grid.png".split(' '));
        let outcome = launch.current_dir(&directory.0).run().succeeds();
        assert!(call > 500 || outcome.stderr.contains("SIGKILL"), "{outcome:?}");
        let read = |name| fs::read(directory.0.join(name)).unwrap();
        assert!((read("grid.npy"), read("grid.png")) == (npy.clone(), png.clone()), "{launch:?}");
        assert!(outcome.stdout.contains(&verdict), "{outcome:?}");
        assert_eq!(directory.0.read_dir().unwrap().count(), 2, "a draft is left by {launch:?}");
    }
}

/// The exact solution of the five-point equations, as a sine series. Cells count from 1.
fn series(size: usize, row: usize, column: usize) -> f64 {
    let span = (size + 1) as f64;
    let term = |mode: usize| {
        let angle = mode as f64 * PI / span;
        let decay = (2.0 - angle.cos()).acosh();
        let profile = (decay * (span - row as f64)).sinh() / (decay * span).sinh();
        2.0 / span / (angle / 2.0).tan() * (angle * column as f64).sin() * profile
    };
    (1..=size).step_by(2).map(term).sum()
}

#[test]
fn the_files_hold_the_analytic_solution() {
    const SIZE: usize = 41;
    let (npy, png, verdict) = solve("-n 6 -npernode 2", "--size=41 --tolerance 1e-13");
    assert!(verdict.starts_with("converged after"), "{verdict}");

    let (header, values) = npy.split_at(128);
    let description = b"{'descr': '<f8', 'fortran_order': False, 'shape': (41, 41), }";
    assert_eq!(header.trim_ascii_end(), [&b"\x93NUMPY\x01\x00\x76\x00"[..], description].concat());
    assert_eq!(values.len(), SIZE * SIZE * 8);
    for (at, bytes) in values.as_chunks().0.iter().enumerate() {
        let error = f64::from_le_bytes(*bytes) - series(SIZE, at / SIZE + 1, at % SIZE + 1);
        assert!(error.abs() < 1e-11, "cell {at} is off by {error:e}");
    }

    let mut reader = png::Decoder::new(Cursor::new(png)).read_info().unwrap();
    let mut shades = vec![0; SIZE * SIZE];
    let frame = reader.next_frame(&mut shades).unwrap();
    assert_eq!((frame.width, frame.height), (41, 41));
    let upwards = Vec::from_iter(shades.chunks(SIZE).rev().map(|row| row[SIZE / 2]));
    assert!(upwards.is_sorted() && upwards[0] == 0 && upwards[SIZE - 1] > 20, "{upwards:?}");
}

#[test]
fn it_shows_progress_and_says_when_it_stops_short() {
    let options = "--size 200 --iterations 251 --tolerance 0";
    let stdout = sor("-n 2", options, &Scratch::new()).succeeds().stdout;
    let [opening, progress, verdict] = stdout.lines().collect::<Vec<_>>()[..] else {
        panic!("{stdout}");
    };
    assert_eq!(opening, "solving 200 x 200 cells on 2 x 1 ranks");
    assert!(progress.starts_with("iteration    250: residual "), "{progress}");
    assert!(verdict.starts_with("not converged after 251 iterations: residual "), "{verdict}");
}

/// The first release wrote `state` with `--size 13 --iterations 7`, and from it `after-20.npy`.
/// Neither may ever be written again.
#[test]
fn a_version_1_checkpoint_restarts_to_the_same_bits() {
    for job in JOBS {
        let directory = Scratch::new();
        directory.file("state", include_bytes!("version-1/state"));
        let (npy, ..) = solve_in(&directory, job, "--restart state --iterations 20");
        assert!(npy == include_bytes!("version-1/after-20.npy"), "the grid differs with {job}");
    }
}

#[test]
fn help_is_printed_once() {
    let stdout = sor("-n 4", "--help", &Scratch::new()).succeeds().stdout;
    assert_eq!((stdout.matches("Usage:").count(), stdout.contains("solving")), (1, false));
}

#[test]
fn a_mistake_gets_one_message_before_the_solve_and_harms_no_file() {
    let mistakes = [
        ("--size 0", "--size takes a whole number from 1 to 1000000, not \"0\""),
        ("--size 1e3", "--size takes a whole number"),
        ("--size", "missing argument for option '--size'"),
        ("--tolerance nan", "--tolerance takes a number that is not negative"),
        ("--iterations -1", "--iterations takes a whole number of 1 or more"),
        ("--sise 9", "invalid option '--sise'"),
        ("--output old.npy --plot absent/new.png", "cannot write absent/new.png: No such file"),
        ("--output new.npy --plot .", "cannot write .: Is a directory"),
        ("--output old.npy --plot ./old.npy", "--output and --plot both name"),
        ("--checkpoint absent/state", "cannot write absent/state: No such file"),
        ("--checkpoint old.npy --output old.npy", "--output and --checkpoint both name"),
        ("--restart old.npy --plot old.npy", "--plot and --restart both name"),
        ("--restart absent", "cannot open absent: No such file"),
        ("--restart old.npy --checkpoint old.npy", "from old.npy: it is no checkpoint"),
    ];
    let directory = Scratch::new();
    let old = directory.file("old.npy", "precious");
    for (options, message) in mistakes {
        let outcome = sor("-n 8", options, &directory).fails(1, &[message]);
        assert_eq!((&*outcome.stdout, outcome.stderr.lines().count()), ("", 1), "{outcome:?}");
    }
    assert_eq!(fs::read(old).unwrap(), b"precious");
    assert_eq!(fs::read_dir(&directory.0).unwrap().count(), 1);
}

#[test]
fn a_directory_that_is_not_shared_is_found_out_before_the_solve() {
    let script = r#"mkdir "$$" && cd "$$" && exec "$@""#;
    for option in ["--output", "--checkpoint"] {
        let (directory, mut launch) = (Scratch::new(), rmpirun("-n 2 -npernode 1"));
        launch.args(["sh", "-c", script, "sh"]).arg(program("sor")).args([option, "state"]);
        let outcome = launch.current_dir(&directory.0).run();
        assert_eq!(outcome.fails(1, &["rank 1 cannot open state", "shared directory"]).stdout, "");
    }
}

#[test]
fn a_restart_on_other_ranks_gives_the_bits_of_an_unbroken_run() {
    let (directory, unbroken) = (Scratch::new(), solve("-n 1", "--size 37"));
    let state = directory.0.join("state");
    sor("-n 6 -npernode 4", "--size 37 --iterations 20 --checkpoint state", &directory).succeeds();
    let options = "--restart state --iterations 61 --checkpoint state";
    let stdout = sor("-n 7", options, &directory).succeeds().stdout;
    assert!(stdout.contains("restarting after 20 iterations"), "{stdout}");
    for job in JOBS {
        let again = Scratch::new();
        fs::copy(&state, again.0.join("state")).unwrap();
        assert!(solve_in(&again, job, "--restart state") == unbroken, "{job}");
    }
}

#[test]
fn a_killed_run_leaves_a_checkpoint_to_go_on_from() {
    let (directory, mut launch) = (Scratch::new(), rmpirun("-n 3"));
    let options = "--size 100 --tolerance 0 --checkpoint state".split(' ');
    let mut running = launch.arg(program("sor")).args(options).current_dir(&directory.0).start();
    while !running.line().starts_with("iteration    500") {}
    running.signal(Signal::KILL);
    running.finish();

    let state = fs::read(directory.0.join("state")).unwrap();
    let saved = u64::from_ne_bytes(state[24..32].try_into().unwrap());
    assert!(saved >= 500 && saved % 250 == 0, "{saved}");
    directory.file("copy", state);
    let options = format!("--size 100 --tolerance 0 --iterations {}", saved + 9);
    let restarted = solve_in(&directory, "-n 2", &format!("{options} --restart copy"));
    assert!(restarted == solve("-n 1", &options));
}

/// Users keep checkpoints, so these bytes must stay readable.
#[test]
fn the_checkpoint_has_its_documented_format_and_a_bad_one_is_refused() {
    let directory = Scratch::new();
    sor("-n 4", "--size 1 --iterations 1 --checkpoint state", &directory).succeeds();
    let (good, quarter) = (fs::read(directory.0.join("state")).unwrap(), 0.25_f64.to_bits());
    let checksum = (quarter ^ quarter >> 32).wrapping_mul(9 + 13) + 7;
    let words = [u64::from_ne_bytes(*b"rmpi-sor"), 1, 1, 1, quarter, checksum, quarter];
    assert_eq!(good, words.map(u64::to_ne_bytes).concat());

    let with = |at: usize, byte: u8| [&good[..at], &[byte], &good[at + 1..]].concat();
    let faults = [
        (Vec::new(), "", "it is no checkpoint"),
        (good[..20].to_vec(), "", "it is cut short: 20 bytes"),
        (good[..55].to_vec(), "", "it is cut short: it has 55 bytes, and should have 56"),
        (good.repeat(2), "", "it is too long"),
        (with(8, 2), "", "its format has version 2, but only 1 is known"),
        (with(23, 1), "", "it is damaged: its size is"),
        (with(24, 5), "", "the checksum does not match"),
        (with(48, 1), "", "the checksum does not match"),
        (good.clone(), "--size 9", "it holds 1 x 1 cells, but --size is 9"),
    ];
    for (bytes, options, message) in faults {
        directory.file("bad", bytes);
        let outcome = sor("-n 3", &format!("--restart bad {options}"), &directory);
        let outcome = outcome.fails(1, &["cannot restart from bad: ", message]);
        assert_eq!((&*outcome.stdout, outcome.stderr.lines().count()), ("", 1), "{outcome:?}");
    }
}
