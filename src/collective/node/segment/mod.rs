//! Collective segments: the shared memory in which a communicator's ranks on one node meet.
//!
//! Each member leases a segment of its own. A call is a series of *steps*. In each, every member
//! posts one *flag*: a cache line that describes the call and holds a short payload. Longer ones lie
//! where [`layout`] says, and are read in place.
//!
//! A few members read each other's flags. Many meet in a [`tree`]: the last to arrive in a group posts
//! the group's flag and goes on to the group above, so that the top one's flag stands for everybody's.
//! Nobody waits on the way, and crowded members need one turn on a core each.
//!
//! A member writes fastest into lines that it has just read, since its core owns them already. So two
//! members swap small slots and buffers in every lap. And each pair of members has two pair slots, of
//! which each holds one: in a *swap* all fill those that they hold, and take the other ones. More
//! than two members name their buffer in the flag, to touch no more memory than they must: a writer
//! takes its own first free one, and roots share a few *common* ones.
//!
//! Rules:
//! 1. All who use a segment hold the same list of members, each at its own place. [`pool`] proves it.
//! 2. A member reads a payload of step `s` only after acquiring its flag of step `s`, and only until
//!    it posts step `s + 1` or closes.
//! 3. A member writes a payload only into a place whose last step `s` everybody has left,
//!    which it knows by acquiring everybody's flag of a later step.
//! 4. A common buffer serves every so many steps, and in each only the first member to claim it.
//! 5. Only its holder touches a pair slot. A member gives up all that it holds by posting a swap. It
//!    takes the others once it has acquired a swap of that step from every member, or else never
//!    holds any again. So holders have counted the same swaps, or one fewer if they have yet to post.
//! 6. A segment is leased again only once every member of its last lease has closed, or its process ended.
//! 7. A group counts one arrival at most for each child in a step, and by rule 3 those of two laps do
//!    not mix. So one member at most finds the count full. Only that one writes the group's payload
//!    and flag, and only after acquiring each child's.
//!
//! They hold whatever the members believe the call to be, so a mismatch is never a data race.
#![allow(unsafe_code)]

mod base;
mod layout;
mod pool;
mod team;
#[cfg(test)]
mod tests;
mod tree;

use std::ptr::slice_from_raw_parts_mut;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

pub(super) use self::base::Lease;
use self::layout::*;
pub(super) use self::layout::{PAYLOAD_BYTES_MAX, SMALL_BYTES_MAX, Summary, pair_slot_bytes};
use self::pool::Agreed;
pub(super) use self::pool::Pool;
pub(super) use self::team::{Team, Wish};
pub(super) use self::tree::FLAT_MEMBERS_MAX;
use super::fold::fold;
use crate::data::op::Reducer;
use crate::sys::cpu::{prefetch_for_write, prefetch_lines};

/// Among more than two members, the last buffer of each segment is a common one.
const COMMON: usize = BUFFERS - 1;
const COMMON_BUFFERS_MAX: usize = 6;
/// A claim moves a cache line between cores, which a shorter payload would notice.
const COMMON_BYTES_MIN: usize = 8 << 10;

#[derive(Clone, Copy)]
enum PairSlots {
    Held { swaps: u64 },
    GivenUp { swaps: u64, step: u64 },
}

/// How the groups of a tree combine payloads of this length.
pub(super) type Combining<'r> = (&'r dyn Reducer, usize);

/// The segments of one communicator's members on this node, as one of them sees them.
pub(super) struct Segments {
    team: Arc<Team>,
    has_bulk: bool,
    /// The last step that this member posted.
    step: u64,
    /// A step that every member is known to have posted.
    posted_by_all: u64,
    /// Among more than two members: the step in which each buffer was last posted, or 0.
    buffer_steps: [u64; BUFFERS],
    /// The buffer that the next flag names.
    drafted: Option<usize>,
    pair_slots: PairSlots,
}

impl Segments {
    pub(super) fn new(agreed: Agreed) -> Self {
        let team = Team::new(agreed);
        Self {
            has_bulk: team.has_bulk(),
            team,
            step: 0,
            posted_by_all: 0,
            buffer_steps: [0; BUFFERS],
            drafted: None,
            pair_slots: PairSlots::Held { swaps: 0 },
        }
    }

    #[inline]
    pub(super) fn team(&self) -> &Arc<Team> {
        &self.team
    }

    #[inline]
    fn me(&self) -> usize {
        self.team.me()
    }

    #[inline]
    fn members(&self) -> usize {
        self.team.members()
    }

    /// Without one, payloads end at [`SMALL_BYTES_MAX`], and there are no pair slots.
    #[inline]
    pub(super) fn has_bulk(&self) -> bool {
        self.has_bulk
    }

    #[inline]
    pub(super) fn steps_posted(&self) -> u64 {
        self.step
    }

