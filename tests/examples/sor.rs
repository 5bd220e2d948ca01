use std::f64::consts::PI;
use std::fs;
use std::io::Cursor;

use crate::JOBS;
use crate::support::{Outcome, Run, Scratch, example, rmpirun};

fn sor(job: &str, options: &str, directory: &Scratch) -> Outcome {
    let mut launch = rmpirun(job);
    launch.arg(example("sor")).args(options.split_whitespace()).current_dir(&directory.0).run()
}

/// The two files, and the last line without its time.
fn solve(job: &str, options: &str) -> (Vec<u8>, Vec<u8>, String) {
    let directory = Scratch::new();
    let options = format!("{options} --output grid.npy --plot grid.png");
    let stdout = sor(job, &options, &directory).succeeds().stdout;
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
