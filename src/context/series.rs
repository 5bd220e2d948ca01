//! How a communicator numbers its collective calls. It remembers the last few, so that a report can
//! give this rank's side of one.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

const CALLS_KEPT: usize = 16;
/// A sequence number is its series, above this many bits that count the calls and wrap.
const COUNT_BITS: u32 = 27;
const COUNT_MASK: u32 = (1 << COUNT_BITS) - 1;

/// Calls match by their place in a series.
#[derive(Clone, Copy)]
pub(crate) enum Series {
    Main,
    /// C's nonblocking calls, which programs written for other MPIs do not always keep in order with
    /// their blocking ones. The two kinds never match each other anyway.
    Apart,
}

#[derive(Default)]
struct Recent {
    begun: AtomicU32,
    /// One word a call, which this module does not read.
    words: [AtomicU64; CALLS_KEPT],
}

/// A communicator's collective calls, by [`Series`].
#[derive(Default)]
pub(crate) struct Calls([Recent; 2]);

/// What a rank knows of the call with some sequence number.
pub(crate) enum Recollection {
    Call(u64),
    Forgotten,
    NotMade,
}

/// How many calls of its series came before the one with this number.
pub(crate) fn place_in_series(sequence: u32) -> u32 {
    sequence & COUNT_MASK
}

/// Whether the call with this number is of [`Series::Apart`].
pub(crate) fn is_apart(sequence: u32) -> bool {
    sequence >> COUNT_BITS == Series::Apart as u32
}

impl Calls {
    /// Makes `count` the place of the main series' next call.
    pub(super) fn skip_to(&self, count: u32) {
        self.0[Series::Main as usize].begun.store(count, Relaxed);
    }

    /// The sequence number of a collective that begins now, and is remembered as `word`.
    #[inline]
    pub(crate) fn begin(&self, series: Series, word: u64) -> u32 {
        let calls = &self.0[series as usize];
        let count = calls.begun.fetch_add(1, Relaxed) & COUNT_MASK;
        calls.words[count as usize % CALLS_KEPT].store(word, Relaxed);
        (series as u32) << COUNT_BITS | count
    }

    /// The sequence number of the main series' next call.
    pub(crate) fn next(&self) -> u32 {
        self.0[Series::Main as usize].begun.load(Relaxed) & COUNT_MASK
    }

    /// How many calls have begun in both series. It wraps.
    pub(crate) fn begun(&self) -> u32 {
        self.0.iter().fold(0, |sum, calls| sum.wrapping_add(calls.begun.load(Relaxed)))
    }

    pub(crate) fn recall(&self, sequence: u32) -> Recollection {
        let calls = &self.0[(sequence >> COUNT_BITS) as usize % self.0.len()];
        let age = calls.begun.load(Relaxed).wrapping_sub(sequence) & COUNT_MASK;
        match age as usize {
            1..=CALLS_KEPT => {
                Recollection::Call(calls.words[sequence as usize % CALLS_KEPT].load(Relaxed))
            }
            _ if age == 0 || age > COUNT_MASK / 2 => Recollection::NotMade,
            _ => Recollection::Forgotten,
        }
    }
}
