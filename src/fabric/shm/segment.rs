//! A node's shared memory: one memfd, laid out by the number of ranks alone.
//!
//! All zeroes is its valid first state, so ranks map it in any order with no handshake, and a
//! page costs nothing until it is touched. Here a rank is a local rank.
//!
//! Rules:
//! 1. Only ranks of one job map the file, and none shrinks it.
//! 2. Every type placed in it is valid when zeroed, and shares its fields through atomics or
//!    under the rules of its own module.
#![allow(unsafe_code)]

use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::claim::Claim;
use super::ring::{Ring, Slot};
use super::sleep::Sleep;
use crate::sys::cpu::{LINE_BYTES, PAGE_BYTES};
use crate::sys::memory::{self, Mapping};
use crate::sys::remote::Identity;

pub(super) const REGIONS: usize = 255;
pub(super) const BOUNCE_AREA_BYTES: usize = 1 << 20;
pub(super) const PIPELINE_BYTES: usize = 3 << 20;
/// One for each neighbor in a grid of three dimensions.
const PIPELINES_PER_RANK: usize = 6;
/// Where a rank's pipeline buffers lie in its buffer memory.
pub(super) const PIPELINES: Range<usize> =
    BOUNCE_AREA_BYTES..BOUNCE_AREA_BYTES + PIPELINES_PER_RANK * PIPELINE_BYTES;
/// Each rank's room for a higher layer's own use.
pub(crate) const ARENA_BYTES: usize = 24 << 20;
const RANKS_MAX: usize = 4096;
const _: () = assert!(size_of::<Slot>() == LINE_BYTES);

/// What peers read on every send or poll. It changes rarely, so it stays in their caches.
#[repr(C, align(128))]
pub(super) struct RankHeader {
    pub(super) sleep: Sleep,
    /// How many bits of [`Control::senders`] are set.
    pub(super) sender_count: AtomicU32,
    pub(super) doorbell: AtomicU64,
    pub(super) pid: AtomicU32,
    /// Where a crowded rank last waited in a collective: a hint, since the kernel may move it.
    pub(super) core: AtomicU32,
    /// Where in its own address space the rank keeps `cookie`.
    pub(super) cookie_address: AtomicU64,
    pub(super) cookie: AtomicU64,
    /// Written before `pid`. Both have their place in every version; those before 3 leave this 0.
    pub(super) protocol_version: AtomicU32,
    /// Nonzero once a process has taken this local rank.
    pub(super) is_taken: AtomicU32,
}

impl RankHeader {
    /// The rank must have written to this one before.
    pub(super) fn identity(&self) -> Identity {
        Identity {
            pid: self.pid.load(Relaxed) as i32,
            cookie_address: self.cookie_address.load(Relaxed) as usize,
            cookie: self.cookie.load(Relaxed),
        }
    }
}

/// An exposed region.
#[repr(C, align(64))]
pub(super) struct RegionEntry {
    pub(super) claim: Claim,
    pub(super) address: AtomicU64,
    pub(super) bytes: AtomicU64,
    pub(super) writable: AtomicU32,
}

#[repr(C)]
pub(super) struct Control {
    /// A bit for each rank that has written to this one: only their rings are polled.
    pub(super) senders: [AtomicU64; RANKS_MAX / 64],
    pub(super) regions: [RegionEntry; REGIONS],
}

pub(crate) struct Segment {
    mapping: Mapping,
    ranks: usize,
    ring_slots: usize,
    payload_bytes: usize,
    controls_at: usize,
    positions_at: usize,
    rings_at: usize,
    fastboxes_at: usize,
    buffers_at: usize,
    arenas_at: usize,
}

impl Segment {
    /// An empty file for the ranks of one node.
    pub(crate) fn create_file() -> io::Result<OwnedFd> {
        memory::create_file("rmpi")
    }

