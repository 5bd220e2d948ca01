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
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::backing;
use super::claim::Claim;
use super::ring::{Ring, Slot};
use super::senders::Senders;
use super::sleep::Sleep;
use crate::sys::cpu::{LINE_BYTES, PAGE_BYTES};
use crate::sys::memory::{self, Mapping};
use crate::sys::remote::Identity;

pub(super) const REGIONS: usize = 255;
pub(super) const BOUNCE_BYTES: usize = 16 << 10;
pub(super) const BOUNCE_AREA_BYTES: usize = 2 << 20;
/// Each rank's room for a higher layer's own use.
pub(crate) const ARENA_BYTES: usize = 34 << 20;
const RANKS_MAX: usize = 4096;
/// Pairs lie in square tiles of so many ranks a side. A rank's pairs then share their page tables, of
/// which each covers 2 MiB, whether it is their higher rank or their lower.
const TILE_RANKS: usize = 8;
/// Processors fetch lines two at a time, so what different ranks write lies this far apart.
const APART_BYTES: usize = 2 * LINE_BYTES;
const _: () = assert!(size_of::<Slot>() == LINE_BYTES);

/// What peers read on every send or poll. It changes rarely, so it stays in their caches.
#[repr(C, align(128))]
pub(super) struct RankHeader {
    pub(super) sleep: Sleep,
    knocks: AtomicU32,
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

// The first one's padding ends with the word that `backing` uses.
const _: () = assert!(
    size_of::<RankHeader>() == backing::PREFIX_BYTES
        && std::mem::offset_of!(RankHeader, is_taken) < 64
);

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
    /// Which ways peers may copy.
    pub(super) rights: AtomicU32,
    /// Of one that allows both.
    pub(super) name: AtomicU64,
}

/// What a peer looks at when it has a long transfer with a rank.
#[repr(C)]
pub(super) struct RegionTable {
    /// Whether a thread of the rank's is in a wait, on a core of its own. It changes too often for
    /// the header.
    pub(super) is_waiting: AtomicU32,
    /// How many of its threads may hold a claim, on anybody's region.
    pub(super) claimants: AtomicU32,
    pub(super) entries: [RegionEntry; REGIONS],
}

/// One direction of a pair: its ring, and the fast box that the writer holds first.
pub(super) struct Direction<'a> {
    pub(super) ring: Ring<'a>,
    pub(super) fastbox: &'a Slot,
    pub(super) payload: NonNull<[u8]>,
}

pub(crate) struct Segment {
    mapping: Mapping,
    ranks: usize,
    ring_slots: usize,
    /// A [`Direction`] is the ring's position, the fast box and its payload, then the ring's slots.
    direction_bytes: usize,
    senders_bytes: usize,
    senders_at: usize,
    regions_at: usize,
    pairs_at: usize,
    buffers_at: usize,
    arenas_at: usize,
}

