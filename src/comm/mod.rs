//! Communicators: the program's handle on everything else.

pub mod call;
mod checkpoint;
mod collective;
mod failures;
mod group;
mod intercomm;
mod meeting;
mod object;
mod point_to_point;
mod split;

use std::fmt;
use std::sync::Arc;

pub use self::checkpoint::Checkpoint;
pub use self::collective::Parts;
pub use self::failures::Agreement;
pub use self::group::{Comparison, Group};
pub use self::intercomm::Intercomm;
pub(crate) use self::meeting::Meeting;
pub use self::split::{Color, SplitType};
use crate::context::Context;
use crate::engine::ContextId;
use crate::{Error, Result};

/// A group of ranks with a message space of its own: MPI's communicator.
///
/// A clone is another handle on the same communicator, and any thread may use one. Collective
/// calls on one communicator must be made in the same order by all its ranks, so threads that
/// need their own take a `dup` each.
#[derive(Clone)]
pub struct Comm {
    pub(crate) context: Arc<Context>,
}

impl Comm {
    pub(crate) fn new(context: Context) -> Self {
        Self { context: context.register() }
    }

    #[track_caller]
    pub(crate) fn require_intra(&self, call: &str) -> Result<()> {
        if self.context.is_inter() {
            return Err(Error::argument(format!("{call} does not take an intercommunicator")));
        }
        Ok(())
    }

    /// This process's rank, from 0.
    #[inline]
    pub fn rank(&self) -> usize {
        self.context.rank()
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.context.size()
    }

    /// The communicator that holds only this rank: `MPI_COMM_SELF`.
    pub fn self_comm(&self) -> Comm {
        Self { context: self.context.rank_state().alone() }
    }

    /// What this rank calls the communicator. At first that is `world`, `self`, `parent` or nothing.
    pub fn name(&self) -> String {
        let predefined = match self.context.id() {
            ContextId::WORLD => "world",
            ContextId::SELF => "self",
            _ => "",
        };
        self.context.name().as_deref().unwrap_or(predefined).to_owned()
    }

    /// Names the communicator on this rank. Those that are made from it do not inherit the name.
    pub fn set_name(&self, name: &str) {
        self.context.set_name(name);
    }

    /// Which of the job's programs this rank runs, from 0: `MPI_APPNUM`. With
    /// `rmpirun -n 6 ocean : -n 4 air`, `world.split(world.app(), 0)` gives each its own ranks.
    pub fn app(&self) -> usize {
        self.context.rank_state().job().app
    }

    /// The name of this rank's host. Each virtual node has its own.
    pub fn processor_name(&self) -> &str {
        &self.context.rank_state().job().processor_name
    }

    /// The index of this rank's node among the communicator's nodes, which are numbered in the order
    /// of their lowest ranks.
    pub fn node(&self) -> usize {
        self.context.nodes().my_node()
    }

    /// This rank's index among the communicator's ranks on its node.
    pub fn local_rank(&self) -> usize {
        self.context.nodes().local_rank()
    }

    /// Ends the whole job at once, with `code` as the launcher's exit code. A
    /// [`local`](crate::local) job returns an error instead.
    #[track_caller]
    pub fn abort(&self, code: i32) -> ! {
        let site = std::panic::Location::caller();
        self.context
            .rank_state()
            .supervisor()
            .abort(code, &format!("called abort with code {code} at {site}"))
    }
}

impl fmt::Debug for Comm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comm")
            .field("name", &self.name())
            .field("rank", &self.rank())
            .field("size", &self.size())
            .finish_non_exhaustive()
    }
}
