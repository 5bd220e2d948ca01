//! How the helper thread hands connections to the fabric.

use std::io;
use std::mem;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use super::keyring::Identity;
use crate::locked::MutexExt;
use crate::sys::poll::Event;

/// The one connection to a rank, or why dialing it failed.
pub(super) type Outcome = (Identity, io::Result<OwnedFd>);

pub(super) struct Mailbox {
    outcomes: Mutex<Vec<Outcome>>,
    /// For a rank that spins. It changes together with `bell`, under the lock.
    rung: AtomicBool,
    /// For a rank that sleeps.
    bell: Event,
}

impl Mailbox {
    pub(super) fn new() -> io::Result<Self> {
        let bell = Event::new()?;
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
        self.outcomes.locked().push(outcome);
        self.ring();
    }

    pub(super) fn ring(&self) {
        let _outcomes = self.outcomes.locked();
        if !self.rung.swap(true, Ordering::Relaxed) {
            self.bell.set();
        }
    }

    /// Empties the mailbox and silences the bell.
    pub(super) fn take(&self) -> Vec<Outcome> {
        let mut outcomes = self.outcomes.locked();
        if self.rung.swap(false, Ordering::Relaxed) {
            self.bell.clear();
        }
        mem::take(&mut outcomes)
    }
}
