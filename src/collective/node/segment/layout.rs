//! What lies where in the node's arenas, and in one member's segment.
//!
//! A segment has a *head*, with its flags, and a ring of *small slots*. The shortest payloads are in
//! their flag. Those of a few lines go into a small slot, which lets their writer run nearly as far
//! ahead. A few segments also have a *bulk*: some *buffers* for long payloads, and *pair slots* for
//! data that a member has for one other member alone.
//!
//! The heads of all ranks' segments of one number lie together, and so do their small slots. A rank
//! that reads them all then needs a few page tables, not one for each member.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::data::ElementType;
use crate::fabric::shm::ARENA_BYTES;
use crate::sys::cpu::{LINE_BYTES, PAGE_BYTES};

/// Of each rank. The first few have a bulk.
pub(super) const SEGMENTS: usize = 256;
pub(super) const BULK_SEGMENTS: usize = 16;
pub(super) const MEMBERS_MAX: usize = 4096;

/// How many steps a member can run ahead of the slowest.
pub(super) const FLAGS: u64 = 32;
pub(super) const INLINE_BYTES_MAX: usize = 32;
/// An order for flags and slots that are used in turn. In a regular one, a reader's hardware
/// prefetcher would take the next line away before it is written.
const SCATTERED: [u8; FLAGS as usize] = [
    0, 19, 7, 26, 13, 3, 22, 10, 29, 5, 17, 24, 1, 14, 31, 8, 20, 4, 27, 11, 18, 2, 30, 9, 23, 15,
    6, 25, 12, 21, 28, 16,
];

/// This and `BUFFERS` are odd, so that two members who swap them in every lap also write into the
/// lines that they have last read when they take turns as the root.
pub(super) const SMALL_SLOTS: u64 = 29;
/// A longer payload takes so long to write that prefetching it would only take lines from its writer.
pub(crate) const SMALL_BYTES_MAX: usize = 384;
/// Far apart, or a reader's hardware prefetcher would run on into the next.
const SMALL_SLOT_STRIDE: usize = 1 << 10;
/// Halfway between a member's own slots lie those of the group that it hosts.
pub(super) const GROUP_SLOT_OFFSET: usize = SMALL_SLOT_STRIDE / 2;

pub(super) const BUFFERS: usize = 5;
pub(crate) const PAYLOAD_BYTES_MAX: usize = 192 << 10;
const PAIR_SLOTS_START: usize = BUFFERS * PAYLOAD_BYTES_MAX;

const HEAD_BYTES: usize = size_of::<Head>().next_multiple_of(PAGE_BYTES);
const SMALL_SLOTS_BYTES: usize = FLAGS as usize * SMALL_SLOT_STRIDE;
const BULK_BYTES: usize = PAIR_SLOTS_START + (512 << 10);

// A flag's `element` holds, from its lowest bit: the code of the element type, the buffer that
// holds the payload (counting from 1), and a mark.
const ELEMENT_MASK: u32 = (1 << ElementType::BITS) - 1;
pub(super) const BUFFER_SHIFT: u32 = ElementType::BITS;
const BUFFER_MASK: u32 = 7;
/// In a member's flag: the step is a swap. In a group's: its members' summaries differ.
pub(super) const MARK: u32 = 1 << 31;

const _: () = {
    assert!(size_of::<Flag>() == LINE_BYTES && SMALL_BYTES_MAX <= GROUP_SLOT_OFFSET);
    assert!(SMALL_SLOTS <= FLAGS && BUFFERS <= BUFFER_MASK as usize);
    let bytes = SEGMENTS * (HEAD_BYTES + SMALL_SLOTS_BYTES) + BULK_SEGMENTS * BULK_BYTES;
    assert!(bytes <= ARENA_BYTES);
};

/// Where the head, the small slots and the bulk of a segment lie in the arenas of so many `ranks`.
pub(super) fn segment_offsets(ranks: usize, rank: usize, segment: usize) -> [usize; 3] {
    assert!(rank < ranks && segment < SEGMENTS);
    let (index, count) = (segment * ranks + rank, SEGMENTS * ranks);
    [
        index * HEAD_BYTES,
        count * HEAD_BYTES + index * SMALL_SLOTS_BYTES,
        count * (HEAD_BYTES + SMALL_SLOTS_BYTES) + index * BULK_BYTES,
    ]
}

/// What a flag says of its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) stamp: u64,
    pub(crate) bytes: u64,
    pub(crate) element: u32,
    /// A digest of all calls so far, which shows a disagreement in a flag that nobody had to read.
    pub(crate) history: u32,
}

/// The cache line that announces a step.
#[repr(C, align(64))]
pub(super) struct Flag {
    pub(super) payload: UnsafeCell<[u8; INLINE_BYTES_MAX]>,
    stamp: AtomicU64,
    bytes: AtomicU64,
    element: AtomicU32,
    history: AtomicU32,
    /// From 1. It publishes the rest.
    step: AtomicU64,
}

