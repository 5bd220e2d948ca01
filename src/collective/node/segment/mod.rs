//! Collective segments: the shared memory in which a communicator's ranks on one node meet.
//!
//! Each member leases a segment from its own arena, and only it writes that segment's flags. A call
//! is a series of *steps*. In each, every member posts one *flag*: a cache line that describes the
//! call and holds a short payload. Longer ones lie where [`layout`] says, and are read in place.
//!
//! A member writes fastest into lines that it has just read, since its core owns them already. So two
//! members swap small slots and buffers in every lap. And each pair of members has two pair slots, of
//! which each holds one: in a *swap* all fill those that they hold, and take the other ones. More
//! than two members name their buffer in the flag, to touch no more memory than they must: a writer
//! takes its own first free one, and roots share a few *common* ones.
//!
//! Rules:
//! 1. All who use a segment hold the same list of members, each at its own place. [`pool`] proves it.
//! 2. A member reads another's payload of step `s` only after acquiring its flag of step `s`, and
//!    only until it posts step `s + 1` or closes.
//! 3. A member writes a payload only into a place whose last step `s` everybody has left,
//!    which it knows by acquiring everybody's flag of a later step.
//! 4. A common buffer serves every so many steps, and in each only the first member to claim it.
//! 5. Only its holder touches a pair slot. A member gives up all that it holds by posting a swap. It
//!    takes the others once it has acquired a swap of that step from every member, or else never
//!    holds any again. So holders have counted the same swaps, or one fewer if they have yet to post.
//! 6. A segment is leased again only once every member of its last lease has closed.
//!
//! They hold whatever the members believe the call to be, so a mismatch is never a data race.
#![allow(unsafe_code)]

mod layout;
mod pool;

use std::ptr::{NonNull, slice_from_raw_parts_mut};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use self::layout::*;
pub(super) use self::layout::{PAYLOAD_BYTES_MAX, Summary, pair_slot_bytes};
use self::pool::Agreed;
pub(super) use self::pool::{Lease, Pool};
use crate::fabric::shm::Node;
use crate::sys::cpu::{prefetch_for_write, prefetch_lines};

/// Among more than two members, the last buffer of each segment is a common one.
const COMMON: usize = BUFFERS - 1;
const COMMON_BUFFERS_MAX: usize = 6;
/// A claim moves a cache line between cores, which a shorter payload would notice.
const COMMON_BYTES_MIN: usize = 8 << 10;

/// The start of a segment. Only this module and its children have one, and keep it no longer than
/// the [`Node`] that maps it.
#[derive(Clone, Copy)]
struct Base(NonNull<u8>);

// SAFETY: the rules share a segment between processes, so also between threads.
unsafe impl Send for Base {}

impl Base {
    fn of(node: &Node, lease: Lease) -> Self {
        // SAFETY: the arena holds `SEGMENTS` segments, and no lease names more.
        Self(unsafe { node.arena(lease.local_rank()).add(lease.segment() * SEGMENT_BYTES) })
    }

    #[inline]
    fn head(&self) -> &Head {
        // SAFETY: it is mapped, aligned and valid when zeroed, and all its fields allow sharing.
        unsafe { self.0.cast().as_ref() }
    }

    #[inline]
    fn at(self, offset: usize) -> *mut u8 {
        self.0.as_ptr().wrapping_add(offset)
    }
}

#[derive(Clone, Copy)]
enum PairSlots {
    Held { swaps: u64 },
    GivenUp { swaps: u64, step: u64 },
}

/// The segments of one communicator's members on this node, as one of them sees them.
pub(super) struct Segments {
    bases: Vec<Base>,
    agreed: Agreed,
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
    fn new(agreed: Agreed) -> Self {
        Self {
            bases: agreed.leases().iter().map(|&lease| Base::of(agreed.node(), lease)).collect(),
            agreed,
            step: 0,
            posted_by_all: 0,
            buffer_steps: [0; BUFFERS],
            drafted: None,
            pair_slots: PairSlots::Held { swaps: 0 },
        }
    }

    #[inline]
    pub(super) fn me(&self) -> usize {
        self.agreed.me()
    }

    #[inline]
    pub(super) fn members(&self) -> usize {
        self.bases.len()
    }

    #[inline]
    pub(super) fn steps_posted(&self) -> u64 {
        self.step
    }

