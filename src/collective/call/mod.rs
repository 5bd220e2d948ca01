//! A collective call, and the ways to run one.

mod comparison;
mod recording;
mod run;

pub(super) use self::run::drive;
pub(crate) use self::run::{Running, Started, blocking, blocking_at, elsewhere, nonblocking};
