//! A rank's side of `--report` and `--trace`.
//!
//! The engine and the collectives tell a [`Recorder`], their observer, what they do, and so do
//! the program's spans. An [`Uploader`] takes its records to the launcher, which draws the results.

mod awaits;
mod fallback;
mod journal;
mod recorder;
mod spans;
mod uploader;

pub(crate) use self::fallback::{FallbackSubscriber, YieldToProgram};
pub(crate) use self::recorder::Recorder;
pub use self::spans::TraceLayer;
pub(crate) use self::spans::capture_spans;
pub(crate) use self::uploader::Uploader;