    pub(super) fn local_rank(&self) -> usize {
        self.agreed.node().local_rank()
    }

    /// The core on which `member` last waited.
    pub(super) fn core_hint(&self, member: usize) -> &AtomicU32 {
        self.agreed.node().core_hint(self.agreed.leases()[member].local_rank())
    }

    #[inline]
    fn head(&self, member: usize) -> &Head {
        self.bases[member].head()
    }

    #[inline]
    fn other_heads(&self) -> impl Iterator<Item = &Head> {
        // A reader has probably taken this member's own line away.
        let others = self.bases.iter().enumerate().filter(|&(member, _)| member != self.me());
        others.map(|(_, base)| base.head())
    }

    /// Whether the next flag can take a payload of `bytes` yet.
    #[inline(always)]
    pub(super) fn has_room(&mut self, bytes: usize) -> bool {
        if bytes <= INLINE_BYTES_MAX {
            self.may_lead_by(FLAGS)
        } else if bytes <= SMALL_BYTES_MAX {
            self.may_lead_by(SMALL_SLOTS)
        } else if self.names_buffer(bytes) {
            self.may_lead_by(FLAGS) && self.free_buffer().is_some()
        } else {
            self.may_lead_by(BUFFERS as u64)
        }
    }

    /// Whether everybody has left the step that lies `depth` before the next.
    #[inline(always)]
    fn may_lead_by(&mut self, depth: u64) -> bool {
        self.step + 2 <= self.posted_by_all + depth
            // Finding more room than is needed now spares the next steps this check.
            || self.have_others_posted(self.step + 1 - depth / 2)
            || self.have_others_posted(self.step + 2 - depth)
    }

    fn free_buffer(&mut self) -> Option<usize> {
        let buffer_steps = self.buffer_steps;
        buffer_steps[..COMMON].iter().position(|&last| {
            last < self.posted_by_all.max(1)
                || last < self.step && self.have_others_posted(last + 1)
        })
    }

