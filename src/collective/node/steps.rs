//! A node's collectives on shared memory, with no messages.
//!
//! Every member posts a note in each step and reads the notes that it needs in place, so a short
//! call is one step: one cache line's journey, and for crowded ranks one turn on a core each. Long
//! data goes piece by piece, so that readers work on one piece while writers fill the next.
//!
//! Only blocking calls come here. A nonblocking one could not keep the order of steps, and uses
//! messages; so does a communicator until all its members on the node have leased a board.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{PoisonError, TryLockError};

use super::segment::{Board, Caption, Lease, Notes, PAYLOAD_BYTES_MAX};
use super::state::{Disagreement, Leased, Shared, State};
use crate::collective::blocks::{Blocks, even};
use crate::data::{
    ElementType, copy_bytes, copy_for_another_core, copy_from_memory, copy_to_memory,
};
use crate::engine::Wait;
use crate::p2p::round::Round;
use crate::{Error, Result};

/// No other messages travel here, so none can be taken for a lease.
const LEASE_LANE: u8 = 3;
/// A crowded rank's looks for one member's note, while others on its core may have work to do.
const LOOKS_FOR_ONE_MAX: usize = 40;
/// And for the last notes of a step, which all on its core are waiting for.
const LOOKS_FOR_ALL_MAX: usize = 250;
const PAUSES_BEFORE_ANSWER: usize = 2;

/// One call on the boards of a node's members.
pub(super) struct Steps<'c> {
    node: Round<'c>,
    pub(super) state: &'c mut Leased,
    caption: Caption,
}

