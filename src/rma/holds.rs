//! Which locks of a window a rank holds.
#![allow(unsafe_code)]

use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicPtr};

use crate::engine::Exclusion;
use crate::fabric::Peer;

type Site = &'static Location<'static>;

/// A window's members, by rank.
pub(crate) struct Members {
    pub(crate) peers: Arc<[Peer]>,
    /// Each one's own id for the window.
    pub(crate) ids: Box<[u64]>,
}

#[derive(Default)]
struct Hold {
    /// How many shared locks, or -1 for the exclusive one.
    count: AtomicI32,
    /// Null, or where the latest was taken.
    site: AtomicPtr<Location<'static>>,
}

/// By target.
pub(crate) struct Holds(Box<[Hold]>);

pub(crate) struct HeldLock {
    pub(crate) members: Arc<Members>,
    pub(crate) target: usize,
    pub(crate) exclusion: Exclusion,
    pub(crate) site: Site,
}

impl Holds {
    pub(crate) fn new(size: usize) -> Self {
        Self(std::iter::repeat_with(Hold::default).take(size).collect())
    }

    /// Follows taking the lock.
    #[inline]
    pub(crate) fn add(&self, target: usize, exclusion: Exclusion, site: Site) {
        let hold = &self.0[target];
        hold.site.store(std::ptr::from_ref(site).cast_mut(), Relaxed);
        match exclusion {
            Exclusion::Shared => drop(hold.count.fetch_add(1, Relaxed)),
            Exclusion::Exclusive => hold.count.store(-1, Relaxed),
        }
    }

    /// Comes before releasing it.
    #[inline]
    pub(crate) fn remove(&self, target: usize, exclusion: Exclusion) {
        match exclusion {
            Exclusion::Shared => drop(self.0[target].count.fetch_sub(1, Relaxed)),
            Exclusion::Exclusive => self.0[target].count.store(0, Relaxed),
        }
    }

    pub(super) fn has(&self, target: usize) -> bool {
        self.0[target].count.load(Relaxed) != 0
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.iter().all(|hold| hold.count.load(Relaxed) == 0)
    }

    pub(super) fn list(&self, members: &Arc<Members>) -> impl Iterator<Item = HeldLock> {
        self.0.iter().enumerate().filter_map(|(target, hold)| {
            let exclusion = match hold.count.load(Relaxed) {
                0 => return None,
                ..0 => Exclusion::Exclusive,
                _ => Exclusion::Shared,
            };
            // SAFETY: it is null, or was a static reference.
            let site = unsafe { hold.site.load(Relaxed).as_ref() }?;
            Some(HeldLock { members: members.clone(), target, exclusion, site })
        })
    }
}
