//! What node collectives keep for each communicator and for each rank, and the audit of calls that
//! nobody had to read.

use std::sync::{Arc, Mutex, OnceLock};

use super::segment::{Board, Caption, Pool};
use crate::context::Context;
use crate::data::ElementType;
use crate::engine::ContextId;
use crate::fabric::PROTOCOL_VERSION;
use crate::p2p::round::describe_call;
use crate::{Error, Result};

/// A communicator that is made, used once and dropped should not pay for an agreement.
const CALLS_BEFORE_LEASE: u64 = 4;

/// What one rank's communicators share.
pub(super) struct Shared {
    pub(super) pool: Arc<Pool>,
    /// The first that a dropped communicator found among its calls.
    disagreement: OnceLock<Disagreement>,
}

impl Shared {
    /// `None` if the job uses no shared memory.
    pub(super) fn of(context: &Context) -> Option<&Arc<Self>> {
        let node = context.rank_state().node()?;
        let make =
            || Arc::new(Self { pool: Arc::new(Pool::new(node)), disagreement: OnceLock::new() });
        Some(context.rank_state().extension().get_or_init(make))
    }
}

/// One communicator's state.
pub(super) struct State {
    pub(super) leased: Option<Leased>,
    calls_without_lease: u64,
}

impl State {
    /// The lock is held for the length of a call.
    #[inline]
    pub(super) fn of(context: &Context) -> &Mutex<Self> {
        context.extension().get_or_init(|| Self::first(context))
    }

    #[cold]
    fn first(context: &Context) -> Mutex<Self> {
        let shared = (context.id() == ContextId::WORLD).then(|| Shared::of(context)).flatten();
        let leased =
            shared.map(|shared| Leased::new(context, shared, Board::of_world(&shared.pool)));
        Mutex::new(Self { leased, calls_without_lease: 0 })
    }

    /// Counts a call without a board, and returns whether the members try to lease one in it. They
    /// all count the same calls, and try ever more rarely.
    pub(super) fn is_time_to_lease(&mut self) -> bool {
        self.calls_without_lease += 1;
        self.calls_without_lease >= CALLS_BEFORE_LEASE && self.calls_without_lease.is_power_of_two()
    }
}

/// A communicator's board, and what it remembers of the calls made there.
pub(super) struct Leased {
    pub(super) board: Board,
    /// A digest of all the calls.
    pub(super) history: u32,
    /// The root of the last broadcast.
    pub(super) last_root: usize,
    /// This rank's and each member's rank in the communicator.
    rank: usize,
    ranks: Box<[u32]>,
    shared: Arc<Shared>,
}

impl Leased {
    pub(super) fn new(context: &Context, shared: &Arc<Shared>, board: Board) -> Self {
        let nodes = context.nodes();
        Self {
            board,
            // A rank from before shared memory had a version then disagrees with every call.
            history: PROTOCOL_VERSION.into(),
            last_root: 0,
            rank: context.rank(),
            ranks: nodes.members(nodes.my_node()).into(),
            shared: shared.clone(),
        }
    }

    /// The earliest step still on show in which a member's call differs from this rank's. A root
    /// reads no notes, so two roots would otherwise never learn of each other. With `all_finished`,
    /// a step that only one of them took counts too.
    pub(super) fn find_disagreement(&self, all_finished: bool) -> Option<Disagreement> {
        let ours = self.board.recent_captions(self.board.me());
        self.ranks.iter().enumerate().find_map(|(member, &other)| {
            let theirs = self.board.recent_captions(member);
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
    /// Whichever member leaves last sees all notes. Its rank reports what it found when it finishes.
    fn drop(&mut self) {
        if let Some(disagreement) = self.find_disagreement(false) {
            self.shared.disagreement.get_or_init(|| disagreement);
        }
    }
}

/// Looks at a communicator's board from outside any call.
fn inspect<T>(context: &Context, look: impl FnOnce(&Leased) -> T) -> Option<T> {
    context.extension().get::<Mutex<State>>()?.try_lock().ok()?.leased.as_ref().map(look)
}

/// How many steps this rank has taken on the communicator's board.
pub(crate) fn steps_posted(context: &Context) -> u64 {
    inspect(context, |leased| leased.board.steps_posted()).unwrap_or(0)
}

/// Once all ranks have finished: fails if any calls on a board disagreed without anybody noticing.
pub(crate) fn audit(world: &Context) -> Result<()> {
    let earlier = Shared::of(world).and_then(|shared| shared.disagreement.get().copied());
    let found = earlier.or_else(|| inspect(world, |leased| leased.find_disagreement(true))?);
    found.map_or(Ok(()), |disagreement| Err(disagreement.into_error()))
}

/// Two members' notes for one step, which should have been alike. Ranks are the communicator's.
#[derive(Clone, Copy)]
pub(super) struct Disagreement {
    pub(super) rank: usize,
    pub(super) ours: Caption,
    pub(super) other: usize,
    /// `None` if it never took the step.
    pub(super) theirs: Option<Caption>,
}

impl Disagreement {
    pub(super) fn into_error(self) -> Error {
        let describe = |caption: Caption| {
            describe_call(caption.stamp, ElementType::from_code(caption.element))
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
