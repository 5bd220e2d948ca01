//! What node collectives keep for each communicator and for each rank, and the audit of calls that
//! nobody had to read.

use std::sync::{Arc, Mutex, OnceLock};

use super::segment::{FLAT_MEMBERS_MAX, Pool, Segments, Summary};
use crate::context::Context;
use crate::data::ElementType;
use crate::engine::{ContextId, Guard, Lock, Queue};
use crate::fabric::{PROTOCOL_VERSION, Peer};
use crate::locked::MutexExt;
use crate::p2p::round::{Round, describe_call};
use crate::{Error, Result};

/// A communicator that is made, used once and dropped should not pay for an agreement.
const CALLS_BEFORE_LEASE: u64 = 4;

/// What one rank's communicators share.
pub(super) struct Shared {
    pool: Arc<Pool>,
    /// The world's communicator takes these at its first call.
    world_segments: Mutex<Option<Segments>>,
    /// The first disagreement that a dropped communicator found among its calls.
    disagreement: OnceLock<Disagreement>,
}

impl Shared {
    /// `None` if the job uses no shared memory.
    pub(super) fn of(context: &Context) -> Option<&Arc<Self>> {
        let (node, job) = (context.rank_state().node()?, context.rank_state().job());
        Some(context.rank_state().extension().get_or_init(|| {
            let is_here = |&rank: &usize| job.node_of_rank[rank] == job.node_of_rank[job.rank];
            let (pool, world) =
                Pool::open(node, (0..job.size).filter(is_here).map(Peer::new).collect());
            Arc::new(Self {
                pool,
                world_segments: Mutex::new(Some(Segments::new(world))),
                disagreement: OnceLock::new(),
            })
        }))
    }

    pub(super) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }
}

/// One communicator's state.
pub(super) struct State {
    /// Each is locked for the length of a call's node phase.
    blocking: Lock<Line>,
    nonblocking: Lock<Line>,
    /// Gives the nonblocking calls their turns.
    queue: Queue,
}

impl State {
    #[inline]
    fn of(context: &Context) -> &Self {
        context.extension().get_or_init(|| Self::first(context))
    }

    #[cold]
    fn first(context: &Context) -> Self {
        let mut blocking = Line::default();
        if context.id() == ContextId::WORLD
            && let Some(shared) = Shared::of(context)
            && let Some(segments) = shared.world_segments.locked().take()
        {
            blocking.install(context, shared, segments);
        }
        Self {
            blocking: Lock::new(blocking),
            nonblocking: Lock::new(Line::default()),
            queue: Queue::default(),
        }
    }

    /// The line of this call. `None` if another thread is in a call on it.
    #[inline]
    pub(super) fn line(node: Round<'_>) -> Option<Guard<'_, Line>> {
        let state = Self::of(node.context());
        if node.is_blocking() { &state.blocking } else { &state.nonblocking }.try_lock()
    }
}

/// The queue in which a nonblocking call must wait its turn to use segments. `None` if it would gain
/// nothing.
#[inline]
pub(crate) fn queue_of(context: &Context) -> Option<&Queue> {
    let nodes = context.nodes();
    let has_node_phase = !context.is_inter()
        && context.rank_state().node().is_some()
        && nodes.members(nodes.my_node()).len() > 1;
    has_node_phase.then(|| &State::of(context).queue)
}

/// Calls that all members make in one order: a communicator's blocking ones, or its nonblocking ones.
#[derive(Default)]
pub(super) struct Line {
    pub(super) leased: Option<Leased>,
    /// How many calls found no segments to suit them, and whether any of those needed a bulk.
    unsuited: (u64, bool),
}

impl Line {
    pub(super) fn install(&mut self, context: &Context, shared: &Arc<Shared>, segments: Segments) {
        let nodes = context.nodes();
        self.unsuited = (0, false);
        self.leased = Some(Leased {
            segments,
            // A rank from before shared memory had a version then disagrees with every call.
            history: PROTOCOL_VERSION.into(),
            last_root: 0,
            rank: context.rank(),
            ranks: nodes.members(nodes.my_node()).into(),
            shared: shared.clone(),
        });
    }

