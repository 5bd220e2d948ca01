//! The launcher behind `rmpirun`, and a rank's side of the link to it.
//!
//! This crate is a part of `rmpi`, which pins its exact version. Nothing here is for other programs,
//! and any release may change it.
//!
//! One *head* decides everything: placement, the exchange of addresses, who is to blame, the exit
//! code. One *daemon* on each host starts that host's ranks, watches them and carries their
//! messages and output. Daemons form a tree over the stdin and stdout of `ssh` or `srun`, so the
//! launcher listens on no port. Its root shares a thread with the head, inside `rmpirun`.

mod binding;
mod cli;
mod daemon;
#[doc(hidden)]
pub mod diagnosis;
mod head;
mod hosts;
mod liveness;
mod node_map;
mod placement;
#[doc(hidden)]
pub mod profile;
mod protocol;
#[doc(hidden)]
pub mod rank;
#[doc(hidden)]
pub mod survival;
mod sys;

#[doc(hidden)]
pub use cli::main;
#[doc(hidden)]
pub use sys::affinity::CpuMask;