impl Flag {
    #[inline(always)]
    pub(super) fn publish(&self, step: u64, summary: Summary, marks: u32) {
        self.stamp.store(summary.stamp, Relaxed);
        self.bytes.store(summary.bytes, Relaxed);
        self.element.store(summary.element & ELEMENT_MASK | marks, Relaxed);
        self.history.store(summary.history, Relaxed);
        self.step.store(step, Release);
    }

    #[inline]
    pub(super) fn step(&self) -> u64 {
        self.step.load(Acquire)
    }

    #[inline]
    pub(super) fn summary(&self) -> Summary {
        Summary {
            stamp: self.stamp.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
            element: self.element.load(Relaxed) & ELEMENT_MASK,
            history: self.history.load(Relaxed),
        }
    }

    #[inline]
    pub(super) fn is_marked(&self) -> bool {
        self.element.load(Relaxed) & MARK != 0
    }

    /// It is out of range if the flag names none.
    #[inline]
    pub(super) fn buffer(&self) -> usize {
        (self.element.load(Relaxed) >> BUFFER_SHIFT & BUFFER_MASK).wrapping_sub(1) as usize
    }
}

/// Processors fetch lines in pairs, so no two flags share one.
#[repr(C, align(128))]
struct Entry {
    flag: Flag,
    /// In a group's ring: how many of its children have arrived, in all laps.
    arrivals: AtomicU64,
}

/// The flags of one member or group, which are used in turn.
#[repr(C)]
pub(super) struct FlagRing([Entry; FLAGS as usize]);

impl FlagRing {
    #[inline]
    fn entry(&self, step: u64) -> &Entry {
        let entry = &self.0[usize::from(SCATTERED[(step % FLAGS) as usize]) % FLAGS as usize];
        #[cfg(test)]
        super::tests::note_line(std::ptr::from_ref(entry).addr());
        entry
    }

    #[inline]
    pub(super) fn flag(&self, step: u64) -> &Flag {
        &self.entry(step).flag
    }

    pub(super) fn arrivals(&self, step: u64) -> &AtomicU64 {
        &self.entry(step).arrivals
    }

    #[inline]
    pub(super) fn has_posted(&self, step: u64) -> bool {
        self.flag(step).step() >= step
    }

    pub(super) fn flags(&self) -> impl Iterator<Item = &Flag> {
        self.0.iter().map(|entry| &entry.flag)
    }

    pub(super) fn clear(&self) {
        for Entry { flag, arrivals } in &self.0 {
            flag.step.store(0, Relaxed);
            arrivals.store(0, Relaxed);
        }
    }
}

/// A bit for each member that sleeps until something happens.
#[repr(C, align(128))]
pub(super) struct Sleepers(pub(super) [AtomicU64; MEMBERS_MAX / 64]);

/// The start of a segment. All zeroes is its first state.
#[repr(C)]
pub(super) struct Head {
    pub(super) own: FlagRing,
    /// Those who wait for this member's flag.
    pub(super) awaiting_owner: Sleepers,
    /// In the first member's head: those who wait for everybody's.
    pub(super) awaiting_all: Sleepers,
    /// What the owner sleeps for, while its bit is set.
    pub(super) wish: AtomicU64,
    /// The generation of the last lease that the owner has closed.
    pub(super) closed: AtomicU64,
    /// The last step for which any member has claimed this segment's common buffer.
    pub(super) common_claimed: AtomicU64,
    /// The lease for which the next two fields hold, or 0.
    pub(super) linked: AtomicU64,
    /// The owner's place in its list of members.
    pub(super) position: AtomicU64,
    /// The lease that follows in that list, which wraps round.
    pub(super) next: AtomicU64,
    /// In a rank's first segment: the rank has a pool.
    pub(super) has_pool: AtomicU32,
    /// The flags of the group of the tree that this member hosts, if any.
    pub(super) group: FlagRing,
}

#[inline]
pub(super) fn small_slot_offset(step: u64) -> usize {
    usize::from(SCATTERED[(step % SMALL_SLOTS) as usize]) * SMALL_SLOT_STRIDE
}

#[inline]
pub(super) fn buffer_offset(buffer: usize) -> usize {
    assert!(buffer < BUFFERS, "the member has posted no long payload");
    buffer * PAYLOAD_BYTES_MAX
}

/// How much each pair slot holds, among so many members.
#[inline]
pub(crate) fn pair_slot_bytes(members: usize) -> usize {
    (BULK_BYTES - PAIR_SLOTS_START) / (members - 1).max(1) / LINE_BYTES * LINE_BYTES
}

/// Where `owner`'s bulk has the slot that it shares with `other`.
#[inline]
pub(super) fn pair_slot_offset(members: usize, owner: usize, other: usize) -> usize {
    PAIR_SLOTS_START + (other - usize::from(other > owner)) * pair_slot_bytes(members)
}