/// Runs a call on the board, if it may use one. `bytes` is a length on which all members must agree.
#[inline(always)]
pub(super) fn run_if_leased(
    node: Round<'_>,
    bytes: usize,
    run: impl FnOnce(&mut Steps<'_>) -> Result<()>,
) -> Option<Result<()>> {
    if !could_use_board(node) {
        return None;
    }
    let mut state = match State::of(node.context()).try_lock() {
        Ok(state) => state,
        Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner(),
        Err(TryLockError::WouldBlock) => return Some(Err(concurrent_calls())),
    };
    let state = state.leased.as_mut()?;
    let (signature, bytes) = (node.signature(), bytes as u64);
    let call = node.stamp() ^ bytes.rotate_left(16) ^ u64::from(node.sequence()) << 40;
    state.history =
        ((u64::from(state.history) << 20 ^ call).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
    let caption = Caption {
        stamp: node.stamp(),
        bytes,
        element: signature.element.code(),
        history: state.history,
    };
    Some(run(&mut Steps { node, state, caption }))
}

#[inline(always)]
fn could_use_board(node: Round<'_>) -> bool {
    node.is_blocking() && node.size() > 1 && node.context().rank_state().node().is_some()
}

/// Counts a call that found no board, and returns whether it is one in which to [`lease`].
pub(super) fn is_time_to_lease(node: Round<'_>) -> bool {
    could_use_board(node)
        && State::of(node.context())
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .is_time_to_lease()
}

#[cold]
fn concurrent_calls() -> Error {
    Error::Argument(
        "two threads are in collective calls on one communicator: give each its own with dup"
            .into(),
    )
}

#[cold]
fn out_of_step() -> Error {
    Error::Argument("the ranks are out of step, since they disagreed on a collective call".into())
}

/// Gives the communicator boards for its later calls, if every member has one free.
pub(super) async fn lease(node: Round<'_>) -> Result<()> {
    let context = node.context();
    let Some(shared) = Shared::of(context) else { return Ok(()) };
    let memory = &shared.pool;
    let own = memory.lease_board();
    let mut leases = vec![own; node.size()];
    let places = |member| even(member, size_of::<Lease>()).start;
    // If this fails, others may have the lease, so the board stays out of use.
    crate::collective::algorithm::allgather::flat(
        node.lane(LEASE_LANE),
        bytemuck::cast_slice_mut(&mut leases),
        Blocks(&places),
    )
    .await?;
    if leases.iter().all(|lease| lease.is_granted()) {
        let board = Board::new(memory, leases, node.rank());
        State::of(context).lock().unwrap_or_else(PoisonError::into_inner).leased =
            Some(Leased::new(context, shared, board));
    } else {
        memory.return_unused(own);
    }
    Ok(())
}

impl Steps<'_> {
    #[inline(always)]
    pub(super) fn me(&self) -> usize {
        self.node.rank()
    }

    #[inline(always)]
    pub(super) fn members(&self) -> usize {
        self.node.size()
    }

    #[inline(always)]
    pub(super) fn board(&mut self) -> &mut Board {
        &mut self.state.board
    }

    #[inline(always)]
    pub(super) fn notes(&self) -> Notes<'_> {
        self.state.board.notes()
    }

    /// `describe` names members that must post before it is over, for deadlock reports.
    #[inline(always)]
    fn wait(
        &mut self,
        describe: impl Fn(&Round<'_>, &Board) -> Wait,
        mut is_over: impl FnMut(&mut Board) -> bool,
    ) -> Result<()> {
        if is_over(self.board()) {
            return Ok(());
        }
        let (node, board) = (&self.node, &mut self.state.board);
        let board = RefCell::new(board);
        let describe = || describe(node, &board.borrow());
        let mut engine = node.context().runtime().enter();
        engine.wait_for(describe, |_| is_over(&mut board.borrow_mut()).then_some(()))
    }

    /// Waits for the notes of `awaited`, of which `have_posted` tells.
    #[inline(always)]
    fn wait_for_notes(
        &mut self,
        awaited: Range<usize>,
        mut have_posted: impl FnMut(&mut Board) -> bool,
    ) -> Result<()> {
        let job = &self.node.context().rank_state().job();
        let (ranks, cores) = (job.ranks_on_machine, job.cores_on_machine);
        let is_whole_crowd = ranks > cores && ranks == self.members();
        if is_whole_crowd {
            self.board().return_to_own_core(cores);
        }
        self.wait(
            |node, board| {
                node.describe_wait(board.laggards(false).filter(|member| awaited.contains(member)))
            },
            |board| match is_whole_crowd {
                true => linger(board, awaited.clone(), &mut have_posted),
                false => have_posted(board),
            },
        )
    }

    #[inline(always)]
    fn wait_for_room(&mut self, has_room: impl FnMut(&mut Board) -> bool) -> Result<()> {
        self.wait(|node, board| node.describe_wait(board.laggards(true)), has_room)
    }

    /// The payload of the next note, beside the notes of the current step.
    #[inline(always)]
    pub(super) fn draft(&mut self, bytes: usize) -> Result<(&mut [u8], Notes<'_>)> {
        self.wait_for_room(|board| board.has_room(bytes))?;
        Ok(self.board().draft(bytes))
    }

    /// The way to copy into a draft where all members write and read. Two members own the lines of
    /// their drafts already.
    #[inline(always)]
    pub(super) fn filler(&self) -> impl Fn(&mut [u8], &[u8]) + use<> {
        let owns_lines = self.members() == 2;
        #[inline(always)]
        move |draft, payload| {
            if owns_lines {
                copy_bytes(draft, payload)
            } else {
                copy_for_another_core(draft, payload)
            }
        }
    }

    /// Begins the next step, with the draft.
    #[inline(always)]
    pub(super) fn post_draft(&mut self) {
        let caption = self.caption;
        self.board().post(caption);
        // Looking too soon would take away the lines that the others are just about to write.
        std::hint::spin_loop();
    }

    /// Begins the next step, with `payload`.
    #[inline(always)]
    pub(super) fn post(&mut self, payload: &[u8]) -> Result<()> {
        let fill = self.filler();
        fill(self.draft(payload.len())?.0, payload);
        self.post_draft();
        Ok(())
    }

    /// As [`post`](Self::post), in a call whose data flows one way, so that the buffer's lines are with
    /// their last readers.
    #[inline(always)]
    pub(super) fn post_one_way(&mut self, payload: &[u8]) -> Result<()> {
        let draft = self.draft(payload.len())?.0;
        copy_for_another_core(draft, payload);
        self.post_draft();
        Ok(())
    }

    /// As [`post_one_way`](Self::post_one_way), in a call that has no other writer.
    #[inline(always)]
    pub(super) fn post_as_root(&mut self, payload: &[u8]) -> Result<()> {
        if self.board().suits_common(payload.len()) {
            self.wait_for_room(Board::has_common_room)?;
            // A second root takes its own buffer, and the captions tell of the mismatch.
            if let Some(draft) = self.board().claim_common(payload.len()) {
                copy_for_another_core(draft, payload);
                self.post_draft();
                return Ok(());
            }
        }
        self.post_one_way(payload)
    }

    /// Comes before a call's first swap. Without cells it takes a step, so that the others fail too.
    #[inline(always)]
    pub(super) fn require_cells(&mut self) -> Result<()> {
        if self.board().holds_cells() { Ok(()) } else { self.post(&[]).and(Err(out_of_step())) }
    }

    /// A whole step, with the draft: gives every member its cell, and takes theirs.
    #[inline(always)]
    pub(super) fn swap(&mut self) -> Result<Notes<'_>> {
        let caption = self.caption;
        self.board().post_swap(caption);
        std::hint::spin_loop();
        let agreement = self.read_all(0).map(drop);
        self.board().take_cells();
        agreement?;
        if self.board().holds_cells() { Ok(self.notes()) } else { Err(out_of_step()) }
    }

    /// Leaves the other of two members the time to answer with `bytes`, before looking at their lines.
    #[inline(always)]
    pub(super) fn pause_for_answer(&mut self, bytes: usize) {
        if self.board().watches(bytes) {
            (0..PAUSES_BEFORE_ANSWER).for_each(|_| std::hint::spin_loop());
        }
    }

    /// Waits for `member`'s note of this step, and gives its payload.
    #[inline(always)]
    pub(super) fn read(&mut self, member: usize, bytes: usize) -> Result<&[u8]> {
        self.wait_for_notes(member..member + 1, |board| {
            board.watch_payload(bytes);
            board.notes().caption(member).is_some()
        })?;
        self.check(member)?;
        Ok(self.notes().payload(member, bytes))
    }

    /// Waits for all notes of this step, whose payloads have about `bytes`.
    #[inline(always)]
    pub(super) fn read_all(&mut self, bytes: usize) -> Result<Notes<'_>> {
        let mut next = 0;
        self.wait_for_notes(0..self.members(), |board| {
            board.watch_payload(bytes);
            board.have_all_posted(&mut next)
        })?;
        if !self.notes().others_say(self.me(), self.caption) {
            self.check_all()?;
        }
        Ok(self.notes())
    }

    #[inline(always)]
    fn check(&self, member: usize) -> Result<()> {
        let theirs = self.notes().caption(member).expect("it has posted");
        if theirs == self.caption { Ok(()) } else { self.check_closely(member, theirs) }
    }

    #[cold]
    fn check_all(&self) -> Result<()> {
        (0..self.members()).try_for_each(|member| self.check(member))
    }

    /// Captions may differ in their element types alone, since bytes match any.
    #[cold]
    fn check_closely(&self, member: usize, theirs: Caption) -> Result<()> {
        let (context, lengths) =
            (self.node.context(), [theirs.bytes as usize, self.caption.bytes as usize]);
        let other = context.nodes().members(context.nodes().my_node())[member] as usize;
        self.node.check(other, theirs.stamp, ElementType::from_code(theirs.element), lengths)?;
        if theirs.history == self.caption.history {
            return Ok(());
        }
        context
            .rank_state()
            .node()
            .iter()
            .try_for_each(|node| node.check_versions())
            .map_err(Error::other)?;
        let earlier = self.state.find_disagreement(false);
        let current =
            Disagreement { rank: context.rank(), ours: self.caption, other, theirs: Some(theirs) };
        Err(earlier.unwrap_or(current).into_error())
    }

    #[inline(always)]
    pub(super) fn barrier(&mut self) -> Result<()> {
        self.post(&[])?;
        self.read_all(0).map(drop)
    }
}

