//! One call's steps on the segments: waiting for room, posting, and reading the others' flags.
//!
//! Each wait is a future. In a blocking call it waits in place, and else the engine watches for it.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Poll, ready};

use super::crowd;
use super::segment::{Flags, Segments, Summary, Wish};
use super::state::{Disagreement, Leased, Line};
use crate::data::op::Reducer;
use crate::data::{ElementType, copy_bytes, copy_for_another_core};
use crate::engine::{Conditions, Guard, Wait, Watch};
use crate::p2p::round::Round;
use crate::{Error, Result};

/// See [`Steps::pause_for_answer`].
const PAUSES_BEFORE_ANSWER: usize = 2;

/// One call on the segments of a node's members.
pub(super) struct Steps<'c> {
    node: Round<'c>,
    line: Guard<'c, Line>,
    summary: Summary,
}

#[cold]
fn out_of_step() -> Error {
    Error::Argument("the ranks are out of step, since they disagreed on a collective call".into())
}

#[inline(always)]
fn digest(history: u32, news: u64) -> u32 {
    ((u64::from(history) << 20 ^ news).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

impl<'c> Steps<'c> {
    /// `line` has segments, and `bytes` is a length on which all members must agree.
    #[inline(always)]
    pub(super) fn new(node: Round<'c>, mut line: Guard<'c, Line>, bytes: usize) -> Self {
        let (leased, bytes) = (line.leased.as_mut().expect("it has segments"), bytes as u64);
        let call = node.stamp() ^ bytes.rotate_left(16) ^ u64::from(node.sequence()) << 40;
        leased.history = digest(leased.history, call);
        let element = node.signature().element.code();
        let summary = Summary { stamp: node.stamp(), bytes, element, history: leased.history };
        Self { node, line, summary }
    }

    #[inline(always)]
    fn leased(&self) -> &Leased {
        self.line.leased.as_ref().expect("it has segments")
    }

    #[inline(always)]
    fn leased_mut(&mut self) -> &mut Leased {
        self.line.leased.as_mut().expect("it has segments")
    }

    #[inline(always)]
    pub(super) fn segments(&self) -> &Segments {
        &self.leased().segments
    }

    #[inline(always)]
    pub(super) fn segments_mut(&mut self) -> &mut Segments {
        &mut self.leased_mut().segments
    }

    #[inline(always)]
    pub(super) fn me(&self) -> usize {
        self.segments().team().me()
    }

    #[inline(always)]
    pub(super) fn members(&self) -> usize {
        self.segments().team().members()
    }

    /// Every member but this one.
    #[inline(always)]
    pub(super) fn others(&self) -> impl Iterator<Item = usize> + use<> {
        let me = self.me();
        (0..self.members() - 1).map(move |other| other + usize::from(other >= me))
    }

    #[inline(always)]
    pub(super) fn flags(&self) -> Flags<'_> {
        self.segments().flags()
    }

    /// Notes the root of a broadcast, and gives that of the one before.
    #[inline]
    pub(super) fn replace_root(&mut self, root: usize) -> usize {
        std::mem::replace(&mut self.leased_mut().last_root, root)
    }

    /// Has this member's flags state a length of its own, for the others to [`check`](Self::check).
    #[inline]
    pub(super) fn state_length(&mut self, bytes: usize) {
        self.summary.bytes = bytes as u64;
    }

    /// Has the flags show whether all members give these `lengths`. It precedes the first post.
    pub(super) fn agree_on(&mut self, lengths: impl Iterator<Item = usize>) {
        self.summary.history = lengths.map(|bytes| bytes as u64).fold(self.summary.history, digest);
        self.leased_mut().history = self.summary.history;
    }

    /// `wish` is not fulfilled yet. The payload that it brings has about `bytes`.
    #[inline(always)]
    fn wait(&mut self, wish: Wish, bytes: usize) -> Poll<Result<()>> {
        let job = self.node.context().rank_state().job();
        let (ranks, cores) = (job.ranks_on_machine, job.cores_on_machine);
        let is_crowd = ranks > cores && ranks == self.members();
        if self.node.is_blocking() {
            return Poll::Ready(block(&self.node, self.segments(), wish, bytes, is_crowd));
        }
        let mut engine = self.node.context().runtime().enter();
        engine.leave_transfer(self.summary.bytes as usize);
        engine.watch(Watch::new(self.segments().team().clone(), wish.encode()))?;
        Poll::Pending
    }

    #[inline(always)]
    fn poll_room(&mut self, lacks: impl Fn(&mut Segments) -> Option<Wish>) -> Poll<Result<()>> {
        while let Some(wish) = lacks(self.segments_mut()) {
            ready!(self.wait(wish, 0))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Waits until the next flag can take a payload of `bytes`.
    #[inline(always)]
    pub(super) fn room(&mut self, bytes: usize) -> impl Future<Output = Result<()>> {
        poll_fn(
            #[inline(always)]
            move |_| self.poll_room(|segments| segments.lacks_room(bytes)),
        )
    }

    /// Waits until the next step's common buffer can be claimed.
    pub(super) fn common_room(&mut self) -> impl Future<Output = Result<()>> {
        poll_fn(|_| self.poll_room(Segments::lacks_common_room))
    }

    /// The payload of the next flag, beside the flags of the current step. It needs room.
    #[inline(always)]
    pub(super) fn draft(&mut self, bytes: usize) -> (&mut [u8], Flags<'_>) {
        self.segments_mut().draft(bytes)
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

    /// Begins the next step, with the draft if there is one.
    #[inline(always)]
    pub(super) fn post_draft(&mut self) {
        let summary = self.summary;
        self.segments_mut().post(summary, None);
    }

    /// Begins the next step, with `payload`.
    #[inline(always)]
    pub(super) fn post(&mut self, payload: &[u8]) {
        let fill = self.filler();
        fill(self.draft(payload.len()).0, payload);
        self.post_draft();
    }

    /// As [`post`](Self::post), in a call whose data flows one way, so that the buffer's lines are
    /// with their last readers.
    #[inline(always)]
    pub(super) fn post_one_way(&mut self, payload: &[u8]) {
        copy_for_another_core(self.draft(payload.len()).0, payload);
        self.post_draft();
    }

    /// As [`post`](Self::post), with a short payload that the tree combines with the others'.
    pub(super) fn post_operand(&mut self, operand: &[u8], reducer: &dyn Reducer) {
        let summary = self.summary;
        copy_bytes(self.draft(operand.len()).0, operand);
        self.segments_mut().post(summary, Some((reducer, operand.len())));
    }

    /// Comes before a call's first swap. Without pair slots it takes a step, so that the others
    /// fail too.
    pub(super) async fn require_pair_slots(&mut self) -> Result<()> {
        if self.segments().holds_pair_slots() {
            return Ok(());
        }
        self.room(0).await?;
        self.post_draft();
        Err(out_of_step())
    }

    pub(super) fn pair_slot_for(&mut self, member: usize, bytes: usize) -> &mut [u8] {
        self.segments_mut().pair_slot_for(member, bytes)
    }

    /// A whole step, with the draft: gives every member its pair slot, and takes theirs.
    pub(super) async fn swap(&mut self) -> Result<()> {
        let summary = self.summary;
        self.segments_mut().post_swap(summary);
        let agreement = self.all_flags(0).await;
        self.segments_mut().take_pair_slots();
        agreement?;
        if self.segments().holds_pair_slots() { Ok(()) } else { Err(out_of_step()) }
    }

    /// Leaves the other of two members the time to answer with `bytes`, before polling its lines.
    #[inline]
    pub(super) fn pause_for_answer(&mut self, bytes: usize) {
        if self.segments().prefetches(bytes) {
            (0..PAUSES_BEFORE_ANSWER).for_each(|_| std::hint::spin_loop());
        }
    }

    #[inline(always)]
    fn poll_post_of(&mut self, member: usize, bytes: usize) -> Poll<Result<()>> {
        let wish = Wish { step: self.segments().steps_posted(), member: Some(member) };
        self.segments().prefetch_payload(bytes);
        if self.segments().team().is_fulfilled(wish) {
            return Poll::Ready(Ok(()));
        }
        self.wait(wish, bytes)
    }

    /// Waits for `member`'s flag of this step, whose payload has about `bytes`.
    #[inline(always)]
    pub(super) fn post_of(
        &mut self,
        member: usize,
        bytes: usize,
    ) -> impl Future<Output = Result<()>> {
        poll_fn(
            #[inline(always)]
            move |_| self.poll_post_of(member, bytes),
        )
    }

    /// As [`post_of`](Self::post_of), and checks it.
    #[inline(always)]
    pub(super) fn flag_of(
        &mut self,
        member: usize,
        bytes: usize,
    ) -> impl Future<Output = Result<()>> {
        poll_fn(
            #[inline(always)]
            move |_| {
                ready!(self.poll_post_of(member, bytes))?;
                Poll::Ready(self.check(member, self.summary.bytes as usize))
            },
        )
    }

    #[inline(always)]
    fn poll_all_posts(&mut self, bytes: usize) -> Poll<Result<()>> {
        let step = self.segments().steps_posted();
        self.segments().prefetch_payload(bytes);
        while !self.segments_mut().have_all_posted(step) {
            ready!(self.wait(Wish { step, member: None }, bytes))?;
        }
        Poll::Ready(Ok(()))
    }

    /// Waits for all flags of this step, whose payloads have about `bytes`.
    #[inline(always)]
    pub(super) fn all_posts(&mut self, bytes: usize) -> impl Future<Output = Result<()>> {
        poll_fn(
            #[inline(always)]
            move |_| self.poll_all_posts(bytes),
        )
    }

    /// As [`all_posts`](Self::all_posts), and checks them.
    #[inline(always)]
    pub(super) fn all_flags(&mut self, bytes: usize) -> impl Future<Output = Result<()>> {
        poll_fn(
            #[inline(always)]
            move |_| {
                ready!(self.poll_all_posts(bytes))?;
                let are_alike = self.flags().others_say(self.summary);
                Poll::Ready(if are_alike { Ok(()) } else { self.check_all() })
            },
        )
    }

    /// Fails unless `member`'s flag is of this call, and states `bytes`.
    #[inline]
    pub(super) fn check(&self, member: usize, bytes: usize) -> Result<()> {
        let (theirs, expected) =
            (self.flags().summary(member), Summary { bytes: bytes as u64, ..self.summary });
        if theirs == expected { Ok(()) } else { self.check_closely(member, theirs, bytes) }
    }

    #[cold]
    fn check_all(&self) -> Result<()> {
        self.others().try_for_each(|member| self.check(member, self.summary.bytes as usize))
    }

    /// Fails unless `member`'s flag is of this call, and it sends the length that this member expects.
    #[cold]
    pub(super) fn check_block(&self, member: usize, lengths: [usize; 2]) -> Result<()> {
        let Summary { stamp, element, .. } = self.flags().summary(member);
        self.node.check(self.rank_of(member), stamp, ElementType::from_code(element), lengths)
    }

    fn rank_of(&self, member: usize) -> usize {
        let nodes = self.node.context().nodes();
        nodes.members(nodes.my_node())[member] as usize
    }

    /// Summaries may differ in their element types alone, since bytes match any.
    #[cold]
    fn check_closely(&self, member: usize, theirs: Summary, bytes: usize) -> Result<()> {
        self.check_block(member, [theirs.bytes as usize, bytes])?;
        if theirs.history == self.summary.history {
            return Ok(());
        }
        let earlier = self.leased().disagreement_with(member, false);
        let (rank, other) = (self.node.context().rank(), self.rank_of(member));
        let current = Disagreement { rank, ours: self.summary, other, theirs: Some(theirs) };
        Err(earlier.unwrap_or(current).into_error())
    }
}

/// Drives the engine until `wish` is fulfilled.
fn block(
    node: &Round<'_>,
    segments: &Segments,
    wish: Wish,
    bytes: usize,
    is_crowd: bool,
) -> Result<()> {
    let (team, is_subscribed) = (segments.team(), Cell::new(false));
    let describe = || {
        is_subscribed.set(true);
        team.subscribe(wish.encode());
        Wait::watching(node.origin(None), team.clone(), wish.encode())
    };
    let is_fulfilled = || {
        segments.prefetch_payload(bytes);
        team.is_fulfilled(wish)
    };
    let is_over =
        || if is_crowd { crowd::spin_for(team, wish, is_fulfilled) } else { is_fulfilled() };
    let waited = node.context().runtime().enter().wait_for(describe, |engine| match is_over() {
        true => Some(None),
        false => {
            engine.hindrance(node.origin(None).key).cloned().map(|error| Some(Box::new(error)))
        }
    });
    if is_subscribed.get() {
        team.unsubscribe(wish.encode());
    }
    waited?.map_or(Ok(()), |error| Err(*error))
}
