//! Namespaces, outages and a scheduler's signals.

use std::time::Duration;

use crate::hosts::{on_rig, over_ssh, shell, slurm};
use crate::support::{RMPIRUN, Run, Scratch, eventually, program, rmpirun};

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn each_rank_may_have_namespaces_of_its_own() {
    let all = "unshare --net --pid --ipc --uts --fork --mount-proc";
    // The others are asleep by the time that rank 1 comes, and rank 0 may be beside the daemon.
    for wrapper in [all.into(), format!("$([ $RMPI_RANK = 0 ] || echo {all})")] {
        let script = format!(r#"[ $RMPI_RANK != 1 ] || sleep 0.5; exec {wrapper} "$0" "$@""#);
        let run = |name, options: &[&str]| {
            rmpirun("-n 4 sh -c").arg(&script).arg(program(name)).args(options).run().succeeds()
        };
        // Halo plans and windows hand descriptors over.
        assert!(run("sor", &["--size", "64"]).stdout.contains("\nconverged"));
        assert_eq!(
            run("shared_table", &[]).stdout,
            rmpirun("-n 4").arg(program("shared_table")).run().stdout
        );
    }
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_file_size_limit_with_ipc_namespaces_is_named() {
    let script = r#"ulimit -f 8; exec unshare --ipc "$0""#;
    let job = rmpirun("-n 2 sh -c").arg(script).arg(program("rank-probe")).run();
    assert!(job.code != 0 && job.stderr.contains("one IPC namespace"), "{job:?}");
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_link_that_is_down_at_the_first_connection_is_tried_again() {
    on_rig("ssh", || {
        // The job has a network of its own, on which neither host can be found for now.
        shell(
            "ip link add br1 type bridge; ip link set br1 up
             for i in 1 2; do ip link add k$i up type veth peer name job0 netns h$i
             ip -n h$i addr add 10.88.0.$i/24 dev job0; ip -n h$i link set job0 up; done",
        );
        let job = over_ssh("-H h1,h2 --interface job0").arg(program("rank-probe")).start();
        std::thread::sleep(Duration::from_secs(8));
        shell("for i in 1 2; do ip link set k$i master br1; done");
        assert_eq!(job.finish().succeeds().column("sum"), "1 1");
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn scancel_signals_each_rank_that_handles_it_once() {
    on_rig("slurm", || {
        let scratch = Scratch::new();
        // Odd ranks have a wrapper that catches it. The program itself does not.
        let rank = r#"[ $((RMPI_RANK % 2)) = 0 ] && exec "$1" wait
            trap 'echo caught $RMPI_RANK' USR1
            "$1" wait & until wait; do :; done"#;
        let (wrapper, probe) = (scratch.file("rank", rank), program("rank-probe"));
        let script = format!(
            "#!/bin/sh\nexec '{RMPIRUN}' sh '{}' '{}' > out 2>&1",
            wrapper.display(),
            probe.display()
        );
        let mut batch = slurm("sbatch --parsable -N2 --ntasks-per-node=2");
        let id =
            batch.arg(scratch.file("job", script)).current_dir(&scratch.0).run().succeeds().stdout;
        let count = |text| {
            std::fs::read_to_string(scratch.0.join("out")).unwrap_or_default().matches(text).count()
        };
        eventually("the ranks are up", || count("sum=6") == 4);
        for (round, scope) in (1..).zip(["", "--batch", "--full"]) {
            slurm(&format!("scancel --signal=USR1 {scope} {id}")).run().succeeds();
            eventually("it has been caught", || {
                count("caught 1") >= round && count("caught 3") >= round
            });
            std::thread::sleep(Duration::from_secs(3));
            let out = std::fs::read_to_string(scratch.0.join("out")).unwrap();
            assert_eq!(
                [count("caught"), count("what the ranks are doing"), count("killed")],
                [2 * round, round, 0],
                "{scope}: {out}"
            );
        }
    });
}
