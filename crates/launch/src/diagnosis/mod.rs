//! Proves deadlocks, and draws the picture of who waits for whom.
//!
//! Ranks describe themselves in [`Snapshot`]s. A [`DeadlockDetector`] decides when to ask for them and what
//! they prove. It does no I/O, so the head, a job of threads and a world of one all use the same.
//! This is between `rmpi` and its launcher, and no part of the public interface.

mod cycle;
mod detector;
mod hints;
mod locks;
mod picture;
mod snapshot;
#[cfg(test)]
mod tests;

pub use self::detector::{DeadlockDetector, Finding};
pub use self::picture::name_ranks;
pub use self::snapshot::{Flow, Inquiry, Need, NeedKind, Report, Snapshot, Wait};

/// Set to 1 by `--check`.
pub const CHECK_VARIABLE: &str = "RMPI_CHECK";
/// Set to `end` or `warn` by `--on-deadlock`.
pub const DEADLOCK_VARIABLE: &str = "RMPI_ON_DEADLOCK";