    /// What must happen before the next flag can take a payload of `bytes`, unless it has.
    #[inline(always)]
    pub(super) fn lacks_room(&mut self, bytes: usize) -> Option<Wish> {
        if bytes <= INLINE_BYTES_MAX {
            self.lacks_lead(FLAGS)
        } else if bytes <= SMALL_BYTES_MAX {
            self.lacks_lead(SMALL_SLOTS)
        } else if self.names_buffer(bytes) {
            self.lacks_lead(FLAGS).or_else(|| self.free_buffer().err())
        } else {
            self.lacks_lead(BUFFERS as u64)
        }
    }

    /// Unless everybody has left the step that lies `depth` before the next.
    #[inline(always)]
    fn lacks_lead(&mut self, depth: u64) -> Option<Wish> {
        let may_lead = self.step + 2 <= self.posted_by_all + depth
            // Finding more room than is needed now spares the next steps this check.
            || self.have_all_posted(self.step + 1 - depth / 2)
            || self.have_all_posted(self.step + 2 - depth);
        (!may_lead).then(|| Wish { step: self.step + 2 - depth, member: None })
    }

    fn free_buffer(&mut self) -> Result<usize, Wish> {
        let buffer_steps = self.buffer_steps;
        let own = &buffer_steps[..COMMON];
        let is_free = |&last: &u64| {
            last < self.posted_by_all.max(1) || last < self.step && self.have_all_posted(last + 1)
        };
        let oldest = || own.iter().fold(u64::MAX, |oldest, &last| oldest.min(last));
        own.iter().position(is_free).ok_or_else(|| Wish { step: oldest() + 1, member: None })
    }

    /// `step` is one that this member has posted.
    #[inline]
    pub(super) fn have_all_posted(&mut self, step: u64) -> bool {
        assert!(step <= self.step);
        let have_posted = self.team.is_fulfilled(Wish { step, member: None });
        if have_posted {
            self.posted_by_all = self.posted_by_all.max(step);
        }
        have_posted
    }

    #[inline]
    fn names_buffer(&self, bytes: usize) -> bool {
        bytes > SMALL_BYTES_MAX && self.members() != 2
    }

    /// Where `member`'s payload of `step` lies. `named` gives the buffer, if the flag has to.
    #[inline(always)]
    fn payload(
        &self,
        member: usize,
        step: u64,
        bytes: usize,
        named: impl FnOnce() -> usize,
    ) -> *mut [u8] {
        assert!(bytes <= PAYLOAD_BYTES_MAX);
        let swapped =
            |lap: u64| self.team.base(member ^ usize::from(self.members() == 2 && lap % 2 == 1));
        let start = if bytes <= INLINE_BYTES_MAX {
            self.team.head(member).own.flag(step).payload.get().cast()
        } else if bytes <= SMALL_BYTES_MAX {
            swapped(step / SMALL_SLOTS).in_small_slots(small_slot_offset(step))
        } else if self.names_buffer(bytes) {
            let buffer = named();
            let owner = if buffer == COMMON { self.common_owner(step) } else { member };
            self.team.base(owner).in_bulk(buffer_offset(buffer))
        } else {
            swapped(step / BUFFERS as u64).in_bulk(buffer_offset(step as usize % BUFFERS))
        };
        slice_from_raw_parts_mut(start, bytes)
    }

    /// Where the group that `host` hosts has its payload of the current step.
    fn group_payload(&self, host: usize, bytes: usize) -> *mut [u8] {
        assert!(bytes <= SMALL_BYTES_MAX);
        let start = if bytes <= INLINE_BYTES_MAX {
            self.team.head(host).group.flag(self.step).payload.get().cast()
        } else {
            self.team.base(host).in_small_slots(small_slot_offset(self.step) + GROUP_SLOT_OFFSET)
        };
        slice_from_raw_parts_mut(start, bytes)
    }

    /// The payload of the next flag, beside the flags of the current step.
    ///
    /// # Panics
    /// If it [`lacks_room`](Self::lacks_room).
    #[inline(always)]
    pub(super) fn draft(&mut self, bytes: usize) -> (&mut [u8], Flags<'_>) {
        assert!(self.lacks_room(bytes).is_none());
        let buffer = if self.names_buffer(bytes) { self.free_buffer().ok() } else { None };
        self.drafted = buffer;
        let payload =
            self.payload(self.me(), self.step + 1, bytes, || buffer.expect("there is room"));
        // SAFETY: rule 3, by `lacks_room`; the current step's payloads lie elsewhere.
        (unsafe { &mut *payload }, self.flags())
    }

    fn common_buffers(&self) -> u64 {
        self.members().min(COMMON_BUFFERS_MAX) as u64
    }

    /// The member whose segment has the common buffer of `step`.
    fn common_owner(&self, step: u64) -> usize {
        (step % self.common_buffers()) as usize
    }

