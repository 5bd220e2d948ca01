//! One rank's view of its node's shared memory.

use std::io;
use std::os::fd::AsFd;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::segment::{RankHeader, Segment};
use super::sleep::{News, Sleep};
use crate::fabric::PROTOCOL_VERSION;
use crate::sys::doorbell::Doorbell;
use crate::sys::random::random;

/// Shared by the transport, its remote memory, and the layer that uses the arenas.
pub(crate) struct Node {
    pub(super) segment: Segment,
    pub(super) doorbell: Doorbell,
    /// This rank's local rank.
    pub(super) me: usize,
    /// Peers read this through our pid, to prove that the pid means us in their namespace too.
    _cookie: Box<u64>,
}

impl Node {
    pub(super) fn join(file: impl AsFd, me: usize, ranks: usize) -> io::Result<Self> {
        let (segment, doorbell, cookie) =
            (Segment::map(file, ranks)?, Doorbell::new()?, Box::new(random::<u64>()?));

        // `pid` publishes the version. Peers use the rest only after a frame or an announcement of
        // sleep.
        let header = segment.header(me);
        if header.is_taken.swap(1, Relaxed) != 0 {
            // The rings have one writer and one reader each.
            return Err(io::Error::other(format!("local rank {me} has joined this node before")));
        }
        header.doorbell.store(doorbell.name(), Relaxed);
        header.protocol_version.store(PROTOCOL_VERSION.into(), Relaxed);
        header.pid.store(std::process::id(), SeqCst);
        // A cookie that proves nothing keeps the peers from copying to and from this process.
        header.cookie.store(*cookie ^ u64::from(crate::sys::remote::is_under_valgrind()), Relaxed);
        header.cookie_address.store((&raw const *cookie).expose_provenance() as u64, Relaxed);
        let node = Self { segment, doorbell, me, _cookie: cookie };
        node.check_versions()?;
        Ok(node)
    }

    #[inline]
    pub(crate) fn local_rank(&self) -> usize {
        self.me
    }

    /// How many ranks share the memory.
    #[inline]
    pub(crate) fn local_size(&self) -> usize {
        self.segment.ranks()
    }

    /// The start of `local_rank`'s arena: `ARENA_BYTES` that are zero at first, aligned to a page and
    /// mapped for as long as `self` lives. The fabric never touches them.
    #[inline]
    pub(crate) fn arena(&self, local_rank: usize) -> NonNull<u8> {
        self.segment.arena(local_rank)
    }

    /// The core on which `local_rank` last said that it ran.
    #[inline]
    pub(crate) fn core_hint(&self, local_rank: usize) -> &AtomicU32 {
        &self.segment.header(local_rank).core
    }

    /// The name of this rank's doorbell, by which others can tell that it lives.
    pub(crate) fn doorbell_name(&self) -> u64 {
        self.doorbell.name()
    }

    /// Whether the process of a rank that has joined is known to have ended. It makes system calls.
    pub(crate) fn has_ended(&self, local_rank: usize) -> bool {
        Doorbell::is_gone(self.segment.header(local_rank).doorbell.load(Relaxed))
    }

    /// Of the ranks that have joined so far. Of two that both check, the later sees the earlier.
    pub(crate) fn check_versions(&self) -> io::Result<()> {
        let is_foreign = |header: &RankHeader| {
            header.pid.load(SeqCst) != 0
                && header.protocol_version.load(Relaxed) != u32::from(PROTOCOL_VERSION)
        };
        if (0..self.segment.ranks())
            .map(|local_rank| self.segment.header(local_rank))
            .any(is_foreign)
        {
            return Err(io::Error::other(
                "another rank of this node was built with another version of rmpi",
            ));
        }
        Ok(())
    }

    /// Wakes those of `ranks` that sleep, after a store that they may be waiting for.
    #[inline(always)]
    pub(crate) fn wake(&self, ranks: impl IntoIterator<Item = usize>) {
        Sleep::news_is_published();
        for rank in ranks {
            self.wake_if_waiting(rank, News::Data);
        }
    }

    /// Follows [`Sleep::news_is_published`].
    #[inline]
    pub(super) fn wake_if_waiting(&self, rank: usize, news: News) {
        let header = self.segment.header(rank);
        if header.sleep.needs_waking(news) {
            self.doorbell.ring(header.doorbell.load(Relaxed));
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_local_rank_joins_only_once() {
        let file = Segment::create_file().unwrap();
        drop(Node::join(&file, 1, 2).unwrap());
        let error = Node::join(&file, 1, 2).map(drop).unwrap_err();
        assert_eq!(error.to_string(), "local rank 1 has joined this node before");
    }

    #[test]
    fn a_rank_of_another_version_is_refused() {
        let file = Segment::create_file().unwrap();
        let first = Node::join(&file, 0, 3).unwrap();
        assert!(Node::join(&file, 1, 3).is_ok());
        first.segment.header(0).protocol_version.store(0, Relaxed);
        let error = Node::join(&file, 2, 3).map(drop).unwrap_err().to_string();
        assert!(error.contains("another version of rmpi"), "{error}");
    }
}