    /// `step` is one that this member has posted, and is later than `posted_by_all`.
    fn have_others_posted(&mut self, step: u64) -> bool {
        let have_posted = self.other_heads().all(|head| head.has_posted(step));
        if have_posted {
            self.posted_by_all = step;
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
            |lap: u64| self.bases[member ^ usize::from(self.members() == 2 && lap % 2 == 1)];
        let start = if bytes <= INLINE_BYTES_MAX {
            self.head(member).flag(step).payload.get().cast()
        } else if bytes <= SMALL_BYTES_MAX {
            swapped(step / SMALL_SLOTS).at(small_slot_offset(step))
        } else if self.names_buffer(bytes) {
            let buffer = named();
            self.bases[if buffer == COMMON { self.common_owner(step) } else { member }]
                .at(buffer_offset(buffer))
        } else {
            swapped(step / BUFFERS as u64).at(buffer_offset(step as usize % BUFFERS))
        };
        slice_from_raw_parts_mut(start, bytes)
    }

    /// The payload of the next flag, beside the flags of the current step.
    ///
    /// # Panics
    /// Unless [`has_room`](Self::has_room) has said yes.
    #[inline(always)]
    pub(super) fn draft(&mut self, bytes: usize) -> (&mut [u8], Flags<'_>) {
        assert!(self.has_room(bytes));
        let buffer = if self.names_buffer(bytes) { self.free_buffer() } else { None };
        self.drafted = buffer;
        let payload =
            self.payload(self.me(), self.step + 1, bytes, || buffer.expect("there is room"));
        // SAFETY: rule 3, by `has_room`; the current step's payloads lie elsewhere.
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

    /// As [`has_room`](Self::has_room), for [`claim_common`](Self::claim_common).
    pub(super) fn has_common_room(&mut self) -> bool {
        self.may_lead_by(self.common_buffers())
    }

    /// The payload of the next flag, in a common buffer, unless another member has claimed that.
    ///
    /// # Panics
    /// Unless the payload suits one, and there is room.
    pub(super) fn claim_common(&mut self, bytes: usize) -> Option<&mut [u8]> {
        assert!(self.suits_common(bytes) && self.has_common_room());
        let step = self.step + 1;
        if self.head(self.common_owner(step)).common_claimed.fetch_max(step, Relaxed) >= step {
            return None;
        }
        self.drafted = Some(COMMON);
        // SAFETY: rule 3, by `has_common_room`, and rule 4.
        Some(unsafe { &mut *self.payload(self.me(), step, bytes, || COMMON) })
    }

    /// Begins the next step, and wakes the members that sleep.
    ///
    /// # Panics
    /// Unless [`has_room`](Self::has_room) has said yes.
    #[inline(always)]
    pub(super) fn post(&mut self, summary: Summary) {
        self.post_marked(summary, 0);
    }

    #[inline(always)]
    fn post_marked(&mut self, summary: Summary, mut marks: u32) {
        assert!(self.has_room(0));
        self.step += 1;
        if let Some(buffer) = self.drafted.take() {
            self.buffer_steps[buffer] = self.step;
            marks |= (buffer as u32 + 1) << BUFFER_SHIFT;
        }
        let head = self.head(self.me());
        let flag = head.flag(self.step);
        flag.stamp.store(summary.stamp, Relaxed);
        flag.bytes.store(summary.bytes, Relaxed);
        flag.element.store(summary.element & ELEMENT_MASK | marks, Relaxed);
        flag.history.store(summary.history, Relaxed);
        flag.step.store(self.step, Release);
        // The next flag may be polled already; the one after is not.
        prefetch_for_write(std::ptr::from_ref(head.flag(self.step + 2)).cast());
        self.agreed.node().wake(self.agreed.leases().iter().map(|lease| lease.local_rank()));
    }

    /// Whether `member` has posted the current step.
    #[inline]
    pub(super) fn has_posted(&self, member: usize) -> bool {
        self.head(member).has_posted(self.step)
    }

    /// Whether every member has. `next` remembers how far the check got.
    #[inline(always)]
    pub(super) fn have_all_posted(&mut self, next: &mut usize) -> bool {
        while *next < self.members() {
            if *next != self.me() && !self.has_posted(*next) {
                return false;
            }
            *next += 1;
        }
        self.posted_by_all = self.step;
        true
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
        slice_from_raw_parts_mut(
            self.bases[owner].at(pair_slot_offset(members, owner, partner)),
            bytes,
        )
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
        self.post_marked(summary, SWAP_MARK);
    }

    /// Takes the others' pair slots, if all have given them up in the current step.
    pub(super) fn take_pair_slots(&mut self) {
        let PairSlots::GivenUp { swaps, step } = self.pair_slots else { return };
        let has_swapped = |head: &Head| {
            head.has_posted(step) && head.flag(step).element.load(Relaxed) & SWAP_MARK != 0
        };
        if step == self.step && self.other_heads().all(has_swapped) {
            self.pair_slots = PairSlots::Held { swaps: swaps + 1 };
        }
    }

    /// The members that have not posted the current step, or with `for_room` those of them that are
    /// furthest behind.
    pub(super) fn laggards(&self, for_room: bool) -> impl Iterator<Item = usize> {
        let behind = move |step| {
            (0..self.members()).filter(move |&member| !self.head(member).has_posted(step))
        };
        let first = if for_room { self.posted_by_all + 1 } else { self.step };
        (first..=self.step).find(|&step| behind(step).next().is_some()).into_iter().flat_map(behind)
    }

    /// What `member` said in the steps that its flags still show, oldest first.
    pub(super) fn recent_summaries(&self, member: usize) -> Vec<(u64, Summary)> {
        let flags =
            self.head(member).flags.iter().map(|flag| (flag.step.load(Acquire), flag.summary()));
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
        self.0.head(member).flag(self.0.step).summary()
    }

    /// Whether all other members' flags say `summary`. They must have posted.
    #[inline(always)]
    pub(super) fn others_say(self, summary: Summary) -> bool {
        self.0
            .other_heads()
            .fold(true, |all, head| all & (head.flag(self.0.step).summary() == summary))
    }

    /// The payload that `member` drafted with this length.
    ///
    /// # Panics
    /// Unless `member` has posted, and has drafted a long payload if this one is.
    #[inline(always)]
    pub(super) fn payload(self, member: usize, bytes: usize) -> &'s [u8] {
        let (segments, step) = (self.0, self.0.step);
        assert!(step > 0 && segments.has_posted(member));
        let payload =
            segments.payload(member, step, bytes, || segments.head(member).flag(step).buffer());
        // SAFETY: rule 2: the flag is acquired, and posting again needs what `'s` borrows.
        unsafe { &*payload }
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