    /// Whether a root should put `bytes` into a common buffer.
    #[inline]
    pub(super) fn suits_common(&self, bytes: usize) -> bool {
        bytes >= COMMON_BYTES_MIN && self.names_buffer(bytes)
    }

    /// As [`lacks_room`](Self::lacks_room), for [`claim_common`](Self::claim_common).
    pub(super) fn lacks_common_room(&mut self) -> Option<Wish> {
        self.lacks_lead(self.common_buffers())
    }

    /// The payload of the next flag, in a common buffer, unless another member has claimed that.
    ///
    /// # Panics
    /// Unless the payload suits one, and there is room.
    pub(super) fn claim_common(&mut self, bytes: usize) -> Option<&mut [u8]> {
        assert!(self.suits_common(bytes) && self.lacks_common_room().is_none());
        let step = self.step + 1;
        let claimed = &self.team.head(self.common_owner(step)).common_claimed;
        if claimed.fetch_max(step, Relaxed) >= step {
            return None;
        }
        self.drafted = Some(COMMON);
        // SAFETY: rule 3, by `lacks_common_room`, and rule 4.
        Some(unsafe { &mut *self.payload(self.me(), step, bytes, || COMMON) })
    }

    /// Begins the next step, and wakes the members that sleep for it.
    ///
    /// # Panics
    /// If it [`lacks_room`](Self::lacks_room) for what is combined.
    #[inline(always)]
    pub(super) fn post(&mut self, summary: Summary, combining: Option<Combining<'_>>) {
        self.post_marked(summary, 0, combining);
    }

    #[inline(always)]
    fn post_marked(&mut self, summary: Summary, mut marks: u32, combining: Option<Combining<'_>>) {
        assert!(self.lacks_room(combining.map_or(0, |(_, bytes)| bytes)).is_none());
        self.step += 1;
        if let Some(buffer) = self.drafted.take() {
            self.buffer_steps[buffer] = self.step;
            marks |= (buffer as u32 + 1) << BUFFER_SHIFT;
        }
        let flags = &self.team.head(self.me()).own;
        flags.flag(self.step).publish(self.step, summary, marks);
        // The next flag may be polled already; the one after is not.
        prefetch_for_write(std::ptr::from_ref(flags.flag(self.step + 2)).cast());
        self.team.announce(self.team.top().is_none() || self.climb(summary, combining));
    }

    /// Arrives at this member's groups for as long as it is the last. Returns whether it was the last
    /// of all.
    #[inline(never)]
    fn climb(&self, summary: Summary, combining: Option<Combining<'_>>) -> bool {
        let step = self.step;
        self.team.path().iter().enumerate().all(|(level, tree::Group { host, children })| {
            let (group, is_lowest) = (&self.team.head(*host).group, level == 0);
            let arrivals = group.arrivals(step).fetch_add(1, AcqRel) + 1;
            let flags = children.iter().map(|&child| {
                let head = self.team.head(child);
                if is_lowest { head.own.flag(step) } else { head.group.flag(step) }
            });
            if !arrivals.is_multiple_of(children.len() as u64)
                || flags.clone().any(|flag| flag.step() != step)
            {
                return false;
            }
            let are_alike = flags
                .clone()
                .all(|flag| flag.summary() == summary && (is_lowest || !flag.is_marked()));
            if let Some((reducer, bytes)) = combining.filter(|_| are_alike) {
                let operand = |child: usize| match is_lowest {
                    true => self.flags().payload(children[child], bytes),
                    // SAFETY: rule 2: the flag is acquired, and this member is still in its step.
                    false => unsafe { &*self.group_payload(children[child], bytes) },
                };
                // SAFETY: rule 7, and rule 3 by the caller's check for room.
                let total = unsafe { &mut *self.group_payload(*host, bytes) };
                fold(children.len(), &operand, total, reducer);
            }
            group.flag(step).publish(step, summary, if are_alike { 0 } else { MARK });
            true
        })
    }

