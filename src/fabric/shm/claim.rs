//! The word that lets the owner of an exposed region close it at any time.
//!
//! The owner opens it for a number of copies, or for any number. A peer claims it before each copy
//! and releases it afterwards; the owner may take copies for itself too. Closing withdraws the
//! copies that are left and waits only for those under way.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::sync::{AtomicU64, yield_now};

/// As a number of copies, it is never used up.
pub(super) const UNLIMITED: u32 = (1 << 20) - 1;
const COPIES_LEFT: u64 = UNLIMITED as u64;
const ONE_CLAIM: u64 = 1 << 20;
const CLAIMS: u64 = u32::MAX as u64 & !COPIES_LEFT;

/// The generation in the upper half, then the copies under way, then those left. Zero is closed.
#[repr(transparent)]
pub(super) struct Claim(pub(super) AtomicU64);

impl Claim {
    /// Owner, while closed. Returns the generation that a peer must name.
    pub(super) fn open(&self, copies: u32) -> u32 {
        let generation = ((self.0.load(Relaxed) >> 32) as u32).wrapping_add(1);
        self.0.store(u64::from(generation) << 32 | u64::from(copies.min(UNLIMITED)), Release);
        generation
    }

    /// Peer: what it was last opened with, and all that was written before that.
    pub(super) fn generation(&self) -> u32 {
        (self.0.load(Acquire) >> 32) as u32
    }

    /// Owner: takes one copy for itself, if any is left.
    pub(super) fn take(&self) -> bool {
        self.0
            .fetch_update(AcqRel, Acquire, |word| (word & COPIES_LEFT != 0).then(|| word - 1))
            .is_ok()
    }

    /// Owner: takes all the copies that are left, and returns their number.
    pub(super) fn take_rest(&self) -> u32 {
        (self.0.fetch_and(!COPIES_LEFT, AcqRel) & COPIES_LEFT) as u32
    }

    /// Owner: once this returns, no peer touches the memory.
    ///
    /// `are_orphans` says whether the claims that are left can only be those of the dead.
    pub(super) fn close(&self, mut are_orphans: impl FnMut() -> bool) {
        self.take_rest();
        while self.0.load(Acquire) & CLAIMS != 0 && !are_orphans() {
            yield_now();
        }
    }

    /// Peer: takes one copy, and with it the right to touch the memory until it releases.
    pub(super) fn claim(&self, generation: u32) -> bool {
        let claim = |word: u64| {
            let available = (word >> 32) as u32 == generation
                && word & COPIES_LEFT != 0
                && word & CLAIMS != CLAIMS;
            available.then(|| word + ONE_CLAIM - u64::from(word & COPIES_LEFT != COPIES_LEFT))
        };
        self.0.fetch_update(AcqRel, Acquire, claim).is_ok()
    }

    /// Peer, after a successful claim.
    pub(super) fn release(&self) {
        self.0.fetch_sub(ONE_CLAIM, Release);
    }
}
