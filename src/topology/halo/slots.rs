//! The two slots through which a pair of ranks on one node trade their edges.
//!
//! In each exchange a rank fills one slot and its neighbor the other, and each raises its slot's
//! flag to the exchange's number, with its direction. In the next they change places. So a rank writes only where it
//! has just read, needs no word that the slot is free, and finds the lines in its own cache.
//!
//! Rules:
//! 1. A file has two ends: the rank that made it, and the one rank that it was sent to. Both map it
//!    for the same length of slot, and nobody shrinks it.
//! 2. An end owns a slot from when it sees the other's flag there until it raises that flag itself.
//!    At first each owns one.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::sys::cpu::LINE_BYTES;
use crate::sys::handover::{Address, Digest, Receiver};
use crate::sys::memory::{self, Mapping};

/// Processors fetch lines in pairs.
const SLOT_ALIGNMENT: usize = 2 * LINE_BYTES;

pub(super) struct Slots {
    pages: Mapping,
    /// The length of a slot without its flag.
    room: usize,
    /// Where the slot starts that this end is to read next, and then to fill.
    incoming: usize,
    /// Where the other starts.
    outgoing: usize,
    /// Twice the number of the latest exchange that this end has posted, and one more if it goes back.
    posted: u64,
}

/// The flag follows the payload, so that it shares a short one's line, and a rank that polls it
/// takes at most the last line of a long one away from its writer.
fn flag_offset(room: usize) -> usize {
    room.next_multiple_of(size_of::<AtomicU64>())
}

fn slot_bytes(room: usize) -> usize {
    (flag_offset(room) + size_of::<AtomicU64>()).next_multiple_of(SLOT_ALIGNMENT)
}

/// What the file travels with: `purpose`, and the length that rule 1 is about.
fn digest(room: usize, purpose: &[u64]) -> Digest {
    let mut hash = hmac_sha256::Hash::new();
    hash.update(room.to_ne_bytes());
    hash.update(bytemuck::cast_slice(purpose));
    hash.finalize()
}

impl Slots {
    /// Makes slots of `room` bytes, and sends their other end to `address`.
    pub(super) fn offer(room: usize, purpose: &[u64], address: Address) -> io::Result<Self> {
        let file = memory::create_file("rmpi-halo")?;
        memory::grow_file(file.as_fd(), 2 * slot_bytes(room))?;
        let slots = Self::map(&file, room, [0, slot_bytes(room)])?;
        address.send(file.as_fd(), &digest(room, purpose))?;
        Ok(slots)
    }

    /// The other end of what has been offered, with the same `room` and `purpose`.
    pub(super) fn accept(room: usize, purpose: &[u64], receiver: Receiver) -> io::Result<Self> {
        let file = receiver.receive(&digest(room, purpose))?.ok_or(io::ErrorKind::InvalidData)?;
        Self::map(&file, room, [slot_bytes(room), 0])
    }

    fn map(file: &OwnedFd, room: usize, [incoming, outgoing]: [usize; 2]) -> io::Result<Self> {
        if memory::file_bytes(file.as_fd())? != 2 * slot_bytes(room) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let pages = Mapping::new(Some(file.as_fd()), 2 * slot_bytes(room))?;
        Ok(Self { pages, room, incoming, outgoing, posted: 0 })
    }

    #[inline]
    fn flag(&self, slot: usize) -> &AtomicU64 {
        // SAFETY: by rule 1 it lies in the mapping, aligned, and both ends use it as an atomic.
        unsafe { self.pages.start().add(slot + flag_offset(self.room)).cast().as_ref() }
    }

    /// Whether the other end has posted as often as this one.
    #[inline]
    pub(super) fn has_arrived(&self) -> bool {
        self.flag(self.incoming).load(Acquire) >> 1 == self.posted >> 1
    }

    /// Whether what has arrived goes the same way as what this end has posted.
    #[inline]
    pub(super) fn agrees(&self) -> bool {
        self.flag(self.incoming).load(Acquire) == self.posted
    }

    /// What the other end has posted, which must have arrived.
    #[inline]
    pub(super) fn payload(&self) -> &[u8] {
        assert!(self.has_arrived());
        // SAFETY: by rule 2 this end owns the slot, until `post` ends the borrow.
        unsafe {
            std::slice::from_raw_parts(self.pages.start().add(self.incoming).as_ptr(), self.room)
        }
    }

    /// Begins the next exchange, with what `fill` writes. The last one must have arrived.
    #[inline]
    pub(super) fn post(&mut self, goes_back: bool, fill: impl FnOnce(&mut [u8])) {
        assert!(self.has_arrived());
        let (start, slot) = (self.pages.start(), self.incoming);
        // SAFETY: by rule 2 this end owns the slot.
        fill(unsafe { std::slice::from_raw_parts_mut(start.add(slot).as_ptr(), self.room) });
        (self.incoming, self.outgoing) = (self.outgoing, slot);
        self.posted = (self.posted | 1) + 1 + u64::from(goes_back);
        self.flag(slot).store(self.posted, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends(rooms: [usize; 2], purposes: [u64; 2]) -> (Slots, io::Result<Slots>) {
        let receiver = Receiver::open().unwrap();
        let maker = Slots::offer(rooms[0], &purposes[..1], receiver.address()).unwrap();
        (maker, Slots::accept(rooms[1], &purposes[1..], receiver))
    }

    #[test]
    fn an_end_that_runs_ahead_overwrites_nothing() {
        let (mut one, other) = ends([3; 2], [7; 2]);
        let mut other = other.unwrap();
        one.post(false, |slot| slot.fill(1));
        for exchange in 1..5 {
            assert!(!one.has_arrived());
            other.post(false, |slot| slot.fill(100 + exchange));
            assert_eq!(one.payload(), [100 + exchange; 3]);
            one.post(false, |slot| slot.fill(exchange + 1));
            assert_eq!(other.payload(), [exchange; 3]);
        }
    }

    #[test]
    fn slots_for_another_length_or_purpose_are_refused() {
        assert!(ends([3, 4], [7, 7]).1.is_err());
        assert!(ends([3, 3], [7, 8]).1.is_err());
    }
}
