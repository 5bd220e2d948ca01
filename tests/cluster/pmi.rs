//! Ranks under other launchers: `srun --mpi=pmi2` and Hydra's `mpiexec`.

use std::process::Command;

use crate::hosts::{on_rig, slurm, ssh_command};
use crate::support::{Run, command, probe};

pub fn hydra(options: &str) -> Command {
    let mut job = command("mpiexec.hydra");
    job.args(["-launcher", "ssh", "-launcher-exec", &ssh_command()])
        .args(options.split_whitespace());
    job
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn srun_places_ranks_evenly_or_not() {
    on_rig("slurm", || {
        let describe = |options| {
            slurm(&format!("srun --mpi=pmi2 {options}")).arg(probe()).arg("describe").run()
        };
        let even = describe("-N2 --ntasks-per-node=2").succeeds();
        assert_eq!(even.column("memory"), "0+1 0+1 2+3 2+3");
        assert_eq!(
            (even.column("app"), even.column("crowd")),
            ("0 0 0 0".into(), "2 2 2 2".into())
        );
        assert_eq!(describe("-N2 -n5").succeeds().column("name"), "h1 h1 h1 h1 h2");
        assert_eq!(
            describe("-N2 -n4 --ntasks-per-node=2 -m cyclic").succeeds().column("memory"),
            "0+2 1+3 0+2 1+3"
        );
        assert!(describe("-n1").succeeds().column("listens").starts_with("127.0.0.1:"));
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn srun_without_pmi_is_an_error_and_an_abort_ends_the_step() {
    on_rig("slurm", || {
        let job = slurm("srun -n4").arg(probe()).arg("describe").run();
        assert_eq!(job.fails(9, &["--mpi=pmi2"]).stdout, "");
        for how in ["abort", "0"] {
            let job = slurm("srun --mpi=pmi2 -N2 -n4").arg(probe()).args(["leave", "1", how]).run();
            assert!(job.code != 0 && job.stderr.contains("rank 1 (h1): "), "{job:?}");
        }
        let job = slurm("srun --mpi=pmi2 -n2").arg(probe()).arg("child").run();
        assert_eq!(job.succeeds().column("size"), "1 1");
    });
}

#[test]
#[ignore = "needs root, sshd and Slurm: run tests/cluster/run"]
fn hydra_places_ranks_and_numbers_programs() {
    on_rig("ssh", || {
        let job = hydra("-hosts h1:2,h2:1 -n 5").arg(probe()).arg("describe").run().succeeds();
        assert_eq!(job.column("memory"), "0+1+3+4 0+1+3+4 2 0+1+3+4 0+1+3+4");
        let mut job = hydra("-hosts h1,h2 -genv RMPI_FABRICS tcp -n 2");
        let job =
            job.arg(probe()).args(["describe", ":", "-n", "1"]).arg(probe()).arg("describe").run();
        let job = job.succeeds();
        assert_eq!(
            (job.column("app"), job.column("memory")),
            ("0 0 1".into(), "none none none".into())
        );
        let job = hydra("-hosts h1,h2 -n 4").arg(probe()).args(["leave", "1", "abort"]).run();
        assert!(job.code != 0 && job.stderr.contains("rank 1 (h2): gave up"), "{job:?}");
        let job = hydra("-hosts h1,h2 -n 2")
            .arg(probe())
            .args(["spawn", "1", "-", "2", "self", "describe"])
            .run();
        assert_eq!(job.succeeds().column("name"), "h1 h1");
    });
}
