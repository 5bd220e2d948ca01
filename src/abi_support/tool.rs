//! What the tool interface shows: the thresholds, and the counts behind `--report`.

pub use rmpi_launch::profile::{Totals, Traffic};

use crate::Comm;
use crate::observe::profile::Recorder;
use crate::tuning::Tuning;

/// The name and the description of each threshold.
pub fn thresholds() -> impl ExactSizeIterator<Item = (&'static str, &'static str)> {
    Tuning::NAMES.iter().zip(Tuning::DESCRIPTIONS).map(|(&name, about)| (name, about.trim()))
}

/// The value of the threshold `name`.
pub fn threshold(name: &str) -> Option<usize> {
    Tuning::draft().tuning.threshold(name).copied()
}

/// Changes it, unless the thresholds are in use already. Returns whether it did.
pub fn set_threshold(name: &str, value: usize) -> bool {
    let mut draft = Tuning::draft();
    !draft.is_final && draft.tuning.threshold(name).map(|it| *it = value).is_some()
}

/// Has the rank of `comm` count from now on, as it does from its start under `--report`.
pub fn start_counting(comm: &Comm) {
    comm.context.runtime().record_with(Recorder::start(None));
}

/// What it has counted.
pub fn totals(comm: &Comm) -> Totals {
    comm.context.runtime().recorder().map(|recorder| recorder.totals()).unwrap_or_default()
}
