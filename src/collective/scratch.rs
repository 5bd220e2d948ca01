//! Temporary buffers that a thread reuses, so that a call neither allocates, zeroes nor faults in
//! memory.

use std::cell::{Cell, RefCell};
use std::ops::{Deref, DerefMut, Range};

use crate::sys::cpu::LINE_BYTES;

/// Aligned for any element that a C operator may read in place.
type Word = u128;

/// More than any one collective holds at once.
const KEPT_BUFFERS_MAX: usize = 6;
/// Above the longest piece. A longer buffer is the stage of a whole array.
const SHORT_BYTES_MAX: usize = (8 << 20) + LINE_BYTES;
/// The stages of one call, which may be the only one, are not worth the memory that they would pin.
const LONG_BUFFERS_FREED: u8 = 2;

thread_local! {
    static KEPT: RefCell<Vec<Vec<Word>>> = const { RefCell::new(Vec::new()) };
    static LONG_BUFFERS: Cell<u8> = const { Cell::new(0) };
}

/// Bytes left over from earlier calls: write before reading.
pub(crate) struct Scratch {
    words: Vec<Word>,
    /// From the start of a cache line, so that no vector straddles two.
    place: Range<usize>,
}

impl Scratch {
    pub(crate) fn new(bytes: usize) -> Self {
        let room = if bytes == 0 { 0 } else { bytes + LINE_BYTES - size_of::<Word>() };
        let count = room.div_ceil(size_of::<Word>());
        let words =
            if count == 0 { Vec::new() } else { reuse(count).unwrap_or_else(|| vec![0; count]) };
        let start = if bytes == 0 { 0 } else { words.as_ptr().addr().wrapping_neg() % LINE_BYTES };
        Self { words, place: start..start + bytes }
    }

    pub(crate) fn copy_of(bytes: &[u8]) -> Self {
        let mut copy = Self::new(bytes.len());
        copy.copy_from_slice(bytes);
        copy
    }
}

/// The shortest kept buffer of at least `count` words. If all are too short, one makes way for a longer one.
fn reuse(count: usize) -> Option<Vec<Word>> {
    let take = |kept: &RefCell<Vec<Vec<Word>>>| {
        let mut kept = kept.borrow_mut();
        let long_enough = (0..kept.len()).rev().filter(|&at| kept[at].len() >= count);
        let found = long_enough.min_by_key(|&at| kept[at].len());
        if found.is_none() {
            kept.pop();
        }
        found.map(|at| kept.swap_remove(at))
    };
    KEPT.try_with(take).ok().flatten()
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.words.is_empty() {
            return;
        }
        let is_long = size_of_val(self.words.as_slice()) > SHORT_BYTES_MAX;
        if is_long && LONG_BUFFERS.get() < LONG_BUFFERS_FREED {
            return LONG_BUFFERS.set(LONG_BUFFERS.get() + 1);
        }
        // A thread that is ending has nothing left to reuse it for.
        let _ = KEPT.try_with(|kept| {
            let mut kept = kept.borrow_mut();
            if kept.len() < KEPT_BUFFERS_MAX {
                kept.push(std::mem::take(&mut self.words));
            }
        });
    }
}

impl Deref for Scratch {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &bytemuck::cast_slice(&self.words)[self.place.clone()]
    }
}

impl DerefMut for Scratch {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut bytemuck::cast_slice_mut(&mut self.words)[self.place.clone()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_starts_on_a_line() {
        let all = Vec::from_iter((1..300).map(Scratch::new));
        for (bytes, scratch) in (1..).zip(&all) {
            assert_eq!((scratch.len(), scratch.as_ptr().addr() % LINE_BYTES), (bytes, 0));
        }
    }
}
