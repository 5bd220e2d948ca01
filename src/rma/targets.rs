//! What an origin may do to each target, in the epochs that it has open.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::raw::RawWindow;
use crate::engine::Exclusion;
use crate::p2p::Site;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum TargetState {
    /// No open epoch includes it.
    Closed,
    /// The first access takes the shared lock, so a part that is never used costs nothing.
    LockDue,
    /// Accesses need no lock.
    Open,
    Shared,
    Exclusive,
}

use TargetState::{Closed, Exclusive, LockDue, Open, Shared};

/// By rank.
#[derive(Default)]
pub(super) struct TargetStates(Box<[AtomicU8]>);

impl TargetStates {
    pub(super) fn new(states: impl Iterator<Item = TargetState>) -> Self {
        Self(states.map(|state| AtomicU8::new(state as u8)).collect())
    }

    #[inline]
    fn code(&self, rank: usize) -> u8 {
        self.0.get(rank).map_or(Closed as u8, |state| state.load(Acquire))
    }

    #[inline]
    pub(super) fn set(&self, rank: usize, state: TargetState) {
        self.0[rank].store(state as u8, Release);
    }

    #[inline]
    pub(super) fn is_in_epoch(&self, rank: usize) -> bool {
        self.code(rank) != Closed as u8
    }

    /// Whether an access needs no [`prepare`](Self::prepare).
    #[inline]
    pub(super) fn is_ready(&self, rank: usize) -> bool {
        self.code(rank) >= Open as u8
    }

    pub(super) fn is_locked(&self, rank: usize) -> bool {
        self.code(rank) >= Shared as u8
    }

    /// Takes the lock that is due, and fails if no epoch includes `rank`.
    #[cold]
    pub(super) fn prepare(&self, window: &RawWindow, rank: usize, site: Site) -> Result<()> {
        window.member(rank)?;
        if !self.is_in_epoch(rank) {
            return Err(Error::Epoch(format!("rank {rank} is no target of an open epoch")));
        }
        if self.code(rank) != LockDue as u8 {
            return Ok(());
        }
        window.lock(rank, Exclusion::Shared, site)?;
        match self.0[rank].compare_exchange(LockDue as u8, Shared as u8, AcqRel, Acquire) {
            Ok(_) => Ok(()),
            // Another thread was quicker.
            Err(_) => window.begin_unlock(rank, Exclusion::Shared, site),
        }
    }

    /// Ends the epoch on `rank`, and gives back any lock. A flush must follow.
    #[inline]
    pub(super) fn close(&self, window: &RawWindow, rank: usize, site: Site) -> Result<()> {
        let code = self.code(rank);
        self.set(rank, Closed);
        if code < Shared as u8 {
            return Ok(());
        }
        let is_exclusive = code == Exclusive as u8;
        window.begin_unlock(
            rank,
            if is_exclusive { Exclusion::Exclusive } else { Exclusion::Shared },
            site,
        )
    }

    /// The same for all, whether or not some fail.
    pub(super) fn close_all(&self, window: &RawWindow, site: Site) -> Result<()> {
        (0..self.0.len()).map(|rank| self.close(window, rank, site)).fold(Ok(()), Result::and)
    }
}
