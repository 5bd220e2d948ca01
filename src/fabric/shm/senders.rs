//! The handshake that lets a rank stop polling idle pairs without missing a record.
//!
//! A rank polls only the senders whose bit is set. A sender publishes its record and then looks at
//! its bit; if that is clear it *knocks*. A reader clears the bit and then looks for a record once
//! more. A full fence stands between the two steps on both sides, so at least one sees the other.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::sync::{AtomicU32, AtomicU64, fence};

/// One reader's.
#[derive(Clone, Copy)]
pub(super) struct Senders<'a> {
    /// By local rank.
    pub(super) bits: &'a [AtomicU64],
    /// Changes after a bit was set, so that a poll reads one word.
    pub(super) knocks: &'a AtomicU32,
}

impl Senders<'_> {
    /// Sender: follows its record and a full fence, and precedes its look for a sleeper.
    #[inline]
    pub(super) fn knock_if_ignored(self, sender: usize) {
        if self.bits[sender / 64].load(Relaxed) & 1 << (sender % 64) == 0 {
            self.knock(sender);
        }
    }

    #[inline(never)]
    fn knock(self, sender: usize) {
        self.bits[sender / 64].fetch_or(1 << (sender % 64), Release);
        self.knocks.fetch_add(1, Release);
        // A reader that is about to sleep looks at `knocks`, so this is news like a record.
        fence(SeqCst);
    }

    /// Reader: when this changes, [`listed`](Self::listed) may have more.
    #[inline]
    pub(super) fn knocks(self) -> u32 {
        self.knocks.load(Acquire)
    }

    /// Reader: the senders that take it that they are polled.
    pub(super) fn listed(self) -> impl Iterator<Item = usize> {
        self.bits.iter().enumerate().flat_map(|(index, word)| {
            let first = Some(word.load(Acquire)).filter(|&rest| rest != 0);
            std::iter::successors(first, |rest| Some(rest & (rest - 1)).filter(|&rest| rest != 0))
                .map(move |rest| 64 * index + rest.trailing_zeros() as usize)
        })
    }

    /// Reader: it may stop polling `sender` if it finds no record after this.
    pub(super) fn ignore(self, sender: usize) {
        self.bits[sender / 64].fetch_and(!(1 << (sender % 64)), Relaxed);
        fence(SeqCst);
    }
}
