//! A rank that finds only the variables of a launcher. `tests/cluster` has the real ones.

use crate::support::{Outcome, Run, command, probe};

/// `variables` are `NAME=value`, split at spaces.
fn under(variables: &str) -> Outcome {
    command("env").args(variables.split(' ')).arg(probe()).arg("describe").run()
}

#[test]
fn not_even_the_first_process_of_an_unknown_launcher_runs_alone() {
    for name in ["PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE", "FLUX_TASK_RANK", "MPIRUN_RANK"] {
        for rank in [0, 1] {
            let job = under(&format!("{name}={rank}")).fails(9, &[name, "use rmpirun"]);
            assert_eq!(job.stdout, "");
        }
    }
    under("PALS_RANKID=0 PMI_SIZE=2").fails(9, &["PALS_RANKID"]);
}

#[test]
fn the_only_process_of_any_launcher_runs() {
    let pmix = "PMIX_RANK=0 PMIX_SERVER_URI4=none PMIX_NAMESPACE";
    for variables in [
        "PALS_RANKID=0 PMI_SIZE=1",
        "FLUX_TASK_RANK=0 FLUX_JOB_SIZE=1",
        &format!("{pmix}=slurm.pmix.1.0 SLURM_STEP_NUM_TASKS=1"),
        &format!("{pmix}=prterun@1 OMPI_COMM_WORLD_SIZE=1 SLURM_STEP_NUM_TASKS=2"),
    ] {
        assert_eq!(under(variables).succeeds().column("size"), "1", "{variables}");
    }
}
