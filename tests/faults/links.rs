//! Real links that are cut, and real hosts that freeze, on the cluster's rig.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use crate::hosts::{on_rig, over_ssh, shell, slurm};
use crate::job::{Job, signal};
use crate::silence::{BEYOND_THE_TIMEOUT, TIMEOUT};
use crate::support::{RMPIRUN, Run, Scratch, program};

/// Drops all that crosses one of the bridge's ports, and tells no kernel.
fn cut(port: &str) {
    shell(&format!("ip link set {port} nomaster"));
}

fn mend(port: &str) {
    shell(&format!("ip link set {port} master br0"));
}

fn traffic(options: &str) -> Job {
    Job::traffic(over_ssh(&format!("-H h1,h2 {options}")), 2, 1).under_way()
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_host_that_is_cut_off_is_named_and_ends_its_own_ranks() {
    on_rig("ssh", || {
        let job = traffic(TIMEOUT);
        cut("v2");
        job.ends(|| {}).fails(1, &["h2", "no sign of life"]);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_cut_that_only_the_ranks_can_see_is_named_whether_they_talk_or_wait() {
    on_rig("ssh", || {
        shell(
            "for i in 1 2; do ip link add w$i type veth peer name fast0 netns h$i
             ip link set w$i master br0 up; ip -n h$i addr add 10.78.0.$i/24 dev fast0
             ip -n h$i link set fast0 up
             ip netns exec h$i sh -c 'echo 1 > /proc/sys/net/ipv4/conf/all/arp_ignore'; done",
        );
        let options = format!("--interface fast0 {TIMEOUT}");
        let scene = |name| Job::start(over_ssh(&format!("-H h1,h2 {options}")), 2, &[name]);
        let starts: [&dyn Fn() -> Job; 3] =
            [&|| traffic(&options), &|| scene("receive"), &|| scene("receive-any")];
        for start in starts {
            let job = start().under_way();
            cut("w2");
            job.ends(|| mend("w2")).fails(1, &["(h1)", "(h2)", "no sign of life over tcp"]);
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_deadlock_across_hosts_is_reported() {
    let deadlock = program("deadlock");
    on_rig("ssh", || {
        let outcome = over_ssh("-H h1,h2").arg(&deadlock).run();
        outcome.fails(1, &["deadlock: no rank can ever proceed", "send to rank 1", "sendrecv"]);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_link_that_recovers_in_time_loses_nothing() {
    on_rig("ssh", || {
        let job = traffic("--silence-timeout 12");
        cut("v2");
        sleep(Duration::from_secs(3));
        mend("v2");
        job.finishes_unharmed();
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_frozen_host_is_named_under_slurm() {
    on_rig("slurm", || {
        let mut allocated = slurm("salloc --quiet -N2 --ntasks-per-node=1");
        allocated.arg(RMPIRUN).args(TIMEOUT.split(' '));
        let job = Job::start(allocated, 2, &["receive"]).under_way();
        let frozen = shell("ip netns pids h2").stdout.replace('\n', " ");
        let tell = |signal| drop(shell(&format!("kill -{signal} {frozen} || true")));
        tell("STOP");
        job.ends(|| tell("CONT")).fails(1, &["lost the daemon on h2: no sign of life"]);
    });
}

fn survives_a_frozen_host(launcher: Command) {
    let directory = Scratch::new();
    let mut job = Job::survivors(launcher, 4, 1, &directory);
    let frozen = shell("ip netns pids h2").stdout.replace('\n', " ");
    let tell = |signal| drop(shell(&format!("kill -{signal} {frozen} || true")));
    tell("STOP");
    job.replaces(&job.ranks.clone()[2..]);
    // Its ranks come back to a job that has gone on without them.
    tell("CONT");
    job.call_last_orders();
    job.ends(|| {}).fails(0, &["rank 2 (h2): ", "rank 3 (h2): "]);
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_frozen_host_is_survived_over_ssh() {
    on_rig("ssh", || {
        survives_a_frozen_host(over_ssh(&format!("-H h1:2,h2:2 --survive {TIMEOUT}")))
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_frozen_host_is_survived_under_slurm() {
    on_rig("slurm", || {
        let mut allocated = slurm("salloc --quiet --no-kill -N2 --ntasks-per-node=2");
        allocated.args([RMPIRUN, "--survive"]).args(TIMEOUT.split(' '));
        survives_a_frozen_host(allocated);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_host_that_is_cut_off_is_survived() {
    on_rig("ssh", || {
        let (launcher, directory) =
            (over_ssh(&format!("-H h1,h2 --survive {TIMEOUT}")), Scratch::new());
        let mut job = Job::survivors(launcher, 2, 1, &directory);
        cut("v2");
        job.replaces(&job.ranks.clone()[1..]);
        job.call_last_orders();
        job.ends(|| {}).fails(0, &["rank 1 (h2): "]);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_stopped_rank_is_no_fault_even_with_its_window_full() {
    on_rig("ssh", || {
        shell("ip netns exec h2 sh -c 'echo 4096 4096 4096 > /proc/sys/net/ipv4/tcp_rmem'");
        let job = Job::traffic(over_ssh(&format!("-H h1,h2 {TIMEOUT}")), 2, 1).under_way();
        stop_with_a_full_window(&job.ranks[1]);
        sleep(2 * BEYOND_THE_TIMEOUT);
        signal(&job.ranks[1], Signal::CONT);
        job.finishes_unharmed();
    });
}

/// Stops the rank at a moment when its peer has more to send than fits.
fn stop_with_a_full_window(pid: &str) {
    crate::support::eventually("the sender probes a closed window", || {
        signal(pid, Signal::CONT);
        sleep(Duration::from_millis(10));
        signal(pid, Signal::STOP);
        sleep(Duration::from_millis(100));
        shell("ip netns exec h1 ss -Hto").stdout.contains("persist")
    });
}