    #[inline]
    pub(super) fn flags(&self) -> Flags<'_> {
        Flags(self)
    }

    /// Whether [`prefetch_payload`](Self::prefetch_payload) does anything.
    #[inline]
    pub(super) fn prefetches(&self, bytes: usize) -> bool {
        (INLINE_BYTES_MAX + 1..=SMALL_BYTES_MAX).contains(&bytes) && self.members() == 2
    }

    /// Fetches the lines of the payload that the other of two members is about to post, so that they
    /// travel beside its flag and not after it.
    #[inline(always)]
    pub(super) fn prefetch_payload(&self, bytes: usize) {
        if self.prefetches(bytes) {
            prefetch_lines(self.payload(1 - self.me(), self.step, bytes, || 0).cast(), bytes);
        }
    }

    /// Not after a swap in which some member took no part.
    pub(super) fn holds_pair_slots(&self) -> bool {
        matches!(self.pair_slots, PairSlots::Held { .. })
    }

    /// The first `bytes` of the slot that this member holds for `other`.
    fn pair_slot(&self, other: usize, bytes: usize) -> *mut [u8] {
        let PairSlots::Held { swaps } = self.pair_slots else { panic!("the slots were given up") };
        let (me, members) = (self.me(), self.members());
        assert!(bytes <= pair_slot_bytes(members) && other != me && other < members);
        let (owner, partner) = if swaps.is_multiple_of(2) { (me, other) } else { (other, me) };
        let start = self.team.base(owner).in_bulk(pair_slot_offset(members, owner, partner));
        slice_from_raw_parts_mut(start, bytes)
    }

    /// What `member` gets in the next swap.
    ///
    /// # Panics
    /// Unless this member holds its pair slots.
    pub(super) fn pair_slot_for(&mut self, member: usize, bytes: usize) -> &mut [u8] {
        // SAFETY: rule 5: giving it up needs `self`, which the result borrows.
        unsafe { &mut *self.pair_slot(member, bytes) }
    }

    /// As [`post`](Self::post), and gives up the pair slots.
    pub(super) fn post_swap(&mut self, summary: Summary) {
        let PairSlots::Held { swaps } = self.pair_slots else { panic!("the slots were given up") };
        self.pair_slots = PairSlots::GivenUp { swaps, step: self.step + 1 };
        self.post_marked(summary, MARK, None);
    }

    /// Takes the others' pair slots, if all have given them up in the current step.
    pub(super) fn take_pair_slots(&mut self) {
        let PairSlots::GivenUp { swaps, step } = self.pair_slots else { return };
        let has_swapped = |flags: &FlagRing| flags.has_posted(step) && flags.flag(step).is_marked();
        if step == self.step && self.team.others().all(has_swapped) {
            self.pair_slots = PairSlots::Held { swaps: swaps + 1 };
        }
    }

    /// What `member` said in the steps that its flags still show, oldest first.
    pub(super) fn recent_summaries(&self, member: usize) -> Vec<(u64, Summary)> {
        let flags = self.team.head(member).own.flags().map(|flag| (flag.step(), flag.summary()));
        let mut summaries: Vec<_> = flags.filter(|&(step, _)| step > 0).collect();
        summaries.sort_unstable_by_key(|&(step, _)| step);
        summaries
    }
}

/// The members' flags of the current step.
#[derive(Clone, Copy)]
pub(super) struct Flags<'s>(&'s Segments);

impl<'s> Flags<'s> {
    /// `member` must have posted.
    #[inline]
    pub(super) fn summary(self, member: usize) -> Summary {
        self.0.team.head(member).own.flag(self.0.step).summary()
    }

    /// Whether all other members' flags say `summary`. They must have posted.
    #[inline(always)]
    pub(super) fn others_say(self, summary: Summary) -> bool {
        let (team, step) = (&self.0.team, self.0.step);
        match team.top().map(|top| team.head(top).group.flag(step)) {
            Some(flag) => !flag.is_marked() && flag.summary() == summary,
            None => team.others().fold(true, |all, it| all & (it.flag(step).summary() == summary)),
        }
    }

    /// The payload that `member` drafted with this length.
    ///
    /// # Panics
    /// Unless `member` has posted, and has drafted a long payload if this one is.
    #[inline(always)]
    pub(super) fn payload(self, member: usize, bytes: usize) -> &'s [u8] {
        let (segments, step) = (self.0, self.0.step);
        let flag = segments.team.head(member).own.flag(step);
        assert!(step > 0 && flag.step() >= step);
        // SAFETY: rule 2: the flag is acquired, and posting again needs what `'s` borrows.
        unsafe { &*segments.payload(member, step, bytes, || flag.buffer()) }
    }

    /// What the tree made of all payloads. `None` if the members' summaries differ.
    ///
    /// # Panics
    /// Unless they meet in a tree, and all have posted.
    pub(super) fn combined(self, bytes: usize) -> Option<&'s [u8]> {
        let (segments, step) = (self.0, self.0.step);
        let top = segments.team.top().expect("the members are many");
        let flag = segments.team.head(top).group.flag(step);
        assert!(step > 0 && flag.step() >= step);
        // SAFETY: as in `payload`.
        (!flag.is_marked()).then(|| unsafe { &*segments.group_payload(top, bytes) })
    }

    /// What `member` gave in the last swap.
    ///
    /// # Panics
    /// Unless this member holds its pair slots.
    pub(super) fn pair_slot_from(self, member: usize, bytes: usize) -> &'s [u8] {
        // SAFETY: rule 5: writing it or giving it up needs what `'s` borrows.
        unsafe { &*self.0.pair_slot(member, bytes) }
    }
}
