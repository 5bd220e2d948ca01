//! Reads the variables of launchers that pass a rank no descriptor: those that speak PMIx, and
//! those that rmpi cannot talk to, whose processes must not each be a world of one unnoticed.

use std::env;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::ErrorKind;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use super::LinkError;

/// What launchers tell a process its rank by, and the job's size if they do.
const RANK_VARIABLES: [(&str, &[&str]); 7] = [
    ("PMIX_RANK", &["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"]),
    ("PALS_RANKID", &["PMI_SIZE"]),
    ("ALPS_APP_PE", &["PMI_SIZE"]),
    ("FLUX_TASK_RANK", &["FLUX_JOB_SIZE"]),
    ("JSM_NAMESPACE_RANK", &["JSM_NAMESPACE_SIZE"]),
    ("MPIRUN_RANK", &["MPIRUN_NPROCS"]),
    ("MV2_COMM_WORLD_RANK", &["MV2_COMM_WORLD_SIZE"]),
];

/// Returns whether this process is a rank of a PMIx launcher. If not, it is rightly a world of one.
pub(super) fn claim_pmix_rank(descends_from_a_rank: fn() -> bool) -> Result<bool, LinkError> {
    let Some(identity) = pmix_identity() else {
        return refusal().map_or(Ok(false), |advice| Err(LinkError::Setup(advice)));
    };
    if is_only_pmix_rank() {
        return Ok(false);
    }
    // The server would take a rank's child for the rank, so the rank holds a name while it lives.
    let name = SocketAddr::from_abstract_name(format!("rmpi-pmix-{identity:016x}"))?;
    match UnixDatagram::bind_addr(&name) {
        Ok(held) => std::mem::forget(held),
        Err(error) if error.kind() != ErrorKind::AddrInUse => return Err(error.into()),
        Err(_) if descends_from_a_rank() => return Ok(false),
        Err(_) => return Err(LinkError::AlreadyClaimed),
    }
    Ok(true)
}

/// A digest of the server's address, the job and the rank, if all are given.
fn pmix_identity() -> Option<u64> {
    let is_address = |name: &str| name.starts_with("PMIX_SERVER_URI");
    let addresses = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_address));
    let mut digest = DefaultHasher::new();
    (addresses.min()?, env::var_os("PMIX_NAMESPACE")?, env::var_os("PMIX_RANK")?).hash(&mut digest);
    Some(digest.finish())
}

/// A job of one needs no library. It may be a shell, in which many programs run in turn.
fn is_only_pmix_rank() -> bool {
    // One launcher may run inside the other, and the job's name says which is the nearer.
    let is_slurm = env::var("PMIX_NAMESPACE").is_ok_and(|job| job.starts_with("slurm."));
    let size = if is_slurm { "SLURM_STEP_NUM_TASKS" } else { "OMPI_COMM_WORLD_SIZE" };
    (number("PMIX_RANK"), number(size)) == (Some(0), Some(1))
}

/// Why this process may not run on its own.
fn refusal() -> Option<String> {
    let several = |name| number(name).filter(|&tasks| tasks > 1);
    let may_have_company = |(rank, sizes): &(&str, &[&str])| {
        let size = sizes.iter().find_map(|size| number(size));
        env::var_os(rank).is_some() && (number(rank), size) != (Some(0), Some(1))
    };
    if let Some(tasks) = several("SLURM_STEP_NUM_TASKS") {
        Some(format!(
            "srun started {tasks} tasks without PMI, so they cannot find each other: use `srun \
             --mpi=pmi2` or `--mpi=pmix`, or rmpirun (or unset SLURM_STEP_NUM_TASKS to run each on \
             its own)"
        ))
    } else if let Some(tasks) = several("OMPI_COMM_WORLD_SIZE") {
        Some(format!(
            "Open MPI's mpirun started {tasks} processes, but its PMIX_ variables are missing, so \
             they cannot find each other: pass those on, or use rmpirun (or unset \
             OMPI_COMM_WORLD_SIZE to run each on its own)"
        ))
    } else if env::var_os("PMI_PORT").is_some() {
        Some("this launcher offers PMI on a port: drop mpiexec's -pmi-port, or use rmpirun".into())
    } else {
        let (name, _) = RANK_VARIABLES.into_iter().find(may_have_company)?;
        Some(format!(
            "{name} says that a launcher started this process, but that offers neither PMI-1 nor a \
             PMIx server through which it could find the others: use rmpirun (or unset {name} to \
             run each on its own)"
        ))
    }
}

fn number(variable: &str) -> Option<usize> {
    env::var(variable).ok()?.parse().ok()
}
