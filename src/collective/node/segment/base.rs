//! A lease, and the addresses of the segment that it names.
//!
//! Rule: only this folder has a [`Base`], and keeps it no longer than the [`Node`] that maps it.
#![allow(unsafe_code)]

use std::ptr::NonNull;

use super::layout::{BULK_SEGMENTS, Head, MEMBERS_MAX, SEGMENTS, segment_offsets};
use crate::fabric::shm::Node;

/// One use of one segment. From its lowest bit: which of a rank's segments, which rank, and a
/// generation that counts from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lease(pub(crate) u64);

const RANK_SHIFT: u32 = SEGMENTS.ilog2();
const GENERATION_SHIFT: u32 = RANK_SHIFT + MEMBERS_MAX.ilog2();

impl Lease {
    pub(crate) fn new(local_rank: usize, segment: usize, generation: u64) -> Self {
        assert!(segment < SEGMENTS && local_rank < MEMBERS_MAX);
        Self(generation << GENERATION_SHIFT | (local_rank << RANK_SHIFT | segment) as u64)
    }

    #[inline]
    pub(crate) fn local_rank(self) -> usize {
        (self.0 >> RANK_SHIFT) as usize % MEMBERS_MAX
    }

    pub(super) fn segment(self) -> usize {
        self.0 as usize % SEGMENTS
    }

    pub(super) fn generation(self) -> u64 {
        self.0 >> GENERATION_SHIFT
    }

    pub(super) fn has_bulk(self) -> bool {
        self.segment() < BULK_SEGMENTS
    }
}

#[derive(Clone, Copy)]
pub(super) struct Base {
    head: NonNull<Head>,
    small_slots: NonNull<u8>,
    bulk: Option<NonNull<u8>>,
}

// SAFETY: the folder's rules share a segment between processes, so also between threads.
unsafe impl Send for Base {}
// SAFETY: as above.
unsafe impl Sync for Base {}

impl Base {
    pub(super) fn of(node: &Node, lease: Lease) -> Self {
        let [head, small_slots, bulk] =
            segment_offsets(node.local_size(), lease.local_rank(), lease.segment());
        // SAFETY: the arenas lie end to end, and hold every part that a segment has.
        let at = |offset| unsafe { node.arena(0).add(offset) };
        Self {
            head: at(head).cast(),
            small_slots: at(small_slots),
            bulk: lease.has_bulk().then(|| at(bulk)),
        }
    }

    #[inline]
    pub(super) fn head(&self) -> &Head {
        // SAFETY: it is mapped, aligned and valid when zeroed, and all its fields allow sharing.
        unsafe { self.head.as_ref() }
    }

    #[inline]
    pub(super) fn in_small_slots(&self, offset: usize) -> *mut u8 {
        self.small_slots.as_ptr().wrapping_add(offset)
    }

    /// # Panics
    /// If the segment has no bulk.
    #[inline]
    pub(super) fn in_bulk(&self, offset: usize) -> *mut u8 {
        self.bulk.expect("long payloads need a bulk").as_ptr().wrapping_add(offset)
    }
}
