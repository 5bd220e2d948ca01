//! `rmpirun` inside a Slurm allocation. These rigs have no sshd.

use std::fs::File;

use crate::hosts::{kill, nothing_is_left, on_rig, processes_with, slurm};
use crate::support::{RMPIRUN, Run, Scratch, eventually, probe};

fn allocated(options: &str) -> std::process::Command {
    let mut job = slurm("salloc --quiet -N2 --ntasks-per-node=2");
    job.arg(RMPIRUN).args(options.split_whitespace());
    job
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn hosts_and_slots_come_from_the_allocation() {
    on_rig("slurm", || {
        let job = allocated("").arg(probe()).arg("describe").run().succeeds();
        assert_eq!(job.column("name"), "h1 h1 h2 h2");
        assert_eq!(job.column("memory"), "0+1 0+1 2+3 2+3");
        assert_eq!(job.stderr, "");
        assert_eq!(allocated("-H h2 hostname").run().succeeds().lines(), ["h2", "h2"]);
        allocated("-n 5 hostname").run().fails(2, &["5 ranks", "4 slots"]);
        allocated("-H h7 hostname").run().fails(1, &["on h7", "srun: error"]);
        let job =
            allocated("-n 2").arg(probe()).args(["spawn", "1", "-", "2", "self", "describe"]).run();
        assert_eq!(job.succeeds().column("name"), "h2 h2");
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_batch_script_runs_ranks_on_its_own_node_too() {
    on_rig("slurm", || {
        let scratch = Scratch::new();
        let script = format!("#!/bin/sh\n'{RMPIRUN}' '{}' describe > out 2>&1", probe().display());
        let mut batch = slurm("sbatch --wait -N2 -n2 --cpus-per-task=2");
        batch.arg(scratch.file("job", script)).current_dir(&scratch.0).run().succeeds();
        let out = std::fs::read_to_string(scratch.0.join("out")).unwrap();
        assert!(
            out.contains("size=2 node=0 name=h1") && out.contains("size=2 node=1 name=h2"),
            "{out}"
        );
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn any_bytes_pass_through_srun() {
    on_rig("slurm", || {
        let scratch = Scratch::new();
        let data: Vec<u8> =
            (0..3_000_000_u32).map(|i| (i.wrapping_mul(2_654_435_761) >> 24) as u8).collect();
        let input = File::open(scratch.file("data", &data)).unwrap();
        assert!(allocated("--stdin 3 cat").stdin(input).run().succeeds().stdout_bytes == data);

        let job = allocated("-l seq 50000").run().succeeds();
        let mut last = [0; 4];
        for line in job.stdout.lines() {
            let rank: usize = line[1..2].parse().unwrap();
            last[rank] += 1;
            assert_eq!(line, format!("[{rank}] {}", last[rank]));
        }
        assert_eq!(last, [50_000; 4]);
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn failures_end_the_step() {
    on_rig("slurm", || {
        allocated("").arg(probe()).args(["leave", "2", "4"]).run().fails(4, &["rank 2 (h2)"]);
        let script = "[ $RMPI_RANK = 3 ] && kill -KILL $PPID; sleep 600";
        allocated("sh -c")
            .arg(script)
            .run()
            .fails(1, &["lost the daemon on h2:", "h2: task 1: Killed"]);
        nothing_is_left();

        // The allocation outlives the launcher here, so it is not what cleans up.
        let mut job = slurm("salloc --quiet -N2 sh -c");
        let mut job = job.arg("\"$0\" sleep 600 & echo $!; exec sleep 900").arg(RMPIRUN).start();
        let launcher = job.line();
        eventually("both ranks run", || processes_with("--internal-srun").len() >= 4);
        kill(&launcher);
        let ranks = || processes_with("sleep 600").len();
        eventually("only salloc is left", || {
            processes_with("--internal-").is_empty() && ranks() == 1
        });
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn all_nodes_ranks_see_their_gpus_and_the_jobs_variables() {
    on_rig("slurm", || {
        let scratch = Scratch::new();
        let rank = "echo $CUDA_VISIBLE_DEVICES $SLURM_NTASKS $SLURM_CPUS_PER_TASK $SLURM_NNODES";
        let script = format!(
            "#!/bin/sh\n'{RMPIRUN}' --map-by :PE=2 --bind-to none sh -c '{rank}' >out 2>&1"
        );
        for gpus in ["--gpus=4", "--gpus-per-task=1", "--gres=gpu:2"] {
            let mut batch = slurm(&format!("sbatch --wait -N2 -n4 --cpus-per-task=2 {gpus}"));
            let outcome = batch.arg(scratch.file("job", &script)).current_dir(&scratch.0).run();
            let out = std::fs::read_to_string(scratch.0.join("out")).unwrap();
            assert_eq!((outcome.code, out), (0, "0,1 4 2 2\n".repeat(4)), "{gpus}");
        }
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn a_heterogeneous_job_runs_on_all_its_parts() {
    on_rig("slurm", || {
        let mut job = slurm("salloc --quiet -w h1 -n1 : -w h2 -n2");
        assert_eq!(job.args([RMPIRUN, "hostname"]).run().succeeds().lines(), ["h1", "h2", "h2"]);
    });
}
