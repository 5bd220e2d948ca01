//! What lies where in one member's segment.
//!
//! The shortest payloads are in their flag. Those of a few lines go into a ring of *small slots*,
//! which lets their writer run nearly as far ahead. Long ones go into a few *buffers*. The rest is
//! *pair slots*, for data that a member has for one other member alone.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::data::ElementType;
use crate::fabric::shm::ARENA_BYTES;
use crate::sys::cpu::LINE_BYTES;

/// In each rank's arena.
pub(super) const SEGMENTS: usize = 16;
pub(super) const SEGMENT_BYTES: usize = ARENA_BYTES / SEGMENTS;
const HEAD_BYTES: usize = 4096;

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
pub(super) const SMALL_BYTES_MAX: usize = 384;
/// Far apart, or a reader's hardware prefetcher would run on into the next.
const SMALL_SLOT_STRIDE: usize = 1 << 10;

pub(super) const BUFFERS: usize = 5;
const BUFFERS_START: usize = 64 << 10;
pub(crate) const PAYLOAD_BYTES_MAX: usize = 192 << 10;
const PAIR_SLOTS_START: usize = BUFFERS_START + BUFFERS * PAYLOAD_BYTES_MAX;

// A flag's `element` holds, from its lowest bit: the code of the element type, the buffer that
// holds the payload (counting from 1), and whether the step is a swap.
pub(super) const ELEMENT_MASK: u32 = (1 << ElementType::BITS) - 1;
pub(super) const BUFFER_SHIFT: u32 = ElementType::BITS;
const BUFFER_MASK: u32 = 7;
pub(super) const SWAP_MARK: u32 = 1 << 31;

const _: () = {
    assert!(size_of::<Flag>() == LINE_BYTES && size_of::<Head>() <= HEAD_BYTES);
    assert!(SMALL_SLOTS <= FLAGS && BUFFERS <= BUFFER_MASK as usize);
    assert!(HEAD_BYTES + FLAGS as usize * SMALL_SLOT_STRIDE <= BUFFERS_START);
};

/// What a flag says of its call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Summary {
    pub(crate) stamp: u64,
    pub(crate) bytes: u64,
    pub(crate) element: u32,
    /// A digest of all calls so far, which shows a disagreement in a flag that nobody had to read.
    pub(crate) history: u32,
}

/// The cache line by which a member announces a step.
#[repr(C, align(64))]
pub(super) struct Flag {
    pub(super) payload: UnsafeCell<[u8; INLINE_BYTES_MAX]>,
    pub(super) stamp: AtomicU64,
    pub(super) bytes: AtomicU64,
    pub(super) element: AtomicU32,
    pub(super) history: AtomicU32,
    /// From 1. It publishes the rest.
    pub(super) step: AtomicU64,
}

impl Flag {
    #[inline]
    pub(super) fn summary(&self) -> Summary {
        Summary {
            stamp: self.stamp.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
            element: self.element.load(Relaxed) & ELEMENT_MASK,
            history: self.history.load(Relaxed),
        }
    }

    /// It is out of range if the flag names none.
    #[inline]
    pub(super) fn buffer(&self) -> usize {
        (self.element.load(Relaxed) >> BUFFER_SHIFT & BUFFER_MASK).wrapping_sub(1) as usize
    }
}

/// The start of a segment. All zeroes is its first state.
#[repr(C)]
pub(super) struct Head {
    /// Every other one is used, since processors fetch lines in pairs.
    pub(super) flags: [Flag; 2 * FLAGS as usize - 1],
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
    /// In an arena's first segment: the arena has a pool.
    pub(super) has_pool: AtomicU32,
}

impl Head {
    #[inline]
    pub(super) fn flag(&self, step: u64) -> &Flag {
        &self.flags[2 * usize::from(SCATTERED[(step % FLAGS) as usize])]
    }

    #[inline]
    pub(super) fn has_posted(&self, step: u64) -> bool {
        self.flag(step).step.load(Acquire) >= step
    }
}

#[inline]
pub(super) fn small_slot_offset(step: u64) -> usize {
    HEAD_BYTES + usize::from(SCATTERED[(step % SMALL_SLOTS) as usize]) * SMALL_SLOT_STRIDE
}

#[inline]
pub(super) fn buffer_offset(buffer: usize) -> usize {
    assert!(buffer < BUFFERS, "the member has posted no long payload");
    BUFFERS_START + buffer * PAYLOAD_BYTES_MAX
}

/// How much each pair slot holds, among so many members.
#[inline]
pub(crate) fn pair_slot_bytes(members: usize) -> usize {
    (SEGMENT_BYTES - PAIR_SLOTS_START) / (members - 1).max(1) / LINE_BYTES * LINE_BYTES
}

/// Where `owner`'s segment has the slot that it shares with `other`.
#[inline]
pub(super) fn pair_slot_offset(members: usize, owner: usize, other: usize) -> usize {
    PAIR_SLOTS_START + (other - usize::from(other > owner)) * pair_slot_bytes(members)
}
