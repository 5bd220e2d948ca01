//! What node collectives keep for each communicator and for each rank, and the audit of calls that
//! nobody had to read.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, TryLockError};

use super::crowd::Placement;
use super::segment::{Pool, Segments, Summary};
use crate::context::Context;
use crate::data::ElementType;
use crate::engine::ContextId;
use crate::fabric::{PROTOCOL_VERSION, Peer};
use crate::p2p::round::describe_call;
use crate::{Error, Result};

/// A communicator that is made, used once and dropped should not pay for an agreement.
const CALLS_BEFORE_LEASE: u64 = 4;

/// What one rank's communicators share.
pub(super) struct Shared {
    pool: Arc<Pool>,
    /// The world's communicator takes these at its first call.
    world_segments: Mutex<Option<Segments>>,
    /// The job's ranks on this node, ascending, and so by local rank.
    node_ranks: Box<[usize]>,
    /// The first disagreement that a dropped communicator found among its calls.
    disagreement: OnceLock<Disagreement>,
}

impl Shared {
    /// `None` if the job uses no shared memory.
    pub(super) fn of(context: &Context) -> Option<&Arc<Self>> {
        let (node, job) = (context.rank_state().node()?, context.rank_state().job());
        Some(context.rank_state().extension().get_or_init(|| {
            let (pool, world) = Pool::open(node);
            let is_here = |&rank: &usize| job.node_of_rank[rank] == job.node_of_rank[job.rank];
            let node_ranks = (0..job.size).filter(is_here).collect();
            Arc::new(Self {
                pool,
                world_segments: Mutex::new(Some(world)),
                node_ranks,
                disagreement: OnceLock::new(),
            })
        }))
    }

    pub(super) fn pool(&self) -> &Arc<Pool> {
        &self.pool
    }

    pub(super) fn local_rank_of(&self, peer: Peer) -> Option<usize> {
        self.node_ranks.binary_search(&peer.index()).ok()
    }
}

/// One communicator's state. Its lock is held for the length of a call.
pub(super) struct State {
    pub(super) leased: Option<Leased>,
    calls_without_lease: u64,
}

impl State {
    #[inline]
    fn of(context: &Context) -> &Mutex<Self> {
        context.extension().get_or_init(|| Self::first(context))
    }

    #[cold]
    fn first(context: &Context) -> Mutex<Self> {
        let mut state = Self { leased: None, calls_without_lease: 0 };
        if context.id() == ContextId::WORLD
            && let Some(shared) = Shared::of(context)
            && let Some(segments) =
                shared.world_segments.lock().unwrap_or_else(PoisonError::into_inner).take()
        {
            state.install(context, shared, segments);
        }
        Mutex::new(state)
    }

    pub(super) fn lock(context: &Context) -> MutexGuard<'_, Self> {
        Self::of(context).lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `None` if another thread is in a call.
    #[inline]
    pub(super) fn try_lock(context: &Context) -> Option<MutexGuard<'_, Self>> {
        match Self::of(context).try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub(super) fn install(&mut self, context: &Context, shared: &Arc<Shared>, segments: Segments) {
        let nodes = context.nodes();
        self.leased = Some(Leased {
            segments,
            // A rank from before shared memory had a version then disagrees with every call.
            history: PROTOCOL_VERSION.into(),
            last_root: 0,
            placement: Placement::default(),
            rank: context.rank(),
            ranks: nodes.members(nodes.my_node()).into(),
            shared: shared.clone(),
        });
    }

    /// Counts a call without segments, and returns whether the members try to lease some in it. They
    /// all count the same calls, and try ever more rarely.
    pub(super) fn is_time_to_lease(&mut self) -> bool {
        self.calls_without_lease += 1;
        self.calls_without_lease >= CALLS_BEFORE_LEASE && self.calls_without_lease.is_power_of_two()
    }
}

/// A communicator's segments, and what it remembers of the calls made there.
pub(super) struct Leased {
    pub(super) segments: Segments,
    /// A digest of all the calls.
    pub(super) history: u32,
    /// The root of the last broadcast.
    pub(super) last_root: usize,
    pub(super) placement: Placement,
    /// The communicator's ranks of this member and of all members, for reports.
    rank: usize,
    ranks: Box<[u32]>,
    shared: Arc<Shared>,
}

impl Leased {
    /// The earliest recent step in which a member's call differs from this rank's. A root
    /// reads no flags, so two roots would otherwise never learn of each other. With `all_finished`,
    /// a step that only one of them took counts too.
    pub(super) fn find_disagreement(&self, all_finished: bool) -> Option<Disagreement> {
        let ours = self.segments.recent_summaries(self.segments.me());
        self.ranks.iter().enumerate().find_map(|(member, &other)| {
            let theirs = self.segments.recent_summaries(member);
            let found = |ours, theirs| Disagreement {
                rank: self.rank,
                ours,
                other: other as usize,
                theirs,
            };
            let differing = ours.iter().find_map(|&(step, ours)| {
                let &(_, theirs) = theirs.iter().find(|&&(at, _)| at == step)?;
                (theirs.history != ours.history).then(|| found(ours, Some(theirs)))
            });
            let their_last_step = theirs.last().map_or(0, |&(step, _)| step);
            let unanswered = ours.iter().find(|&&(step, _)| all_finished && step > their_last_step);
            differing.or(unanswered.map(|&(_, ours)| found(ours, None)))
        })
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

/// Looks at a communicator's segments from outside any call.
fn inspect<T>(context: &Context, look: impl FnOnce(&Leased) -> T) -> Option<T> {
    context.extension().get::<Mutex<State>>()?.try_lock().ok()?.leased.as_ref().map(look)
}

/// How many steps this rank has taken on the communicator's segments.
pub(crate) fn steps_posted(context: &Context) -> u64 {
    inspect(context, |leased| leased.segments.steps_posted()).unwrap_or(0)
}

/// Once all ranks have finished: fails if any calls in shared memory disagreed without anybody
/// noticing.
pub(crate) fn audit(world: &Context) -> Result<()> {
    let earlier = world
        .rank_state()
        .extension()
        .get::<Arc<Shared>>()
        .and_then(|shared| shared.disagreement.get().copied());
    let found = earlier.or_else(|| inspect(world, |leased| leased.find_disagreement(true))?);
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
                ", after other calls than this rank made"
            } else {
                ", but of another length"
            };
        }
        Error::Collective { rank: self.rank, ours, other: self.other, theirs }
    }
}