/// One look for notes, by a member of a crowd. Those from other cores will probably come sooner than
/// this core would come back after a yield.
#[inline(always)]
fn linger(
    board: &mut Board,
    awaited: Range<usize>,
    mut have_posted: impl FnMut(&mut Board) -> bool,
) -> bool {
    let looks = if awaited.len() == 1 { LOOKS_FOR_ONE_MAX } else { LOOKS_FOR_ALL_MAX };
    !board.is_core_needed_by(awaited)
        && (0..looks).any(|look| {
            if look > 0 {
                std::hint::spin_loop();
            }
            have_posted(board)
        })
}

/// The ways to copy out of a call's input, and into its output.
pub(super) struct Copiers {
    pub(super) fetch: fn(&mut [u8], &[u8]),
    pub(super) deliver: fn(&mut [u8], &[u8]),
}

impl Copiers {
    /// For buffers of `bytes`.
    #[inline(always)]
    pub(super) fn new(members: usize, bytes: usize) -> Self {
        if crate::collective::select::board_outputs_leave_cache(members, bytes) {
            Self { fetch: copy_from_memory, deliver: copy_to_memory }
        } else {
            Self { fetch: copy_bytes, deliver: copy_bytes }
        }
    }
}

/// Cuts `bytes` into pieces of whole `unit`s, each at most `piece_bytes_max` or else one unit. Even
/// nothing is one piece, so that every call takes a step and is compared.
#[inline(always)]
pub(super) fn pieces(
    bytes: usize,
    piece_bytes_max: usize,
    unit: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    debug_assert!(piece_bytes_max <= PAYLOAD_BYTES_MAX);
    let piece_bytes = if bytes <= piece_bytes_max {
        bytes
    } else {
        // Of nearly one length: a last one that fits in its note would upset the swapping of buffers.
        let (units, units_max) = (bytes / unit, (piece_bytes_max / unit).max(1));
        units.div_ceil(units.div_ceil(units_max)).next_multiple_of(64).min(units_max) * unit
    };
    std::iter::successors(Some(0..piece_bytes), move |last| {
        (last.end < bytes).then(|| last.end..bytes.min(last.end + piece_bytes))
    })
}
