//! Jobs that ranks start, under `rmpirun` and with no launcher at all.

use crate::support::{Outcome, Run, Scratch, command, eventually, probe, process_state, rmpirun};

/// Runs the probe's `spawn` both ways.
fn spawning(words: &str) -> [Outcome; 2] {
    // A copy has no rmpirun beside it.
    let scratch = Scratch::new();
    let probe = scratch.program("bin/probe", probe());
    let mut alone = command(&probe);
    alone.env("PATH", "/nonexistent");
    let mut launched = rmpirun("-n 1");
    launched.arg(&probe);
    [launched, alone].map(|mut job| job.arg("spawn").args(words.split(' ')).run())
}

#[test]
fn several_commands_make_one_new_world() {
    for job in spawning("1 - 2 self describe + localhost 1 self describe") {
        let job = job.succeeds();
        assert_eq!(job.column("rank"), "0 1 2");
        assert_eq!(job.column("app"), "0 0 1");
        assert_eq!(job.column("memory"), "0+1+2 0+1+2 0+1+2");
        assert_eq!(job.column("parent"), "port port port");
        assert_eq!(job.column("crowd"), "4 4 4");
    }
}

#[test]
fn a_spawn_that_cannot_work_is_an_error_for_the_caller_alone() {
    for (words, why) in [
        ("1 - 2 no-such-program", "cannot start `no-such-program`"),
        ("1 - 2 self wait + - 1 /nonexistent", "rank 2 of spawned job 1"),
        ("1 - 2 /bin/true", "without joining"),
        ("1 - 2 /bin/false", "exited with code 1"),
        ("1 - 0 self", "at least one rank"),
        ("1 a:b 1 self", "no number of slots"),
    ] {
        for job in spawning(words) {
            let job = job.succeeds();
            assert!(job.stdout.contains(why) && job.stderr.is_empty(), "{words}: {job:?}");
        }
    }
}

#[test]
fn a_failure_in_a_spawned_job_ends_its_parent_too() {
    for job in spawning("1 - 2 self leave 1 4") {
        job.fails(4, &["rank 1 of spawned job 1", "exited with code 4"]);
    }
}

#[test]
fn a_thousand_rounds_leave_no_descriptor_and_no_zombie() {
    for job in spawning("1000 - 1 self") {
        let job = job.succeeds();
        let [first, last] = ["first", "last"].map(|key| job.column(key).parse::<usize>().unwrap());
        // The last child's lifeline is closed just after it is reaped.
        assert!(last <= first + 2, "{}", job.stdout);
    }
}

#[test]
fn exported_variables_reach_spawned_ranks() {
    let mut job = rmpirun("-n 1 -x A=v");
    job.arg(probe())
        .args(["spawn", "1", "-", "1", "sh", "-c", "echo $A; exec \"$0\""])
        .arg(probe());
    assert_eq!(job.run().succeeds().stdout, "v\n");
}

#[test]
fn spawned_ranks_die_with_a_parent_that_has_no_launcher() {
    let script = "sleep 600 & echo $!; wait";
    let mut parent = command(probe()).args(["spawn", "1", "-", "1", "sh", "-c", script]).start();
    let pid = parent.line();
    drop(parent);
    eventually("the grandchild dies", || process_state(&pid).is_none());
}
