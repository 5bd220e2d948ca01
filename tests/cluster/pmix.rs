//! Ranks under launchers that speak PMIx: `srun --mpi=pmix` and Open MPI's `mpirun`.

use std::process::Command;

use crate::hosts::{kill, on_rig, processes_with, slurm, ssh_command};
use crate::support::{Run, command, eventually, probe, program};

/// Open MPI's `mpirun`, which `run` finds or installs.
pub fn open_mpi(options: &str) -> Command {
    let mut job = command(std::env::var_os("RIG_MPIRUN").expect("tests/cluster/run sets it"));
    job.args([
        "--allow-run-as-root",
        "--bind-to",
        "none",
        "--mca",
        "plm_ssh_agent",
        &ssh_command(),
    ]);
    job.args(options.split_whitespace());
    job
}

/// Both launchers, with two ranks on each host.
pub fn launchers() -> [Command; 2] {
    [slurm("srun --mpi=pmix -N2 --ntasks-per-node=2"), open_mpi("-H h1:2,h2:2 -n 4")]
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn ranks_share_memory_however_they_are_placed() {
    on_rig("both", || {
        let describe =
            |mut launcher: Command| launcher.arg(probe()).arg("describe").run().succeeds();
        for job in launchers().map(describe) {
            assert_eq!(job.column("memory"), "0+1 0+1 2+3 2+3");
            assert_eq!(job.column("name"), "h1 h1 h2 h2");
        }
        let cyclic = [
            slurm("srun --mpi=pmix -N2 -n4 --ntasks-per-node=2 -m cyclic"),
            open_mpi("-H h1:2,h2:2 -n 4 --map-by node"),
        ];
        for job in cyclic.map(describe) {
            assert_eq!(job.column("memory"), "0+2 1+3 0+2 1+3");
        }
        let mut programs = open_mpi("-H head:3 -n 2");
        programs.arg(probe()).args(["describe", ":", "-n", "1"]);
        let job = describe(programs);
        assert_eq!(job.column("app"), "0 0 1");
        assert!(job.column("listens").split(' ').all(|address| address.starts_with("127.0.0.1:")));
    });
}

/// Slurm 22.05's `srun` now and then never ends such a job: its parts share the handle of one PMIx
/// thread. So each rank's wrapper reports the rank's own end.
#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn the_parts_of_a_heterogeneous_job_are_one_world() {
    on_rig("slurm", || {
        let rank = ["sh", "-c", r#"said=$("$0" describe); echo "$said code=$?""#];
        let mut job = slurm("srun --mpi=pmix -N1 -n1");
        job.args(rank).arg(probe()).args([":", "-N1", "-n2"]).args(rank).arg(probe());
        let mut job = job.start();
        let mut lines = [(); 3].map(|()| job.line());
        lines.sort();
        for (line, memory) in lines.iter().zip([" memory=0 ", " memory=1+2 ", " memory=1+2 "]) {
            assert!(line.contains(memory) && line.ends_with(" code=0"), "{lines:?}");
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn an_abort_or_an_early_exit_ends_the_job() {
    on_rig("both", || {
        // Open MPI's mpirun may join an unfinished line to the rank's next, on that one's stream.
        for (mut launcher, may_join) in launchers().into_iter().zip([false, true]) {
            let job = launcher.arg(probe()).args(["leave", "1", "abort"]).run();
            assert!(job.code != 0 && job.stderr.contains("rank 1 (h1): gave up"), "{job:?}");
            let is_joined = may_join && job.stderr.contains("last wordsrank 1");
            assert!(job.stdout.contains("last words") || is_joined, "{job:?}");
        }
        for mut launcher in launchers() {
            let job = launcher.arg(probe()).args(["leave", "1", "0"]).run();
            assert!(job.code != 0 && job.stderr.contains("rank 1 "), "{job:?}");
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_wrappers_second_program_joins_anew_or_says_why_not() {
    on_rig("both", || {
        let [under_slurm, under_open_mpi] = launchers().map(|mut launcher| {
            launcher.args(["sh", "-c", "$0 describe; $0 describe; true"]).arg(probe()).run()
        });
        assert_eq!(under_slurm.succeeds().column("size"), ["4"; 8].join(" "));
        assert_eq!(under_open_mpi.fails(0, &["already claimed"]).column("size"), "4 4 4 4");
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_ranks_child_is_a_world_of_one() {
    on_rig("both", || {
        for mut launcher in launchers() {
            let job = launcher.arg(probe()).arg("child").run();
            assert_eq!(job.succeeds().column("size"), "1 1 1 1");
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_missing_library_or_server_is_named() {
    on_rig("slurm", || {
        let hide = "mount --bind /dev/null /usr/lib/*/libpmix.so.2; exec $0 describe";
        let without_library = |ranks| {
            slurm(&format!("srun --mpi=pmix -n{ranks} unshare --mount sh -ec"))
                .arg(hide)
                .arg(probe())
                .run()
        };
        without_library(2).fails(9, &["libpmix.so.2 cannot be loaded", "LD_LIBRARY_PATH"]);
        assert_eq!(without_library(1).succeeds().column("size"), "1");
        let job = slurm("srun --mpi=pmix -n2 unshare --net").arg(probe()).arg("describe").run();
        assert_eq!(job.fails(9, &["PMIx server", "network namespace"]).stdout, "");
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn ranks_end_when_their_server_is_killed() {
    on_rig("ssh", || {
        let mut job = open_mpi("-H head:2 -n 2").arg(program("rank-probe")).arg("wait").start();
        (0..2).for_each(|_| assert!(job.line().contains("sum=1")));
        kill(&job.child.id().to_string());
        eventually("no rank is left", || processes_with("rank-probe wait").is_empty());
    });
}
