//! `rmpirun` and its ranks on the hosts of `rig`, with real sshd, Slurm, Hydra and Open MPI.
//!
//! Each test starts a rig of its own and runs itself again inside, on the host `head`.

mod hosts;
mod joining;
mod pmi;
mod pmix;
mod ranks;
mod slurm;
mod ssh;
#[path = "../support/mod.rs"]
mod support;
mod surroundings;
mod unwatched;
