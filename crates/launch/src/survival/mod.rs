//! What ranks and their launcher say to each other when a job may outlive a rank.
//!
//! The launcher alone declares a death, and only of a process that has ended or whose host it has cut
//! off. So all ranks hear the same deaths, and none of a rank that still acts in the job.

mod arbiter;

pub use self::arbiter::{Arbiter, Order};
use crate::protocol::wire::{messages, record};

record! {
    /// A rank, in terms that mean the same in every job.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
    pub struct ProcessId {
        /// Its job's id.
        pub job: u64,
        /// Its rank there.
        pub rank: usize,
    }
}

record! {
    /// A rank's place in one repair of a communicator.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Slot {
        /// The same for all members in that repair.
        pub repair: u64,
        /// The rank in the communicator.
        pub rank: usize,
    }
}

messages! {
    /// From a rank.
    #[derive(Clone, Debug, PartialEq)]
    #[allow(missing_docs)]
    pub enum Request {
        /// For all deaths and revocations, past ones too.
        0 => Watch,
        /// Its program begins. From now on the job survives its death.
        1 => Begin,
        /// A connection has failed. The answer is the death of one of its ends, or a dismissal.
        2 => Suspect { process: ProcessId, cause: String },
        /// If it `is_deep`, all that was made from the communicator is revoked too.
        3 => Revoke { communicator: u64, is_deep: bool },
        /// A survivor lists the `members`, as runs of a job's ranks. A replacement lists none.
        4 => Arrive { slot: Slot, members: Vec<(ProcessId, usize)>, address: Vec<u8> },
        /// It now expects connections from all who are on the roster.
        5 => Admit { slot: Slot },
    }
}

messages! {
    /// To the ranks that watch.
    #[derive(Clone, Debug, PartialEq, Eq)]
    #[allow(missing_docs)]
    pub enum News {
        0 => Death { process: ProcessId, cause: String },
        /// The launcher cannot say that a suspect has died, so it is lost as in any job.
        1 => Dismissal { process: ProcessId, cause: String },
        2 => Revocation { communicator: u64, is_deep: bool },
        /// Each rank's address, and the ranks that are new.
        3 => Roster { repair: u64, addresses: Vec<Vec<u8>>, replaced: Vec<usize> },
        /// All on the roster have admitted it or died; or else the repair has failed.
        4 => Repaired { repair: u64, error: Option<String> },
    }
}

impl ProcessId {
    /// The form in which [`Request::Arrive`] lists `processes`.
    pub fn runs(processes: &[Self]) -> Vec<(Self, usize)> {
        let runs = processes.chunk_by(|one, next| *next == Self { rank: one.rank + 1, ..*one });
        runs.map(|run| (run[0], run.len())).collect()
    }
}