    pub(super) fn map(file: impl AsFd, ranks: usize) -> io::Result<Self> {
        if ranks > RANKS_MAX {
            return Err(io::Error::other(format!(
                "a node holds at most {RANKS_MAX} ranks, not {ranks}"
            )));
        }
        // More room lets a sender run further ahead; less keeps a full node's memory small. A longer
        // fast box would lose to bounce buffers, which both cores copy at once.
        let (ring_slots, payload_bytes) =
            if ranks <= 16 { (256, 16 << 10) } else { (64, PAGE_BYTES - LINE_BYTES) };
        let mut bytes = 0;
        let mut place = |part_bytes: usize| {
            let at = bytes;
            bytes += part_bytes.next_multiple_of(PAGE_BYTES);
            at
        };
        place(ranks * size_of::<RankHeader>());
        let controls_at = place(ranks * size_of::<Control>());
        let positions_at = place(ranks * ranks * 2 * LINE_BYTES);
        let rings_at = place(ranks * ranks * ring_slots * LINE_BYTES);
        let fastboxes_at = place(ranks * ranks * (LINE_BYTES + payload_bytes));
        let buffers_at = place(ranks * PIPELINES.end);
        let arenas_at = place(ranks * ARENA_BYTES);

        memory::grow_file(file.as_fd(), bytes)?;
        Ok(Self {
            mapping: Mapping::new(Some(file.as_fd()), bytes)?,
            ranks,
            ring_slots,
            payload_bytes,
            controls_at,
            positions_at,
            rings_at,
            fastboxes_at,
            buffers_at,
            arenas_at,
        })
    }

    pub(super) fn ranks(&self) -> usize {
        self.ranks
    }

    /// The `rank`th piece of `piece_bytes` in the part that starts at `part_at`.
    #[inline]
    fn piece(&self, part_at: usize, rank: usize, piece_bytes: usize) -> NonNull<u8> {
        assert!(rank < self.ranks);
        // SAFETY: `map` placed `ranks` such pieces there.
        unsafe { self.mapping.start().add(part_at + rank * piece_bytes) }
    }

    #[inline]
    pub(super) fn header(&self, rank: usize) -> &RankHeader {
        // SAFETY: rule 2; the piece is aligned and lives as long as the mapping.
        unsafe { self.piece(0, rank, size_of::<RankHeader>()).cast().as_ref() }
    }

    pub(super) fn control(&self, rank: usize) -> &Control {
        // SAFETY: as in `header`.
        unsafe { self.piece(self.controls_at, rank, size_of::<Control>()).cast().as_ref() }
    }

    pub(super) fn ring(&self, from: usize, to: usize) -> Ring<'_> {
        assert!(from < self.ranks);
        let (ring_bytes, position_bytes) = (self.ring_slots * LINE_BYTES, 2 * LINE_BYTES);
        let slots = self.piece(self.rings_at + from * ring_bytes, to, self.ranks * ring_bytes);
        let consumed =
            self.piece(self.positions_at + from * position_bytes, to, self.ranks * position_bytes);
        // SAFETY: as in `header`: both parts are square tables, and both indices were checked.
        unsafe {
            Ring {
                slots: std::slice::from_raw_parts(slots.cast().as_ptr(), self.ring_slots),
                consumed: consumed.cast().as_ref(),
            }
        }
    }

    /// The slot and the payload that `first` and `other` pass back and forth, starting with `first`.
    pub(super) fn fastbox(&self, first: usize, other: usize) -> (&Slot, NonNull<[u8]>) {
        assert!(first < self.ranks);
        let fastbox_bytes = LINE_BYTES + self.payload_bytes;
        let slot = self.piece(
            self.fastboxes_at + first * fastbox_bytes,
            other,
            self.ranks * fastbox_bytes,
        );
        // SAFETY: as in `ring`.
        unsafe {
            (
                slot.cast().as_ref(),
                NonNull::slice_from_raw_parts(slot.add(LINE_BYTES), self.payload_bytes),
            )
        }
    }

    /// The start of the bounce buffers that only `rank` writes, and of the [`PIPELINES`] behind them.
    #[inline]
    pub(super) fn buffers(&self, rank: usize) -> NonNull<u8> {
        self.piece(self.buffers_at, rank, PIPELINES.end)
    }

    /// The start of [`ARENA_BYTES`] for `rank`'s collectives, aligned to a page.
    #[inline]
    pub(super) fn arena(&self, rank: usize) -> NonNull<u8> {
        self.piece(self.arenas_at, rank, ARENA_BYTES)
    }
}
