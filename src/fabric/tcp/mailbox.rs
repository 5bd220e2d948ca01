//! How the helper thread hands connections to the fabric.

use std::io;
use std::mem;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rustix::event::{EventfdFlags, eventfd};

use super::keyring::Identity;

/// The one connection to a rank, or why dialing it failed.
pub(super) type Outcome = (Identity, io::Result<OwnedFd>);

pub(super) struct Mailbox {
    outcomes: Mutex<Vec<Outcome>>,
    /// For a rank that spins. It changes together with `bell`, under the lock.
    rung: AtomicBool,
    /// For a rank that sleeps.
    bell: OwnedFd,
}

impl Mailbox {
    pub(super) fn new() -> io::Result<Self> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        Ok(Self { outcomes: Mutex::default(), rung: AtomicBool::new(false), bell })
    }

    pub(super) fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    #[inline]
    pub(super) fn has_rung(&self) -> bool {
        self.rung.load(Ordering::Relaxed)
    }

    pub(super) fn post(&self, outcome: Outcome) {
        self.lock().push(outcome);
        self.ring();
    }

    pub(super) fn ring(&self) {
        let _outcomes = self.lock();
        if !self.rung.swap(true, Ordering::Relaxed) {
            // Only an overflowing counter refuses a write, and this one was zero.
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }

    /// Empties the mailbox and silences the bell.
    pub(super) fn take(&self) -> Vec<Outcome> {
        let mut outcomes = self.lock();
        if self.rung.swap(false, Ordering::Relaxed) {
            // Only a zero counter refuses a read, and this one was rung.
            let _ = rustix::io::read(&self.bell, &mut [0; 8]);
        }
        mem::take(&mut outcomes)
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Outcome>> {
        self.outcomes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