    /// Counts a call without suitable segments. If the members try to lease some in it, returns
    /// whether those are to have a bulk. They all count the same calls, and try ever more rarely.
    pub(super) fn count_unsuited(&mut self, needs_bulk: bool) -> Option<bool> {
        let (calls, needed_bulk) = (self.unsuited.0 + 1, self.unsuited.1 || needs_bulk);
        let is_due = calls >= CALLS_BEFORE_LEASE && calls.is_power_of_two();
        // If no bulk is to be had, short calls still get their chance.
        self.unsuited = (calls, needed_bulk && !is_due);
        is_due.then_some(needed_bulk)
    }
}

/// A communicator's segments, and what it remembers of the calls made there.
pub(super) struct Leased {
    pub(super) segments: Segments,
    /// A digest of all the calls.
    pub(super) history: u32,
    /// The root of the last broadcast.
    pub(super) last_root: usize,
    /// The communicator's ranks of this member and of all members, for reports.
    rank: usize,
    ranks: Box<[u32]>,
    shared: Arc<Shared>,
}

impl Leased {
    /// The earliest recent step in which `member`'s call differs from this rank's. With
    /// `all_finished`, a step that it never took counts too.
    pub(super) fn disagreement_with(
        &self,
        member: usize,
        all_finished: bool,
    ) -> Option<Disagreement> {
        let [ours, theirs] =
            [self.segments.team().me(), member].map(|it| self.segments.recent_summaries(it));
        let other = self.ranks[member] as usize;
        let found = |ours, theirs| Disagreement { rank: self.rank, ours, other, theirs };
        let differing = ours.iter().find_map(|&(step, ours)| {
            let &(_, theirs) = theirs.iter().find(|&&(at, _)| at == step)?;
            (theirs.history != ours.history).then(|| found(ours, Some(theirs)))
        });
        let their_last_step = theirs.last().map_or(0, |&(step, _)| step);
        let unanswered = ours.iter().find(|&&(step, _)| all_finished && step > their_last_step);
        differing.or(unanswered.map(|&(_, ours)| found(ours, None)))
    }

    /// A root reads no flags, so two roots would otherwise never learn of each other. Many members
    /// look only at their neighbors, since any disagreement shows between some two of those.
    fn find_disagreement(&self, all_finished: bool) -> Option<Disagreement> {
        let (me, members) = (self.segments.team().me(), self.ranks.len());
        let is_compared = |&member: &usize| {
            member != me && (members <= FLAT_MEMBERS_MAX || member.abs_diff(me) == 1)
        };
        (0..members).filter(is_compared).find_map(|it| self.disagreement_with(it, all_finished))
    }
}

impl Drop for Leased {
    /// Whichever member leaves last sees all flags. Its rank reports what it found when it finishes.
    fn drop(&mut self) {
        if let Some(disagreement) = self.find_disagreement(false) {
            self.shared.disagreement.get_or_init(|| disagreement);
        }
    }
}

/// Looks at a line's segments from outside any call.
fn inspect<T>(line: &Lock<Line>, look: impl FnOnce(&Leased) -> Option<T>) -> Option<T> {
    look(line.try_lock()?.leased.as_ref()?)
}

/// How many steps this rank's blocking calls have taken on the communicator's segments.
pub(crate) fn steps_posted(context: &Context) -> u64 {
    let steps = |state: &State| inspect(&state.blocking, |it| Some(it.segments.steps_posted()));
    context.extension().get().and_then(steps).unwrap_or(0)
}

/// Whether the blocking calls have segments, and whether the nonblocking ones do.
#[cfg(test)]
pub(super) fn leases(context: &Context) -> [bool; 2] {
    let state = State::of(context);
    [&state.blocking, &state.nonblocking].map(|line| inspect(line, |_| Some(())).is_some())
}

/// Once all ranks have finished: fails if any calls in shared memory disagreed without anybody
/// noticing.
pub(crate) fn audit(world: &Context) -> Result<()> {
    let earlier = world
        .rank_state()
        .extension()
        .get::<Arc<Shared>>()
        .and_then(|shared| shared.disagreement.get().copied());
    let state = world.extension().get::<State>();
    // A C program may leave a nonblocking call open that the others never make.
    let all_make = !crate::engine::leniency::is_lenient();
    let mut lines =
        state.into_iter().flat_map(|it| [(&it.blocking, true), (&it.nonblocking, all_make)]);
    let found = earlier.or_else(|| {
        lines.find_map(|(line, all_make)| inspect(line, |it| it.find_disagreement(all_make)))
    });
    found.map_or(Ok(()), |disagreement| Err(disagreement.into_error()))
}

/// Two members' flags for one step, which should have been alike. Ranks are the communicator's.
#[derive(Clone, Copy)]
pub(super) struct Disagreement {
    pub(super) rank: usize,
    pub(super) ours: Summary,
    pub(super) other: usize,
    /// `None` if it never took the step.
    pub(super) theirs: Option<Summary>,
}

impl Disagreement {
    pub(super) fn into_error(self) -> Error {
        let describe = |summary: Summary| {
            describe_call(summary.stamp, ElementType::from_code(summary.element))
        };
        let (ours, mut theirs) =
            (describe(self.ours), self.theirs.map_or("no such call".into(), describe));
        if theirs == ours {
            let is_same_call = self.theirs.is_some_and(|theirs| theirs.stamp == self.ours.stamp);
            theirs += if is_same_call {
                ", after other calls than this rank made, or with other counts"
            } else {
                ", but of another length"
            };
        }
        Error::disagreement(self.rank, ours, self.other, theirs)
    }
}
