//! What sleeping threads say that they wait for, and a look at the engine from outside.
//!
//! A thread describes its wait only when it is about to sleep, and a look wakes nobody.

use std::panic::Location;
use std::sync::OnceLock;
use std::thread::ThreadId;
use std::time::Duration;

use rmpi_launch::diagnosis::Flow;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use smallvec::SmallVec;

use super::operation::{OpId, Operation, Origin, Phase};
use super::runtime::{Runtime, Watcher};
use super::window::{Exclusion, HeldLock};
use super::{Engine, Envelope, ListId};
use crate::Error;
use crate::fabric::Peer;
use crate::sys::cpu::kernel_thread_id;

/// A sleep this long is worth a report, and a shorter one causes none.
pub(super) const QUIET_TIME: Duration = Duration::from_millis(100);
/// Enough to find a hint in, however deep the queue is.
const MESSAGES_SEEN_MAX: usize = 1024;

type Site = &'static Location<'static>;

/// Gives the MPI function whose call was recorded at a site, if it was one.
pub type SiteNamer = fn(&Location<'_>) -> Option<&'static str>;

static SITE_NAMER: OnceLock<SiteNamer> = OnceLock::new();

/// Has reports name a C caller's MPI function, since it has no Rust call site.
pub fn name_sites_with(namer: SiteNamer) {
    SITE_NAMER.get_or_init(|| namer);
}

/// The MPI function behind `site`, if the call came through the C ABI.
pub(crate) fn function_at(site: &Location<'_>) -> Option<&'static str> {
    SITE_NAMER.get()?(site)
}

/// Something that a wait needs.
#[derive(Clone, Copy)]
pub(crate) enum Need {
    Operation(OpId),
    /// What is unfinished in a scope.
    List(ListId),
    /// Operations that the waiter cannot list, so any that is unfinished.
    Unlisted,
    /// A message, or a member's part in a collective, for which nothing is posted.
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
    /// Inline for a small node's collectives, so that a sleep in one allocates nothing.
    pub(crate) needs: SmallVec<[N; 8]>,
}

impl Wait {
    pub(crate) fn single(call: &'static str, need: Need) -> Self {
        Self { form: Form::Single, ..Self::all(call, [need]) }
    }

    pub(crate) fn all(call: &'static str, needs: impl IntoIterator<Item = Need>) -> Self {
        Self { call, site: None, form: Form::All, needs: needs.into_iter().collect() }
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

/// A [`Need`] that is not met yet.
#[derive(Clone, Copy)]
pub(crate) enum Unmet {
    Send(Origin, Option<Peer>),
    /// The peer is `None` if any will do.
    Receive(Origin, Option<Peer>),
    Steps(Origin),
    Peer(Peer),
    Lock(u64, usize, Exclusion),
    Outside,
}

impl Unmet {
    fn of(op: &Operation) -> Option<Self> {
        match op.phase {
            Phase::Vacant | Phase::Done => None,
            Phase::Sending | Phase::Offered | Phase::Accepted => {
                Some(Self::Send(op.origin, op.peer))
            }
            Phase::Posted(_) | Phase::Receiving => Some(Self::Receive(op.origin, op.peer)),
            Phase::Running => Some(Self::Steps(op.origin)),
        }
    }
}

/// The engine at one moment.
pub(crate) struct Observation {
    /// It rises whenever a thread wakes and stays in rmpi, or comes back to it.
    pub(crate) activity: u64,
    /// Somebody sleeps on the fabrics.
    pub(crate) is_parked: bool,
    /// Whoever waits sleeps, and nothing has happened that will wake them.
    pub(crate) is_quiet: bool,
    /// How many threads are in the wait function, asleep or not.
    pub(crate) waiters: usize,
    pub(crate) sleepers: Vec<Sleeper<Unmet>>,
    /// All that are unfinished, each with whether a future awaits it.
    pub(crate) operations: Vec<(Unmet, bool)>,
    /// The oldest that no receive has matched.
    pub(crate) messages: Vec<(Peer, Envelope)>,
    /// By peer.
    pub(crate) traffic: Vec<Flow>,
    /// The first peer that it has given up on, and why.
    pub(crate) lost: Option<(Peer, Error)>,
    pub(crate) locks: Vec<HeldLock>,
}

impl Runtime {
    /// Returns once a sleep on the fabrics has lasted [`QUIET_TIME`].
    pub(crate) async fn fell_quiet(&self) {
        self.quiet.notified().await;
    }

    pub(crate) fn observe(&self) -> Observation {
        let engine = self.engine.lock();
        let Engine { protocol, attendance, .. } = &*engine;
        let operations = protocol.operations.iter_unfinished();
        let messages = engine.unexpected_messages().take(MESSAGES_SEEN_MAX);
        Observation {
            activity: engine.polls,
            is_parked: !attendance.asleep.is_empty() || attendance.watcher == Watcher::Helper,
            is_quiet: engine.is_quiet(),
            waiters: attendance.waiters,
            sleepers: attendance.asleep.iter().map(|sleeper| engine.resolve(sleeper)).collect(),
            operations: operations
                .filter_map(|(_, op)| Some((Unmet::of(op)?, op.waker.is_some())))
                .collect(),
            messages: messages.map(|message| (message.peer, message.envelope)).collect(),
            traffic: engine.router.traffic().to_vec(),
            lost: protocol
                .channels
                .iter()
                .enumerate()
                .find_map(|(index, channel)| {
                    Some((Peer::new(index), (**channel.as_ref()?.lost.as_ref()?).clone()))
                })
                .filter(|_| protocol.failure.is_none()),
            locks: engine.held_locks(),
        }
    }
}

impl Engine {
    fn is_quiet(&self) -> bool {
        let Self { protocol, attendance, .. } = self;
        let sleeps_behind_watcher =
            |sleeper: &&Sleeper| attendance.sleepers.iter().any(|thread| thread.id() == sleeper.id);
        let all_sleep = match attendance.watcher {
            Watcher::Thread => {
                attendance.asleep.len() == attendance.waiters
                    && attendance.asleep.iter().filter(sleeps_behind_watcher).count() + 1
                        == attendance.waiters
            }
            Watcher::Helper => attendance.waiters == 0,
            Watcher::Nobody | Watcher::NudgedThread => false,
        };
        // Whoever writes to shared memory for a sleeper makes a descriptor readable before going on.
        let mut descriptors: Vec<_> =
            attendance.descriptors.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
        all_sleep
            && !protocol.news
            && !protocol.has_own_work()
            && protocol.chores.is_empty()
            && poll(&mut descriptors, Some(&Timespec::default())) == Ok(0)
    }

    fn resolve(&self, sleeper: &Sleeper) -> Sleeper<Unmet> {
        let &Sleeper { id, kernel_id, wait: Wait { call, site, form, .. } } = sleeper;
        let unmet = |id: &OpId| Unmet::of(self.protocol.operations.get(*id)?);
        let mut needs = SmallVec::new();
        for need in &sleeper.wait.needs {
            match *need {
                Need::Operation(id) => needs.extend(unmet(&id)),
                Need::List(ListId(list)) => needs.extend(self.lists[list].iter().filter_map(unmet)),
                Need::Unlisted => {
                    let unfinished = self.protocol.operations.iter_unfinished();
                    needs.extend(unfinished.filter_map(|(_, op)| Unmet::of(op)));
                }
                Need::Unposted(origin, peer) => needs.push(Unmet::Receive(origin, peer)),
                Need::Steps(origin) => needs.push(Unmet::Steps(origin)),
                Need::Peer(peer) => needs.push(Unmet::Peer(peer)),
                Need::Lock(window, rank, kind) => needs.push(Unmet::Lock(window, rank, kind)),
                Need::Outside => needs.push(Unmet::Outside),
            }
        }
        Sleeper { id, kernel_id, wait: Wait { call, site, form, needs } }
    }
}
