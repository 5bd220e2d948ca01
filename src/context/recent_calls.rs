//! A communicator's last few collective calls, so that a report can give this rank's side of one.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::Context;

const CALLS_KEPT: usize = 16;

/// One word a call, which this module does not read.
#[derive(Default)]
pub(super) struct RecentCalls([AtomicU64; CALLS_KEPT]);

/// What a rank knows of the call with some sequence number.
pub(crate) enum Recollection {
    Call(u64),
    Forgotten,
    NotMade,
}

impl Context {
    #[inline(always)]
    pub(crate) fn remember_call(&self, sequence: u32, word: u64) {
        self.recent_calls.0[sequence as usize % CALLS_KEPT].store(word, Relaxed);
    }

    /// Only the bits of `sequence` that are in `mask` are known.
    pub(crate) fn recall(&self, sequence: u32, mask: u32) -> Recollection {
        let age = self.collectives_begun.load(Relaxed).wrapping_sub(sequence) & mask;
        match age as usize {
            1..=CALLS_KEPT => Recollection::Call(
                self.recent_calls.0[sequence as usize % CALLS_KEPT].load(Relaxed),
            ),
            _ if age == 0 || age > mask / 2 => Recollection::NotMade,
            _ => Recollection::Forgotten,
        }
    }
}
