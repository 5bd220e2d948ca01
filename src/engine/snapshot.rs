//! A look at the engine from outside, for the deadlock detector. It wakes nobody.

use std::os::fd::AsFd;
use std::time::Duration;

use rmpi_launch::diagnosis::Flow;
use smallvec::SmallVec;

use super::matching::Envelope;
use super::need::{Exclusion, Need, Sleeper, Wait};
use super::operation::{OpId, Operation, Origin, Phase};
use super::runtime::Runtime;
use super::state::Engine;
use crate::Error;
use crate::fabric::Peer;
use crate::sys::poll::wait_readable;

/// Enough to find a hint in, however deep the queue is.
const MESSAGES_SEEN_MAX: usize = 1024;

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
        match op.phase() {
            Phase::Vacant | Phase::Done => None,
            Phase::Sending | Phase::Requested | Phase::Cleared => {
                Some(Self::Send(op.origin(), op.peer()))
            }
            Phase::Posted(_) | Phase::Receiving | Phase::Uploading => {
                Some(Self::Receive(op.origin(), op.peer()))
            }
            Phase::Running => Some(Self::Steps(op.origin())),
        }
    }
}

/// The engine at one moment.
pub(crate) struct Observation {
    /// It rises whenever a thread wakes and stays in rmpi, or comes back to it.
    pub(crate) activity: u64,
    /// Somebody sleeps on the transports.
    pub(crate) is_parked: bool,
    /// Whoever waits sleeps, and nothing has happened that will wake them.
    pub(crate) is_quiet: bool,
    /// How many threads are in the wait function, asleep or not.
    pub(crate) waiters: usize,
    pub(crate) sleepers: Vec<Sleeper<Unmet>>,
    /// All that are unfinished, each with whether a future awaits it.
    pub(crate) operations: Vec<(Unmet, bool)>,
    /// Each task that is queued, with the one that it is behind.
    pub(crate) queued: Vec<[Origin; 2]>,
    /// The oldest that no receive has matched.
    pub(crate) messages: Vec<(Peer, Envelope)>,
    /// By peer.
    pub(crate) traffic: Vec<Flow>,
    /// The first peer that it has given up on, and why.
    pub(crate) lost: Option<(Peer, Error)>,
}

impl Runtime {
    /// Returns once a sleep on the transports has lasted long enough for a report.
    pub(crate) async fn fell_quiet(&self) {
        self.quiet.notified().await;
    }

    /// Unlike [`enter`](Self::enter), this leaves sleepers and the helper as they are.
    pub(crate) fn inspect<T>(&self, look: impl FnOnce(&Engine) -> T) -> T {
        look(&self.engine.lock())
    }

    pub(crate) fn observe(&self) -> Observation {
        self.inspect(|engine| {
            let (attendance, channels) = (&engine.attendance, engine.protocol.channels());
            let operations = engine.protocol.operations().unfinished();
            let watched = engine.watched_peers();
            let messages = engine.unexpected_messages().take(MESSAGES_SEEN_MAX);
            let faults = engine.protocol.faults();
            let lost = channels.losses().find(|&(peer, _)| !faults.is_dead(peer));
            let lost = lost.filter(|_| channels.failure().is_none());
            // Bytes to and from the dead are under way for ever.
            let mut traffic = engine.router.traffic();
            for peer in faults.deaths() {
                traffic.get_mut(peer.index()).map(std::mem::take);
            }
            Observation {
                activity: engine.polls,
                is_parked: attendance.is_parked(),
                is_quiet: is_quiet(engine),
                waiters: attendance.waiters,
                sleepers: attendance
                    .asleep
                    .iter()
                    .map(|sleeper| resolve(engine, sleeper))
                    .collect(),
                operations: operations
                    .filter_map(|(_, op)| Some((Unmet::of(op)?, op.is_awaited())))
                    .chain(watched.map(|(task, peer)| (Unmet::Receive(task, Some(peer)), false)))
                    .collect(),
                queued: engine.queued_tasks().collect(),
                messages: messages.map(|message| (message.peer, message.envelope)).collect(),
                traffic,
                lost: lost.map(|(peer, error)| (peer, error.clone())),
            }
        })
    }
}

fn is_quiet(Engine { protocol, attendance, .. }: &Engine) -> bool {
    // Whoever writes to shared memory for a sleeper makes a descriptor readable before going on.
    let descriptors: Vec<_> = attendance.descriptors.iter().map(AsFd::as_fd).collect();
    attendance.do_all_sleep()
        && !protocol.has_news()
        && !protocol.has_own_work()
        && !protocol.operations().has_deferred()
        && matches!(wait_readable(&descriptors, Some(Duration::ZERO)), Ok(false))
}

fn resolve(engine: &Engine, sleeper: &Sleeper) -> Sleeper<Unmet> {
    let &Sleeper { id, kernel_id, wait: Wait { call, site, form, .. } } = sleeper;
    let (operations, mut needs) = (engine.protocol.operations(), SmallVec::new());
    let unmet = |id: &OpId| Unmet::of(operations.get(*id)?);
    for need in &sleeper.wait.needs {
        match *need {
            Need::Operation(id) => needs.extend(unmet(&id)),
            Need::List(list) => needs.extend(engine.lists.members(list).iter().filter_map(unmet)),
            Need::Unlisted => {
                needs.extend(operations.unfinished().filter_map(|(_, op)| Unmet::of(op)))
            }
            Need::Unposted(origin, peer) => needs.push(Unmet::Receive(origin, peer)),
            Need::Steps(origin) => needs.push(Unmet::Steps(origin)),
            Need::Peer(peer) => needs.push(Unmet::Peer(peer)),
            Need::Lock(window, rank, kind) => needs.push(Unmet::Lock(window, rank, kind)),
            Need::Outside => needs.push(Unmet::Outside),
        }
    }
    if let Some((origin, conditions, condition)) = &sleeper.wait.watched {
        let peers = conditions.awaited(*condition).into_iter();
        needs.extend(peers.map(|peer| Unmet::Receive(*origin, Some(peer))));
    }
    Sleeper { id, kernel_id, wait: Wait { call, site, form, needs, watched: None } }
}
