//! Processes that are alive and say nothing.

use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::job::{Job, launcher, signal};
use crate::support::{Run, eventually, process_state};

/// Long enough for a healthy daemon to get a turn on a loaded machine.
pub const TIMEOUT: &str = "--silence-timeout 4";
pub const BEYOND_THE_TIMEOUT: Duration = Duration::from_secs(7);

fn three_hosts_in_a_chain() -> Job {
    Job::traffic(launcher(&format!("-H n0,n1,n2 --ssh-fanout 1 {TIMEOUT}")), 3, 1).under_way()
}

#[test]
fn a_frozen_host_is_named_at_any_depth() {
    for host in [0, 2] {
        let job = three_hosts_in_a_chain();
        signal(&job.daemons[host], Signal::STOP);
        signal(&job.ranks[host], Signal::STOP);
        job.ends(|| {})
            .fails(1, &[&format!("lost the daemon on n{host}: no sign of life for 4 s")]);
    }
}

#[test]
fn a_suspended_job_goes_on() {
    let job = three_hosts_in_a_chain();
    job.running.signal(Signal::TSTP);
    sleep(BEYOND_THE_TIMEOUT);
    job.running.signal(Signal::CONT);
    job.finishes_unharmed();
}

#[test]
fn hosts_that_no_longer_hear_the_launcher_end_their_ranks() {
    let job = Job::start(launcher(&format!("-H n0,n1 {TIMEOUT}")), 2, &["receive"]).under_way();
    job.running.signal(Signal::STOP);
    eventually("the ranks end", || job.ranks.iter().all(|pid| process_state(pid).is_none()));
    job.running.signal(Signal::CONT);
    job.ends(|| {}).fails(1, &["lost the daemon on n"]);
}

#[test]
fn a_timeout_that_makes_no_sense_is_refused() {
    let by_flag = launcher("--silence-timeout 0 true").run();
    let by_variable = launcher("true").env("RMPI_SILENCE_TIMEOUT", "soon").run();
    for outcome in [by_flag, by_variable] {
        assert!(
            outcome.code != 0 && outcome.stderr.contains("no number of seconds"),
            "{outcome:?}"
        );
    }
}
