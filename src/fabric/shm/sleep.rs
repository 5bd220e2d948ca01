//! The handshake that lets a rank sleep without missing news.
//!
//! The sleeper announces, then looks for news once more. A peer publishes its news, then looks for
//! an announcement. A full fence stands between the two steps on both sides, so at least one of
//! them sees the other.

use std::sync::atomic::Ordering::{AcqRel, Relaxed, Release, SeqCst};

use super::sync::{AtomicU32, fence};

/// What a sleeper wants to be woken for.
#[derive(Clone, Copy)]
pub(super) enum News {
    /// Something was written for it.
    Data = 1,
    /// Something that it wrote was consumed.
    Room = 2,
}

#[repr(transparent)]
pub(super) struct Sleep(pub(super) AtomicU32);

impl Sleep {
    /// The caller must look for news after this and before it sleeps.
    pub(super) fn announce(&self, wants_room: bool) {
        let room = if wants_room { News::Room as u32 } else { 0 };
        self.0.store(News::Data as u32 | room, Release);
        fence(SeqCst);
    }

    pub(super) fn retract(&self) {
        self.0.store(0, Relaxed);
    }

    /// A hint, which orders nothing.
    pub(super) fn is_announced(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Stands between publishing news and any number of [`needs_waking`](Self::needs_waking).
    #[inline]
    pub(super) fn news_is_published() {
        fence(SeqCst);
    }

    /// Whether the caller must wake the sleeper. One caller is told so for each sleep.
    #[inline]
    pub(super) fn needs_waking(&self, news: News) -> bool {
        self.0.load(Relaxed) & news as u32 != 0 && self.0.swap(0, AcqRel) != 0
    }
}
