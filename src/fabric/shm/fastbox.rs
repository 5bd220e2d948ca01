//! A slot that a pair of ranks passes back and forth, beside their two rings.
//!
//! Whoever has just read a cache line owns it, and can write there without asking the other core
//! first. So an answer that travels in the line of its question takes about half the time of one
//! through a ring.
//!
//! Rules:
//! 1. A fast box has two [`End`]s in its whole life, one of them `is_first`, and starts zeroed.
//! 2. One end *holds* the slot: the first end at the start, and then whoever has last taken from it.
//!    Only the holder touches its bytes, and releasing `turn` gives it up.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Release};

use super::ring::{SLOT_BYTES, Slot};

pub(super) struct End<'a> {
    slot: &'a Slot,
    /// 1 or 2, in `turn` above the flags, so that a zeroed slot comes from neither.
    side: u32,
    is_holder: bool,
}

/// `position` counts the sender's earlier records, by ring or fast box, which keeps them in order.
#[inline]
fn turn_of(side: u32, position: u64) -> u32 {
    (position as u32) << 10 | side << 8
}

impl<'a> End<'a> {
    /// # Safety
    /// Rule 1.
    pub(super) unsafe fn new(slot: &'a Slot, is_first: bool) -> Self {
        Self { slot, side: if is_first { 1 } else { 2 }, is_holder: is_first }
    }

    #[inline]
    pub(super) fn is_holder(&self) -> bool {
        self.is_holder
    }

    /// Sends the record at `position`.
    ///
    /// # Panics
    /// Unless this end is the holder.
    #[inline(always)]
    pub(super) fn pass(
        &mut self,
        position: u64,
        flags: u8,
        fill: impl FnOnce(&mut [u8; SLOT_BYTES]),
    ) {
        assert!(self.is_holder);
        // SAFETY: rule 2.
        self.slot.bytes.with_mut(
            #[inline(always)]
            |bytes| fill(unsafe { &mut *bytes }),
        );
        self.slot.turn.store(turn_of(self.side, position) | u32::from(flags), Release);
        self.is_holder = false;
    }

    /// The flags of the record at `position`, if it is here. Look at the ring first: a record seen
    /// there proves that an earlier one here is visible too.
    #[inline]
    pub(super) fn peek(&self, position: u64) -> Option<u8> {
        if self.is_holder {
            return None;
        }
        let turn = self.slot.turn.load(Acquire);
        (turn & !0xff == turn_of(3 - self.side, position)).then_some(turn as u8)
    }

    /// Reads that record with its flags, and becomes the holder.
    #[inline(always)]
    pub(super) fn take<R>(
        &mut self,
        position: u64,
        read: impl FnOnce(u8, &[u8; SLOT_BYTES]) -> R,
    ) -> Option<R> {
        let flags = self.peek(position)?;
        self.is_holder = true;
        // SAFETY: rule 2: `peek` acquired the slot from the other end.
        Some(self.slot.bytes.with(
            #[inline(always)]
            |bytes| read(flags, unsafe { &*bytes }),
        ))
    }
}
