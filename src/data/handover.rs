//! Copies into lines that another core has last read, and will read next.
//!
//! Ordinary stores must first take each line back from its reader. Through a shared cache that is as
//! quick as storing past the cache, and spares the reader a trip to memory. Between chiplets or
//! sockets it can be five times slower. A virtual machine hides which is the case, and threads move,
//! so a writer times both kinds of store now and then.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::fence;
use std::time::Instant;

use super::copy::{UNCACHED_BYTES_MIN, copy_bytes, copy_taking_lines, copy_to_memory};
use crate::tuning::Tuning;

/// Of each 256 copies, these are timed, with either kind of store in turn. The first come late, when
/// the buffers have their pages.
const TIMED: std::ops::Range<u8> = 96..100;
/// How much slower ordinary stores must be, to outweigh what they save the reader.
const SLOWDOWN_MAX: f32 = 1.5;

/// What a writer has learnt of the way to its reader.
#[derive(Clone, Copy, Default)]
pub(crate) struct Handover {
    copies: u8,
    is_uncached: bool,
    /// The best bytes a second of this trial, by whether the stores went past the cache.
    speeds: [f32; 2],
}

impl Handover {
    #[inline]
    pub(crate) fn copy(&mut self, to: &mut [u8], from: &[u8]) {
        if from.len() < UNCACHED_BYTES_MIN {
            copy_bytes(to, from)
        } else {
            self.copy_long(to, from)
        }
    }

    #[inline(never)]
    fn copy_long(&mut self, to: &mut [u8], from: &[u8]) {
        let mut copy = |is_uncached| match is_uncached {
            true => copy_to_memory(to, from),
            false => copy_taking_lines(to, from),
        };
        let tuning = Tuning::get();
        let is_forced = from.len() >= tuning.uncached_handover_bytes_min;
        if is_forced || from.len() < tuning.timed_handover_bytes_min {
            return copy(is_forced);
        }
        let (is_uncached, is_timed) = self.next();
        if !is_timed {
            return copy(is_uncached);
        }
        let start = Instant::now();
        copy(is_uncached);
        // Otherwise the last stores would finish after the clock was read.
        fence(SeqCst);
        self.note(is_uncached, from.len() as f32 / start.elapsed().as_secs_f32());
    }

    /// Whether the next copy goes past the cache, and whether it is timed.
    fn next(&mut self) -> (bool, bool) {
        self.copies = self.copies.wrapping_add(1);
        if self.copies == TIMED.end {
            let [cached, uncached] = std::mem::take(&mut self.speeds);
            self.is_uncached = uncached > SLOWDOWN_MAX * cached;
        }
        let is_timed = TIMED.contains(&self.copies);
        (if is_timed { self.copies % 2 == 1 } else { self.is_uncached }, is_timed)
    }

    fn note(&mut self, is_uncached: bool, speed: f32) {
        let best = &mut self.speeds[usize::from(is_uncached)];
        *best = best.max(speed);
    }
}

/// [`Handover::copy`] for whichever cores read what this thread writes.
#[inline]
pub(crate) fn copy_for_another_core(to: &mut [u8], from: &[u8]) {
    thread_local!(static HANDOVER: Cell<Handover> = Cell::default());
    if from.len() < UNCACHED_BYTES_MIN {
        return copy_bytes(to, from);
    }
    let mut handover = HANDOVER.get();
    handover.copy_long(to, from);
    HANDOVER.set(handover);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,024 copies go past the cache, where such stores have a speed of 1.
    fn uncached_copies(handover: &mut Handover, cached_speed: impl Fn(usize) -> f32) -> usize {
        let is_uncached = |&copy: &usize| {
            let (is_uncached, is_timed) = handover.next();
            if is_timed {
                handover.note(is_uncached, if is_uncached { 1.0 } else { cached_speed(copy) });
            }
            is_uncached
        };
        (0..1024).filter(is_uncached).count()
    }

    #[test]
    fn stores_go_past_the_cache_only_while_the_reader_is_distant() {
        let mut handover = Handover::default();
        assert_eq!(uncached_copies(&mut handover, |_| 0.8), 8);
        assert!(uncached_copies(&mut handover, |_| 0.2) > 900);
        assert!(uncached_copies(&mut handover, |_| 0.8) < 110);
    }

    #[test]
    fn one_interrupted_copy_changes_nothing() {
        let interrupted = |copy| if copy % 4 == 1 { 0.01 } else { 0.8 };
        assert_eq!(uncached_copies(&mut Handover::default(), interrupted), 8);
    }
}
