//! What the launcher has told one rank of deaths, revocations and repairs.

use foldhash::HashMap;
use rmpi_launch::survival::{News, ProcessId};

#[derive(Default)]
pub(super) struct Hearsay {
    /// In order, each with its cause. Some are no peers of this rank's yet.
    pub(super) deaths: Vec<(ProcessId, String)>,
    /// By a communicator's name: whether all that was made from it is revoked too.
    pub(super) revocations: HashMap<u64, bool>,
    /// The news of the repairs that this rank is in.
    pub(super) repairs: HashMap<u64, Vec<News>>,
    pub(super) is_watching: bool,
}
