//! `--report` and `--trace`: what ranks record of their run, and what the head makes of it.
//!
//! A rank hands over its [`Records`] now and then, so a job that fails has left most of them. This
//! is between `rmpi` and its launcher, and no part of the public interface.

mod clock;
mod records;
mod report;
#[cfg(test)]
mod tests;
mod timeline;
mod trace_file;

pub(crate) use self::clock::Clocks;
pub use self::clock::{clock_name, now_ns};
pub(crate) use self::records::Run;
pub use self::records::{
    Event, Label, Passage, Records, RoundTrip, SiteTotals, Timing, Totals, Traffic,
};
pub(crate) use self::report::{count_dropped, duration, report};
pub(crate) use self::timeline::Timeline;
pub(crate) use self::trace_file::TraceFile;

/// Has ranks record. It holds how many events their job may keep: 0 for totals alone.
pub const RECORD_VARIABLE: &str = "RMPI_RECORD";
