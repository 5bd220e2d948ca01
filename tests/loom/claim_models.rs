//! Lending memory, and taking it back.
#![allow(unsafe_code)]

use std::sync::Arc;

use loom::thread;

use crate::claim::{Claim, UNLIMITED};
use crate::sync::{AtomicU64, UnsafeCell};

/// Loom fails a model in which two uses of `memory` are unordered.
struct Lender {
    claim: Claim,
    memory: UnsafeCell<u32>,
}

// SAFETY: that `claim` orders the uses of `memory` is what the models check.
unsafe impl Sync for Lender {}

impl Lender {
    fn new() -> Arc<Self> {
        Arc::new(Self { claim: Claim(AtomicU64::new(0)), memory: UnsafeCell::new(0) })
    }

    fn replace(&self, value: u32) -> u32 {
        // SAFETY: loom runs one thread at a time, and reports a race before it happens.
        self.memory.with_mut(|memory| unsafe { memory.replace(value) })
    }

    /// As a peer: gives what the memory held, if a copy was to be had.
    fn copy(&self, generation: u32, value: u32) -> Option<u32> {
        let before = self.claim.claim(generation).then(|| self.replace(value))?;
        self.claim.release();
        Some(before)
    }
}

#[test]
fn a_peer_touches_memory_only_between_open_and_close() {
    loom::model(|| {
        let owner = Lender::new();
        let theirs = owner.clone();
        let peer = thread::spawn(move || theirs.copy(1, 7));
        owner.replace(5);
        assert_eq!(owner.claim.open(2), 1);
        owner.claim.close(|| false);
        let after = owner.replace(0);
        assert!(matches!((peer.join().unwrap(), after), (Some(5), 7) | (None, 5)));
    });
}

#[test]
fn closing_waits_for_every_peer_that_copies() {
    loom::model(|| {
        let owner = Lender::new();
        owner.claim.open(UNLIMITED);
        let peers = [owner.clone(), owner.clone()].map(|theirs| {
            thread::spawn(move || {
                if theirs.claim.claim(theirs.claim.generation()) {
                    // SAFETY: as in `replace`.
                    assert_eq!(theirs.memory.with(|memory| unsafe { *memory }), 0);
                    theirs.claim.release();
                }
            })
        });
        owner.claim.close(|| false);
        owner.replace(5);
        peers.into_iter().for_each(|peer| peer.join().unwrap());
    });
}

#[test]
fn a_stale_ticket_cannot_claim_the_next_loan() {
    loom::model(|| {
        let owner = Lender::new();
        let (theirs, generation) = (owner.clone(), owner.claim.open(1));
        let peer = thread::spawn(move || theirs.copy(generation, 7));
        owner.claim.close(|| false);
        owner.replace(5);
        owner.claim.open(1);
        assert_ne!(peer.join().unwrap(), Some(5));
        assert_eq!(owner.claim.take_rest(), 1);
    });
}

#[test]
fn each_copy_goes_to_exactly_one_side() {
    loom::model(|| {
        let owner = Lender::new();
        let (theirs, generation) = (owner.clone(), owner.claim.open(3));
        let peer = thread::spawn(move || (0..3).map_while(|_| theirs.copy(generation, 7)).count());
        let taken = u32::from(owner.claim.take()) + owner.claim.take_rest();
        assert_eq!(taken as usize + peer.join().unwrap(), 3);
    });
}
