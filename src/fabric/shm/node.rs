//! One rank's seat in its node's shared memory.

use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use rustix::rand::{GetRandomFlags, getrandom};

use super::board::Pool;
use super::doorbell::Doorbell;
use super::remote::Reach;
use super::segment::Segment;
use super::sleep::{News, Sleep};

/// Shared by the fabric, the single-copy path and the node's collectives.
pub(crate) struct Node {
    pub(super) segment: Segment,
    pub(super) doorbell: Doorbell,
    /// This rank's index within the node.
    pub(super) me: usize,
    pub(super) boards: Mutex<Pool>,
    /// By index within the node.
    pub(super) reach: Vec<Reach>,
    /// Peers read this through our pid, to prove that the pid means us in their namespace too.
    _cookie: Box<u64>,
}

impl Node {
    pub(super) fn join(file: impl AsFd, me: usize, ranks: usize) -> io::Result<Self> {
        let mut random = [0_u64; 2];
        getrandom(bytemuck::bytes_of_mut(&mut random), GetRandomFlags::empty())?;
        let (segment, doorbell, cookie) =
            (Segment::map(file, ranks)?, Doorbell::new(random[0])?, Box::new(random[1]));

        // Peers read these only after acquiring a frame or an announcement of sleep from us.
        let presence = segment.presence(me);
        presence.doorbell.store(doorbell.name(), Relaxed);
        presence.pid.store(std::process::id(), Relaxed);
        presence.cookie.store(*cookie, Relaxed);
        presence.cookie_address.store((&raw const *cookie).expose_provenance() as u64, Relaxed);
        Ok(Self {
            segment,
            doorbell,
            me,
            boards: Mutex::new(Pool::new(me)),
            reach: (0..ranks).map(|_| Reach::default()).collect(),
            _cookie: cookie,
        })
    }

    /// Wakes those of `ranks` that sleep, after a store that they may be waiting for.
    #[inline(always)]
    pub(super) fn wake(&self, ranks: impl IntoIterator<Item = usize>) {
        Sleep::news_is_published();
        for rank in ranks {
            self.wake_if_waiting(rank, News::Data);
        }
    }

    /// Follows [`Sleep::news_is_published`].
    #[inline(always)]
    pub(super) fn wake_if_waiting(&self, rank: usize, news: News) {
        let presence = self.segment.presence(rank);
        if presence.sleep.needs_waking(news) {
            self.doorbell.ring(presence.doorbell.load(Relaxed));
        }
    }
}