/// The place of a pair among all, of which each tile has its own together.
fn pair_index(one: usize, other: usize) -> usize {
    let (high, low) = (one.max(other), one.min(other));
    let tile = high / TILE_RANKS * (high / TILE_RANKS + 1) / 2 + low / TILE_RANKS;
    (tile * TILE_RANKS + high % TILE_RANKS) * TILE_RANKS + low % TILE_RANKS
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
        let (ring_slots, fastbox_pages) = if ranks <= 16 { (256, 5) } else { (64, 1) };
        let direction_bytes = fastbox_pages * PAGE_BYTES + ring_slots * LINE_BYTES;
        let senders_bytes = ranks.div_ceil(8).next_multiple_of(APART_BYTES);
        let mut bytes = 0;
        let mut place = |part_bytes: usize| {
            let at = bytes;
            bytes += part_bytes.next_multiple_of(PAGE_BYTES);
            at
        };
        place(ranks * size_of::<RankHeader>());
        let senders_at = place(ranks * senders_bytes);
        let regions_at = place(ranks * size_of::<RegionTable>());
        let last = ranks.saturating_sub(1);
        let pairs_at = place((pair_index(last, last) + 1) * 2 * direction_bytes);
        let buffers_at = place(ranks * BOUNCE_AREA_BYTES);
        let arenas_at = place(ranks * ARENA_BYTES);

        Ok(Self {
            mapping: backing::map(file.as_fd(), bytes)?,
            ranks,
            ring_slots,
            direction_bytes,
            senders_bytes,
            senders_at,
            regions_at,
            pairs_at,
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

    /// Those that write to `rank`.
    #[inline]
    pub(super) fn senders(&self, rank: usize) -> Senders<'_> {
        let bits = self.piece(self.senders_at, rank, self.senders_bytes).cast().as_ptr();
        // SAFETY: as in `header`.
        let bits = unsafe { std::slice::from_raw_parts(bits, self.ranks.div_ceil(64)) };
        Senders { bits, knocks: &self.header(rank).knocks }
    }

    #[inline]
    pub(super) fn regions(&self, rank: usize) -> &RegionTable {
        let regions = self.piece(self.regions_at, rank, size_of::<RegionTable>());
        // SAFETY: as in `header`.
        unsafe { regions.cast().as_ref() }
    }

    pub(super) fn direction(&self, from: usize, to: usize) -> Direction<'_> {
        assert!(from.max(to) < self.ranks && from != to);
        let index = 2 * pair_index(from, to) + usize::from(from > to);
        let (payload_at, slots_at) =
            (APART_BYTES + LINE_BYTES, self.direction_bytes - self.ring_slots * LINE_BYTES);
        // SAFETY: as in `header`: no pair has a higher index than the one that `map` placed last.
        unsafe {
            let start = self.mapping.start().add(self.pairs_at + index * self.direction_bytes);
            let slots = start.add(slots_at).cast().as_ptr();
            Direction {
                ring: Ring {
                    slots: std::slice::from_raw_parts(slots, self.ring_slots),
                    consumed: start.cast().as_ref(),
                },
                fastbox: start.add(APART_BYTES).cast().as_ref(),
                payload: NonNull::slice_from_raw_parts(
                    start.add(payload_at),
                    BOUNCE_BYTES.min(slots_at - payload_at),
                ),
            }
        }
    }

    /// The start of the bounce buffers that only `rank` writes.
    #[inline]
    pub(super) fn buffers(&self, rank: usize) -> NonNull<u8> {
        self.piece(self.buffers_at, rank, BOUNCE_AREA_BYTES)
    }

    /// The start of [`ARENA_BYTES`] for `rank`'s collectives, aligned to a page.
    #[inline]
    pub(super) fn arena(&self, rank: usize) -> NonNull<u8> {
        self.piece(self.arenas_at, rank, ARENA_BYTES)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn each_pair_has_a_place_of_its_own_within_the_part() {
        for ranks in [2, 7, 8, 9, 41] {
            let pairs = (0..ranks).flat_map(|high| (0..high).map(move |low| pair_index(low, high)));
            let places = BTreeSet::from_iter(pairs);
            assert_eq!(places.len(), ranks * (ranks - 1) / 2);
            assert!(places.last() < Some(&pair_index(ranks - 1, ranks - 1)));
        }
    }

    #[test]
    fn a_rank_of_a_wide_node_needs_few_page_tables() {
        let segment = Segment::map(Segment::create_file().unwrap(), 1024).unwrap();
        let page_tables = |peers: &[usize]| {
            let both_ways = peers.iter().flat_map(|&peer| [(500, peer), (peer, 500)]);
            let starts = both_ways.map(|(from, to)| segment.direction(from, to)).flat_map(|it| {
                [it.ring.slots.as_ptr().addr(), std::ptr::from_ref(it.ring.consumed).addr()]
            });
            BTreeSet::from_iter(starts.map(|address| address >> 21)).len()
        };
        assert!(page_tables(&[436, 492, 499, 501, 508, 564]) <= 6);
        assert!(page_tables(&Vec::from_iter((0..1024).filter(|&peer| peer != 500))) <= 140);
    }
}
