//! A ring of cache lines from one producer to one consumer. Each line announces itself, so a
//! small message costs one line transfer.
//!
//! Rules:
//! 1. A ring has one [`Producer`] and one [`Consumer`] in its whole life, and starts zeroed.
//! 2. The producer owns the slot of position `p` once it has acquired `consumed > p - slots`, and
//!    until it releases the slot's `turn`.
//! 3. The consumer owns it from acquiring that `turn` until it releases `consumed > p`.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::sync::{AtomicU32, AtomicU64, UnsafeCell};

pub(super) const SLOT_BYTES: usize = 60;

#[repr(C, align(64))]
pub(super) struct Slot {
    pub(super) bytes: UnsafeCell<[u8; SLOT_BYTES]>,
    /// The position plus one in the upper 24 bits, and the producer's flags in the lowest 8.
    pub(super) turn: AtomicU32,
}

// SAFETY: rules 2 and 3 give `bytes` one owner at a time.
unsafe impl Sync for Slot {}

#[derive(Clone, Copy)]
pub(super) struct Ring<'a> {
    /// A power of two of them, fewer than 2^24.
    pub(super) slots: &'a [Slot],
    pub(super) consumed: &'a AtomicU64,
}

impl<'a> Ring<'a> {
    #[inline]
    pub(super) fn slot(self, position: u64) -> &'a Slot {
        &self.slots[position as usize & (self.slots.len() - 1)]
    }
}

#[inline]
fn turn_of(position: u64) -> u32 {
    (position as u32).wrapping_add(1) << 8
}

pub(super) struct Producer<'a> {
    pub(super) ring: Ring<'a>,
    position: u64,
    consumed_seen: u64,
}

impl<'a> Producer<'a> {
    /// # Safety
    /// Rule 1.
    pub(super) unsafe fn new(ring: Ring<'a>) -> Self {
        Self { ring, position: 0, consumed_seen: 0 }
    }

    /// How many slots were pushed so far.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// How many slots the consumer has left. This fetches its cache line.
    pub(super) fn consumed(&mut self) -> u64 {
        self.consumed_seen = self.ring.consumed.load(Acquire);
        self.consumed_seen
    }

    /// What [`consumed`](Self::consumed) last returned.
    pub(super) fn consumed_seen(&self) -> u64 {
        self.consumed_seen
    }

    #[inline]
    pub(super) fn has_room(&mut self) -> bool {
        let slots = self.ring.slots.len() as u64;
        self.position - self.consumed_seen < slots || self.position - self.consumed() < slots
    }

    /// Fills and publishes the next slot, unless the ring is full.
    #[inline(always)]
    pub(super) fn push(&mut self, flags: u8, fill: impl FnOnce(&mut [u8; SLOT_BYTES])) -> bool {
        if !self.has_room() {
            return false;
        }
        let slot = self.ring.slot(self.position);
        // SAFETY: rule 2: `has_room` saw that the consumer has left this slot.
        slot.bytes.with_mut(
            #[inline(always)]
            |bytes| fill(unsafe { &mut *bytes }),
        );
        slot.turn.store(turn_of(self.position) | u32::from(flags), Release);
        self.position += 1;
        true
    }
}

pub(super) struct Consumer<'a> {
    ring: Ring<'a>,
    position: u64,
}

impl<'a> Consumer<'a> {
    /// # Safety
    /// Rule 1.
    pub(super) unsafe fn new(ring: Ring<'a>) -> Self {
        Self { ring, position: 0 }
    }

    /// How many slots were popped so far.
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// The flags of the next slot, if it is published.
    #[inline]
    pub(super) fn peek(&self) -> Option<u8> {
        let turn = self.ring.slot(self.position).turn.load(Acquire);
        (turn & !0xff == turn_of(self.position)).then_some(turn as u8)
    }

    /// Reads the next slot with its flags.
    #[inline(always)]
    pub(super) fn look<R>(&self, read: impl FnOnce(u8, &[u8; SLOT_BYTES]) -> R) -> Option<R> {
        let (flags, slot) = (self.peek()?, self.ring.slot(self.position));
        // SAFETY: rule 3: `peek` acquired this slot's turn.
        Some(slot.bytes.with(|bytes| read(flags, unsafe { &*bytes })))
    }

    /// Writes the next slot's turn again, which takes its line out of the producer's cache. A
    /// processor may ignore a prefetch for writing of a line that it still holds a copy of.
    #[inline]
    pub(super) fn take_line(&self) {
        if let Some(flags) = self.peek() {
            self.ring
                .slot(self.position)
                .turn
                .store(turn_of(self.position) | u32::from(flags), Relaxed);
        }
    }

    /// Reads the next slot with its flags, and leaves it.
    #[inline(always)]
    pub(super) fn pop<R>(&mut self, read: impl FnOnce(u8, &[u8; SLOT_BYTES]) -> R) -> Option<R> {
        let result = self.look(read)?;
        self.position += 1;
        self.ring.consumed.store(self.position, Release);
        Some(result)
    }
}
