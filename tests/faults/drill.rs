//! Jobs of random shape and traffic, harmed at a random moment. `tests/faults/drill` runs 1,000.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::Signal;

use crate::job::{Job, launcher, signal};
use crate::random::Random;

/// Runs one job, and returns its fault and how long the job outlived that.
fn drill(seed: u64) -> (&'static str, Duration) {
    let mut random = Random(seed);
    let (size, layout) = (2 + random.below(5), random.below(4));
    let on_first_host = size.div_ceil(2);
    let options = match layout {
        0 => format!("-n {size}"),
        1 => format!("-n {size} --fabrics tcp"),
        2 => format!("-n {size} -npernode 2"),
        _ => format!("-H n0:{on_first_host},n1:{}", size - on_first_host),
    };
    println!("seed {seed}: {options}");
    let mut job = Job::traffic(launcher(&options), size, seed);
    if random.below(3) > 0 {
        job = job.under_way();
    }
    sleep(Duration::from_micros(random.scaled(15) as u64));

    let (victim, began, mut took) = (random.below(size), Instant::now(), Duration::ZERO);
    let note_the_end = || took = began.elapsed();
    let fault = match random.below(8) {
        0 | 1 => {
            signal(&job.ranks[victim], Signal::STOP);
            sleep(Duration::from_micros(random.scaled(15) as u64));
            signal(&job.ranks[victim], Signal::CONT);
            job.finishes_unharmed();
            "rank paused"
        }
        2 => {
            job.running.signal(Signal::KILL);
            job.ends(note_the_end).fails(-9, &[]);
            "launcher killed"
        }
        3..6 if layout == 3 => {
            signal(&job.daemons[victim], Signal::KILL);
            let culprit = format!("lost the daemon on n{}", victim / on_first_host);
            job.ends(note_the_end).fails(1, &[&culprit]);
            "daemon killed"
        }
        _ => {
            signal(&job.ranks[victim], Signal::KILL);
            let stderr = job.ends(note_the_end).fails(137, &["SIGKILL"]).stderr;
            let blamed = (0..size).filter(|rank| stderr.contains(&format!("rank {rank} (")));
            assert!(blamed.eq([victim]), "rank {victim} was killed: {stderr}");
            "rank killed"
        }
    };
    (fault, took)
}

#[test]
fn every_fault_ends_the_job_by_name_and_leaves_nothing() {
    let mut times = BTreeMap::<_, Vec<_>>::new();
    for (fault, took) in crate::seeds(40).map(drill) {
        times.entry(fault).or_default().push(took);
    }
    for (fault, mut times) in times {
        times.sort_unstable();
        let (jobs, median, worst) = (times.len(), times[times.len() / 2], times[times.len() - 1]);
        println!(
            "{fault}: {jobs} jobs; from a kill to the exit: median {median:?}, worst {worst:?}"
        );
    }
}
