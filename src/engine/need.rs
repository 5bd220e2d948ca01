//! What a waiting thread says that it waits for. It says so only when it is about to sleep.

use std::sync::Arc;
use std::thread::ThreadId;
use std::time::Duration;

use smallvec::SmallVec;

use super::lists::ListId;
use super::operation::{OpId, Origin};
use super::watch::Conditions;
use crate::error::Site;
use crate::fabric::Peer;
use crate::sys::cpu::kernel_thread_id;

/// A sleep this long is worth a report, and a shorter one causes none.
pub(super) const QUIET_TIME: Duration = Duration::from_millis(100);

/// Whether others may hold a lock too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exclusion {
    /// Any number may, while nobody holds it exclusively.
    Shared,
    /// Nobody else.
    Exclusive,
}

/// Something that a wait needs.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    Operation(OpId),
    /// What is unfinished in a scope.
    List(ListId),
    /// Operations that the waiter cannot list, so any that is unfinished.
    Unlisted,
    /// A message for which nothing is posted.
    Unposted(Origin, Option<Peer>),
    /// Whichever step of this collective call can move.
    Steps(Origin),
    /// An act of that peer's, which the wait's name describes.
    Peer(Peer),
    /// The lock on a rank's part of the window with this id.
    Lock(u64, usize, Exclusion),
    /// Something from outside the job. Such a wait is never part of a deadlock.
    Outside,
}

/// How a wait's needs add up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// The call is its one operation.
    Single,
    All,
    Any,
    /// Its needs may be more or fewer than those given.
    Vague,
}

/// A wait, as its thread describes it.
#[derive(Clone)]
pub(crate) struct Wait<N = Need> {
    pub(crate) call: &'static str,
    /// `None` if the needs were posted by the same call, and so have its site.
    pub(crate) site: Option<Site>,
    pub(crate) form: Form,
    pub(crate) needs: SmallVec<[N; 2]>,
    /// A step of this collective call in shared memory. Whom it needs is found out only for a report.
    pub(super) watched: Option<(Origin, Arc<dyn Conditions>, u64)>,
}

impl Wait {
    pub(crate) fn single(call: &'static str, need: Need) -> Self {
        Self { form: Form::Single, ..Self::all(call, [need]) }
    }

    pub(crate) fn all(call: &'static str, needs: impl IntoIterator<Item = Need>) -> Self {
        Self {
            call,
            site: None,
            form: Form::All,
            needs: needs.into_iter().collect(),
            watched: None,
        }
    }

    pub(crate) fn watching(
        origin: Origin,
        conditions: Arc<dyn Conditions>,
        condition: u64,
    ) -> Self {
        Self { watched: Some((origin, conditions, condition)), ..Self::all("collective", []) }
    }

    pub(crate) fn any(call: &'static str, needs: impl IntoIterator<Item = Need>) -> Self {
        Self { form: Form::Any, ..Self::all(call, needs) }
    }

    pub(crate) fn vague(call: &'static str) -> Self {
        Self { form: Form::Vague, ..Self::all(call, [Need::Unlisted]) }
    }

    pub(crate) fn at(self, site: Site) -> Self {
        Self { site: Some(site), ..self }
    }
}

/// A thread that sleeps in the wait function.
pub(crate) struct Sleeper<N = Need> {
    pub(super) id: ThreadId,
    pub(crate) kernel_id: u32,
    pub(crate) wait: Wait<N>,
}

impl Sleeper {
    pub(super) fn me(wait: Wait) -> Self {
        let id = std::thread::current().id();
        Self { id, kernel_id: kernel_thread_id(), wait }
    }
}
