//! One call's steps on the segments: waiting for room, posting, and reading the others' flags.

use std::cell::RefCell;
use std::ops::Range;

use super::crowd;
use super::segment::{Flags, Segments, Summary};
use super::state::{Disagreement, Leased, State};
use crate::data::{ElementType, copy_bytes, copy_for_another_core};
use crate::engine::Wait;
use crate::p2p::round::Round;
use crate::{Error, Result};

/// See [`Steps::pause_for_answer`].
const PAUSES_BEFORE_ANSWER: usize = 2;

/// One call on the segments of a node's members.
pub(super) struct Steps<'c> {
    node: Round<'c>,
    pub(super) state: &'c mut Leased,
    summary: Summary,
}

/// Runs a call on the segments, if it has any. `bytes` is a length on which all members must agree.
#[inline(always)]
pub(super) fn run_if_leased(
    node: Round<'_>,
    bytes: usize,
    run: impl FnOnce(&mut Steps<'_>) -> Result<()>,
) -> Option<Result<()>> {
    if !node.is_blocking() || node.size() < 2 || node.context().rank_state().node().is_none() {
        return None;
    }
    let Some(mut state) = State::try_lock(node.context()) else {
        return Some(Err(concurrent_calls()));
    };
    let state = state.leased.as_mut()?;
    let (signature, bytes) = (node.signature(), bytes as u64);
    let call = node.stamp() ^ bytes.rotate_left(16) ^ u64::from(node.sequence()) << 40;
    state.history =
        ((u64::from(state.history) << 20 ^ call).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32;
    let summary = Summary {
        stamp: node.stamp(),
        bytes,
        element: signature.element.code(),
        history: state.history,
    };
    Some(run(&mut Steps { node, state, summary }))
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

impl Steps<'_> {
    #[inline]
    pub(super) fn me(&self) -> usize {
        self.state.segments.me()
    }

    #[inline]
    pub(super) fn members(&self) -> usize {
        self.state.segments.members()
    }

    #[inline]
    pub(super) fn segments(&mut self) -> &mut Segments {
        &mut self.state.segments
    }

    #[inline]
    pub(super) fn flags(&self) -> Flags<'_> {
        self.state.segments.flags()
    }

    /// Drives the engine until `is_over`. `describe` names the awaited members for deadlock reports.
    #[inline(always)]
    fn wait(
        &mut self,
        describe: impl Fn(&Round<'_>, &Segments) -> Wait,
        mut is_over: impl FnMut(&mut Segments) -> bool,
    ) -> Result<()> {
        if is_over(self.segments()) {
            return Ok(());
        }
        let (node, segments) = (&self.node, &mut self.state.segments);
        let segments = RefCell::new(segments);
        let describe = || describe(node, &segments.borrow());
        let mut engine = node.context().runtime().enter();
        engine.wait_for(describe, |_| is_over(&mut segments.borrow_mut()).then_some(()))
    }

    /// Waits until `have_posted` finds the flags of `awaited`.
    #[inline(always)]
    fn wait_for_flags(
        &mut self,
        awaited: Range<usize>,
        mut have_posted: impl FnMut(&mut Segments) -> bool,
    ) -> Result<()> {
        let job = self.node.context().rank_state().job();
        let (ranks, cores) = (job.ranks_on_machine, job.cores_on_machine);
        let is_crowded = ranks > cores && ranks == self.members();
        if is_crowded {
            self.state.placement.restore(&self.state.segments, cores);
        }
        self.wait(
            |node, segments| {
                node.describe_wait(
                    segments.laggards(false).filter(|member| awaited.contains(member)),
                )
            },
            |segments| match is_crowded {
                true => crowd::spin_for(segments, awaited.clone(), &mut have_posted),
                false => have_posted(segments),
            },
        )
    }

    #[inline(always)]
    fn wait_for_room(&mut self, has_room: impl FnMut(&mut Segments) -> bool) -> Result<()> {
        self.wait(|node, segments| node.describe_wait(segments.laggards(true)), has_room)
    }

    /// The payload of the next flag, beside the flags of the current step.
    #[inline(always)]
    pub(super) fn draft(&mut self, bytes: usize) -> Result<(&mut [u8], Flags<'_>)> {
        self.wait_for_room(|segments| segments.has_room(bytes))?;
        Ok(self.segments().draft(bytes))
    }

    /// The way to copy into a draft where all members write and read. Two members own the lines of
    /// their drafts already.
    #[inline]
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
        let summary = self.summary;
        self.segments().post(summary);
        // Polling too soon would take away the lines that the others are just about to write.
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

    /// As [`post`](Self::post), in a call whose data flows one way, so that the buffer's lines are
    /// with their last readers.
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
        if self.segments().suits_common(payload.len()) {
            self.wait_for_room(Segments::has_common_room)?;
            // A second root takes its own buffer, and the summaries tell of the mismatch.
            if let Some(draft) = self.segments().claim_common(payload.len()) {
                copy_for_another_core(draft, payload);
                self.post_draft();
                return Ok(());
            }
        }
        self.post_one_way(payload)
    }

    /// Comes before a call's first swap. Without pair slots it takes a step, so that the others
    /// fail too.
    #[inline]
    pub(super) fn require_pair_slots(&mut self) -> Result<()> {
        if self.segments().holds_pair_slots() {
            Ok(())
        } else {
            self.post(&[]).and(Err(out_of_step()))
        }
    }

    /// A whole step, with the draft: gives every member its pair slot, and takes theirs.
    #[inline]
    pub(super) fn swap(&mut self) -> Result<Flags<'_>> {
        let summary = self.summary;
        self.segments().post_swap(summary);
        std::hint::spin_loop();
        let agreement = self.read_all(0).map(drop);
        self.segments().take_pair_slots();
        agreement?;
        if self.segments().holds_pair_slots() { Ok(self.flags()) } else { Err(out_of_step()) }
    }

    /// Leaves the other of two members the time to answer with `bytes`, before polling its lines.
    #[inline]
    pub(super) fn pause_for_answer(&mut self, bytes: usize) {
        if self.segments().prefetches(bytes) {
            (0..PAUSES_BEFORE_ANSWER).for_each(|_| std::hint::spin_loop());
        }
    }

    /// Waits for `member`'s flag of this step, and gives its payload.
    #[inline(always)]
    pub(super) fn read(&mut self, member: usize, bytes: usize) -> Result<&[u8]> {
        self.wait_for_flags(member..member + 1, |segments| {
            segments.prefetch_payload(bytes);
            segments.has_posted(member)
        })?;
        self.check(member)?;
        Ok(self.flags().payload(member, bytes))
    }

    /// Waits for all flags of this step, whose payloads have about `bytes`.
    #[inline(always)]
    pub(super) fn read_all(&mut self, bytes: usize) -> Result<Flags<'_>> {
        let mut next = 0;
        self.wait_for_flags(0..self.members(), |segments| {
            segments.prefetch_payload(bytes);
            segments.have_all_posted(&mut next)
        })?;
        if !self.flags().others_say(self.summary) {
            self.check_all()?;
        }
        Ok(self.flags())
    }

    #[inline]
    fn check(&self, member: usize) -> Result<()> {
        let theirs = self.flags().summary(member);
        if theirs == self.summary { Ok(()) } else { self.check_closely(member, theirs) }
    }

    #[cold]
    fn check_all(&self) -> Result<()> {
        (0..self.members()).try_for_each(|member| self.check(member))
    }

    /// Summaries may differ in their element types alone, since bytes match any.
    #[cold]
    fn check_closely(&self, member: usize, theirs: Summary) -> Result<()> {
        let (context, lengths) =
            (self.node.context(), [theirs.bytes as usize, self.summary.bytes as usize]);
        let other = context.nodes().members(context.nodes().my_node())[member] as usize;
        self.node.check(other, theirs.stamp, ElementType::from_code(theirs.element), lengths)?;
        if theirs.history == self.summary.history {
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
            Disagreement { rank: context.rank(), ours: self.summary, other, theirs: Some(theirs) };
        Err(earlier.unwrap_or(current).into_error())
    }

    #[inline(always)]
    pub(super) fn barrier(&mut self) -> Result<()> {
        self.post(&[])?;
        self.read_all(0).map(drop)
    }
}
