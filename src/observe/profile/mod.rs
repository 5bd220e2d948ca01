//! A rank's side of `--report` and `--trace`.
//!
//! The engine and the collectives tell a [`Recorder`] what they do, if the rank has one, and so do
//! the program's spans. A [`Courier`] takes its records to the launcher, which draws the results.

mod courier;
mod journal;
mod recorder;
mod spans;
mod stand_in;

pub(crate) use self::courier::Courier;
pub(crate) use self::recorder::Recorder;
pub use self::spans::TraceLayer;
pub(crate) use self::spans::capture_spans;
pub(crate) use self::stand_in::{GivesWay, StandIn};
