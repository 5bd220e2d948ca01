//! What ranks do for themselves under all launchers other than `rmpirun`.

use std::process::Command;

use crate::hosts::{on_rig, shell, slurm};
use crate::pmi::hydra;
use crate::pmix;
use crate::support::{Run, Scratch, probe, program};

/// Each with two ranks on each host.
fn launchers() -> impl Iterator<Item = Command> {
    let pmi1 = [slurm("srun --mpi=pmi2 -N2 --ntasks-per-node=2"), hydra("-hosts h1,h2 -ppn 2")];
    pmi1.into_iter().chain(pmix::launchers())
}

#[track_caller]
fn is_reported(mut launcher: Command, arguments: &[&str], phrases: &[&str]) {
    let job = launcher.arg(program("diagnosis-rank")).args(arguments).run();
    assert!(job.code != 0 && phrases.iter().all(|text| job.stderr.contains(text)), "{job:?}");
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_deadlock_is_reported_and_its_twin_is_not() {
    on_rig("both", || {
        let on_one_node = [
            slurm("srun --mpi=pmi2 -N1 -n4"),
            slurm("srun --mpi=pmix -N1 -n4 env RMPI_FABRICS=tcp"),
        ];
        // The watch takes no port of its own.
        let narrow = slurm("srun --mpi=pmix -N2 --ntasks-per-node=2 env RMPI_PORT_RANGE=7100-7101");
        for launcher in launchers().chain(on_one_node).chain([narrow]) {
            let phrases =
                ["deadlock: no rank can ever proceed", "cycle: rank 0 -> 1 -> 2 -> 3 -> 0"];
            is_reported(launcher, &["ring_sends_first", "wrong"], &phrases);
        }
        let mut spared = slurm("srun --mpi=pmi2 -N2 -n4 env RMPI_ON_DEADLOCK=warn timeout 4");
        let job = spared.arg(program("diagnosis-rank")).args(["ring_sends_first", "wrong"]).run();
        assert!(
            job.stderr.contains("cycle: rank 0") && !job.stderr.contains("ends the"),
            "{job:?}"
        );
        for mut launcher in launchers() {
            launcher
                .arg(program("diagnosis-rank"))
                .args(["ring_sends_first", "twin"])
                .run()
                .succeeds();
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_wait_for_a_finished_rank_is_reported_while_another_node_is_busy() {
    on_rig("both", || {
        for launcher in launchers() {
            is_reported(launcher, &["forsaken"], &["deadlock: rank 1 can never proceed"]);
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_thread_that_could_still_act_keeps_the_job_alive() {
    on_rig("slurm", || {
        let mut job = slurm("srun --mpi=pmix -N2 -n2 sh -c");
        job.arg("sleep 3 | $0 helped").arg(program("diagnosis-rank"));
        assert!(!job.run().succeeds().stderr.contains("deadlock"));
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn only_the_addresses_in_use_are_fetched() {
    on_rig("both", || {
        for mut launcher in launchers() {
            launcher.args(["env", "RMPI_LOG=debug"]).arg(program("rank-probe")).arg("one-message");
            let log = launcher.run().succeeds().stderr;
            let fetched = |rank, peer| {
                let (rank, peer) =
                    (format!("[rank {rank}]"), format!("fetching an address peer={peer}"));
                log.lines().any(|line| line.contains(&rank) && line.contains(&peer))
            };
            assert!(fetched(1, 3), "{log}");
            assert!(!fetched(0, 3) && !fetched(2, 3) && !fetched(2, 1), "{log}");
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn the_closing_barrier_waits_for_a_rank_on_another_node() {
    on_rig("both", || {
        for mut launcher in launchers() {
            let directory = Scratch::new();
            launcher.arg(probe()).arg("dawdle").arg(directory.0.join("mark")).run().succeeds();
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn an_address_can_be_fetched_during_the_closing_barrier() {
    on_rig("both", || {
        for mut launcher in launchers() {
            let job = launcher.arg(probe()).arg("fetch-late").run().succeeds();
            assert_eq!(job.stdout, "near=10.77.0.1 far=10.77.0.2\n");
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn ranks_in_namespaces_of_their_own_share_their_nodes_memory() {
    on_rig("both", || {
        let on_one_node = || [slurm("srun --mpi=pmi2 -N1 -n2"), hydra("-hosts h1 -n 2")];
        // The hosts' network namespaces stand in for those of two containers on a bridge.
        let contain =
            "exec nsenter --net=/run/netns/h$((PMI_RANK + 1)) unshare -pf --mount-proc $0 describe";
        for mut launcher in on_one_node() {
            let job = launcher.args(["sh", "-c", contain]).arg(probe()).run().succeeds();
            assert_eq!(job.column("memory"), "0+1 0+1");
        }
        // The others are asleep by the time that rank 1 comes. Halo plans hand descriptors over.
        let isolate = "[ $PMI_RANK != 1 ] || sleep 0.5; exec unshare --net $0 --size 64";
        for mut launcher in [slurm("srun --mpi=pmi2 -N1 -n3"), hydra("-hosts h1 -n 3")] {
            let job = launcher.args(["sh", "-c", isolate]).arg(program("sor")).run().succeeds();
            assert!(job.stdout.contains("\nconverged"), "{job:?}");
        }
        assert_eq!(shell("find /run/shm-h1 -name 'rmpi-node-*'").stdout, "");
        for mut launcher in launchers() {
            launcher.args(["unshare", "-pf", "--mount-proc"]).arg(program("rank-probe"));
            assert_eq!(launcher.run().succeeds().column("neighbors"), "2 2 2 2");
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn ranks_that_share_no_directory_either_say_so() {
    on_rig("slurm", || {
        // The program is opened first, since it may be under /tmp.
        let isolate =
            "exec 9<$0; unset TMPDIR; mount -t tmpfs own /dev/shm; mount -t tmpfs own /tmp
                       exec /proc/self/fd/9 describe";
        let mut job = slurm("srun --mpi=pmi2 -N1 -n2 unshare --net --mount sh -ec");
        let job = job.arg(isolate).arg(probe()).run();
        assert!(job.code != 0 && job.stderr.contains("or else /dev/shm"), "{job:?}");
    });
}
