//! Jobs of processes that outlive their ranks and hosts. `tests/faults/drill` runs 1,000 of the first test.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::job::{Job, launcher, signal};
use crate::random::Random;
use crate::silence::TIMEOUT;
use crate::support::{Run, Scratch, eventually, process_state, program};

/// The ranks that a daemon has started so far, and not yet buried.
fn children_of(daemon: &str) -> Vec<String> {
    let threads = std::fs::read_dir(format!("/proc/{daemon}/task")).into_iter().flatten().flatten();
    let lists = threads.filter_map(|it| std::fs::read_to_string(it.path().join("children")).ok());
    lists.flat_map(|list| Vec::from_iter(list.split_whitespace().map(String::from))).collect()
}

/// Runs one job, and returns its faults.
fn drill(seed: u64) -> Vec<&'static str> {
    let mut random = Random(seed);
    let (size, layout, directory) = (3 + random.below(4), random.below(4), Scratch::new());
    let on_first_host = size.div_ceil(2);
    let options = match layout {
        0 => format!("-n {size}"),
        1 => format!("-n {size} --fabrics tcp"),
        2 => format!("-n {size} -npernode 2"),
        _ => format!("-H n0:{on_first_host},n1:{}", size - on_first_host),
    };
    println!("seed {seed}: {options}");
    let mut launcher = launcher(&format!("--survive {options}"));
    if std::env::var_os("RMPI_TEST_OFI").is_some() {
        launcher.args(["--fabrics", if layout < 2 { "ofi" } else { "shm:ofi" }]);
    }
    let mut job = Job::survivors(launcher, size, seed, &directory);
    let (mut faults, mut dead) = (Vec::new(), Vec::new());
    for _ in 0..=random.below(3) {
        sleep(Duration::from_micros(random.scaled(17) as u64));
        let (victim, before) = (random.below(size), dead.len());
        dead.push(job.ranks[victim].clone());
        faults.push(match random.below(5) {
            0 if layout == 3 && job.daemons[0] != job.daemons[victim] && faults.is_empty() => {
                signal(&job.daemons[victim], Signal::KILL);
                dead = job.ranks[on_first_host..].to_vec();
                job.replaces(&dead);
                faults.push("a host");
                continue;
            }
            0 | 1 => "one rank",
            2 => {
                dead.push(job.ranks[(victim + 1 + random.below(size - 1)) % size].clone());
                "two at once"
            }
            _ => "another during the repair",
        });
        dead[before..].iter().for_each(|pid| signal(pid, Signal::KILL));
        if faults.last() == Some(&"another during the repair") {
            sleep(Duration::from_micros(random.scaled(13) as u64));
            // The youngest is the replacement, if that has been started.
            let mut others = children_of(&job.daemons[victim]);
            others.retain(|pid| !dead.contains(pid));
            others.truncate(others.len() - random.below(2).min(others.len()));
            others.pop().into_iter().for_each(|pid| {
                signal(&pid, Signal::KILL);
                dead.push(pid);
            });
        }
        job.replaces(&dead);
    }
    job.call_last_orders();
    let certain = dead.len();
    if random.below(3) == 0 {
        sleep(Duration::from_micros(random.scaled(12) as u64));
        let pid = Pid::from_raw(job.ranks[random.below(size)].parse().unwrap()).unwrap();
        let _ = kill_process(pid, Signal::KILL);
        faults.push("one at the end");
    }
    let stderr = job.ends(|| {}).succeeds().stderr;
    let named =
        stderr.lines().filter(|line| line.starts_with("rmpirun: ") && line.contains("rank "));
    assert!((certain..=certain + 1).contains(&named.count()), "{certain} died: {stderr}");
    eventually("the dead are gone", || dead.iter().all(|pid| process_state(pid).is_none()));
    faults
}

#[test]
fn a_job_survives_every_kill_with_no_wrong_byte_and_leaves_nothing() {
    let mut counts = BTreeMap::<_, usize>::new();
    crate::seeds(40).flat_map(drill).for_each(|fault| *counts.entry(fault).or_default() += 1);
    println!("{counts:?}");
}

#[test]
fn a_frozen_host_is_survived_and_its_ranks_go_elsewhere() {
    let (directory, options) = (Scratch::new(), format!("--survive -H n0:2,n1:2,n2:2 {TIMEOUT}"));
    let mut job = Job::survivors(launcher(&options), 6, 1, &directory);
    let frozen = [&job.ranks[2..4], &job.daemons[2..3]].concat();
    frozen.iter().for_each(|pid| signal(pid, Signal::STOP));
    job.replaces(&frozen);
    job.call_last_orders();
    job.ends(|| {})
        .fails(0, &["rank 2 (n1): lost the daemon on n1", "rank 3 (n1): lost the daemon"]);
    eventually("the host's ranks end", || frozen.iter().all(|pid| process_state(pid).is_none()));
}

#[test]
fn a_job_whose_ranks_all_die_fails() {
    let mut job = launcher("--survive -n 2");
    job.arg(program("hello")).env("RMPI_KILL", "0@1, 1@1");
    job.run().fails(137, &["rank 0 (", "rank 1 (", "no rank has survived"]);
    job.env("RMPI_KILL", "0").run().fails(1, &["RMPI_KILL is \"0\", but must list RANK@CALL"]);
}

#[test]
fn a_survivor_that_gives_up_ends_the_job() {
    let mut job = launcher("--survive -n 3");
    job.arg(program("sor")).env("RMPI_KILL", "1@50");
    job.run().fails(1, &["rank 1 (", "SIGKILL", "lost contact with rank 1"]);
}

#[test]
fn one_spawn_can_be_survived_in_a_job_that_is_not() {
    let outcome = launcher("-n 1").arg(program("fault-ranks")).arg("spawn-mortal").run();
    let outcome = outcome.fails(0, &["rank 1 of spawned job 1", "exited with code 3"]);
    let has = |text| outcome.stdout.contains(text);
    assert!(has("got [7]") && has("lost contact with rank 1"), "{outcome:?}");
}
