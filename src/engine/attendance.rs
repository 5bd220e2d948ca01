//! Which threads look after the engine, and which of them sleep.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::thread::Thread;

use super::need::Sleeper;
use super::pacing::{Crowding, Pacing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HelperState {
    /// It is on its way, at work, or does not exist.
    Called,
    Ticking,
    Watching,
    Resting,
}

/// Who sleeps on the transports' descriptors. Only one may, since waking consumes the signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Watcher {
    Nobody,
    Thread,
    /// A thread that was told to wake up, and has yet to.
    NudgedThread,
    Helper,
}

/// The looks at the engine that found nothing.
#[derive(Default)]
pub(super) struct VainWork {
    /// Rounds of progress outside any wait, in which nothing moved.
    pub(super) polls: u64,
    pub(super) tests: u64,
    /// The thread that made the first of the tests that are being sampled.
    pub(super) tester: Option<u32>,
}

/// Who is looking after the engine.
pub(super) struct Attendance {
    /// How many threads are in the wait function.
    pub(super) waiters: usize,
    pub(super) watcher: Watcher,
    /// Waiters that sleep while another thread is the watcher.
    pub(super) sleepers: Vec<Thread>,
    /// What each sleeping waiter waits for, the watcher too.
    pub(super) asleep: Vec<Sleeper>,
    pub(super) helper: HelperState,
    /// A long transfer was posted, and nobody has waited since.
    pub(super) urgent: bool,
    pub(super) pacing: Pacing,
    pub(super) vain: VainWork,
    /// The transports' descriptors.
    pub(super) descriptors: Arc<[OwnedFd]>,
}

impl Attendance {
    pub(super) fn new(crowding: Crowding, descriptors: Arc<[OwnedFd]>) -> Self {
        Self {
            waiters: 0,
            watcher: Watcher::Nobody,
            sleepers: Vec::new(),
            asleep: Vec::with_capacity(1),
            helper: HelperState::Called,
            urgent: false,
            pacing: Pacing::new(crowding),
            vain: VainWork::default(),
            descriptors,
        }
    }

    /// Whether somebody sleeps on the transports.
    pub(super) fn is_parked(&self) -> bool {
        !self.asleep.is_empty() || self.watcher == Watcher::Helper
    }

    /// Whether every waiter sleeps, and none has been told to wake up.
    pub(super) fn do_all_sleep(&self) -> bool {
        let is_behind_watcher =
            |sleeper: &&Sleeper| self.sleepers.iter().any(|thread| thread.id() == sleeper.id);
        match self.watcher {
            Watcher::Thread => {
                self.asleep.len() == self.waiters
                    && self.asleep.iter().filter(is_behind_watcher).count() + 1 == self.waiters
            }
            Watcher::Helper => self.waiters == 0,
            Watcher::Nobody | Watcher::NudgedThread => false,
        }
    }
}
