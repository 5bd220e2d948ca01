//! A communicator's standing with its node's shared memory.

use super::Context;
use crate::fabric::PROTOCOL_VERSION;
use crate::fabric::shm::board::{Board, Caption};

/// A communicator that is made, used once and dropped should not pay for an agreement.
const CALLS_BEFORE_LEASE: u64 = 4;

pub(crate) struct BoardUse {
    pub(crate) board: Option<Board>,
    /// The digest of the calls made on the board.
    pub(crate) history: u32,
    /// Of the last broadcast.
    pub(crate) last_root: usize,
    calls_without: u64,
}

/// Two members' notes for one step, which should have been alike.
#[derive(Clone, Copy)]
pub(crate) struct Disagreement {
    /// Ranks are the communicator's.
    pub(crate) rank: usize,
    pub(crate) ours: Caption,
    pub(crate) other: usize,
    /// `None` if it never took the step.
    pub(crate) theirs: Option<Caption>,
}

impl BoardUse {
    pub(super) fn new(board: Option<Board>) -> Self {
        // A rank from before shared memory had a version then disagrees with every call.
        Self { board, history: PROTOCOL_VERSION.into(), last_root: 0, calls_without: 0 }
    }

    /// Counts a call without a board, and returns whether the members try to lease one in it. They
    /// all count the same calls, and try ever more rarely.
    pub(crate) fn is_time_to_lease(&mut self) -> bool {
        self.calls_without += 1;
        self.calls_without >= CALLS_BEFORE_LEASE && self.calls_without.is_power_of_two()
    }
}

impl Context {
    /// The earliest step still on show in which a member's call differs from this rank's. A root
    /// reads no notes, so two roots would otherwise never learn of each other. With `all_finished`,
    /// a step that only one of them took counts too.
    pub(crate) fn find_disagreement(
        &self,
        board: &Board,
        all_finished: bool,
    ) -> Option<Disagreement> {
        let nodes = self.nodes();
        let (ours, members) =
            (board.recent_captions(nodes.local_rank()), nodes.members(nodes.my_node()));
        members.iter().enumerate().find_map(|(member, &rank)| {
            let (theirs, other) = (board.recent_captions(member), rank as usize);
            let theirs_at =
                |step| theirs.iter().find(|(at, _)| *at == step).map(|&(_, caption)| caption);
            let differing = ours.iter().find_map(|&(step, ours)| {
                let theirs = theirs_at(step).filter(|theirs| theirs.history != ours.history)?;
                Some(Disagreement { rank: self.rank, ours, other, theirs: Some(theirs) })
            });
            let their_last_step = theirs.last().map_or(0, |&(step, _)| step);
            let unanswered = ours.iter().find(|&&(step, _)| all_finished && step > their_last_step);
            differing.or(unanswered.map(|&(_, ours)| Disagreement {
                rank: self.rank,
                ours,
                other,
                theirs: None,
            }))
        })
    }

    /// As [`find_disagreement`](Self::find_disagreement), outside any call.
    pub(crate) fn audit_board(&self, all_finished: bool) -> Option<Disagreement> {
        let state = self.board.try_lock().ok()?;
        self.find_disagreement(state.board.as_ref()?, all_finished)
    }
}

impl Drop for Context {
    /// Whichever member leaves last sees all notes. Its rank reports what it found when it finishes.
    fn drop(&mut self) {
        if let Some(disagreement) = self.audit_board(false) {
            self.home.disagreement.get_or_init(|| disagreement);
        }
    }
}
