//! Watching a rank: deadlock reports and the audit at shutdown, and `--report` and `--trace`.
//!
//! No lower layer names this one. The profiler hears of calls as the engine's
//! [`Observer`](crate::engine::Observer), and diagnosis asks the engine for its state.

pub(crate) mod diagnosis;
pub(crate) mod profile;
