//! An origin's right to each target, in the epochs that are open.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use super::RawWindow;
use crate::engine::window::Exclusion;
use crate::p2p::Site;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Pass {
    None,
    /// The first access takes the shared lock, so a part that is never used costs nothing.
    Due,
    /// It needs no lock.
    Free,
    Shared,
    Exclusive,
}

impl Pass {
    #[inline(always)]
    fn decode(code: u8) -> Self {
        [Self::None, Self::Due, Self::Free, Self::Shared, Self::Exclusive][usize::from(code)]
    }
}

/// By target.
#[derive(Default)]
pub(crate) struct Passes(Box<[AtomicU8]>);

impl Passes {
    pub(crate) fn new(passes: impl Iterator<Item = Pass>) -> Self {
        Self(passes.map(|pass| AtomicU8::new(pass as u8)).collect())
    }

    #[inline(always)]
    pub(crate) fn get(&self, rank: usize) -> Pass {
        self.0.get(rank).map_or(Pass::None, |pass| Pass::decode(pass.load(Acquire)))
    }

    #[inline(always)]
    pub(crate) fn set(&self, rank: usize, pass: Pass) {
        self.0[rank].store(pass as u8, Release);
    }

    #[inline(always)]
    pub(crate) fn is_issued(&self, rank: usize) -> bool {
        self.0.get(rank).is_some_and(|pass| pass.load(Acquire) != Pass::None as u8)
    }

    /// Whether an access needs no [`claim`](Self::claim).
    #[inline(always)]
    pub(crate) fn admits(&self, rank: usize) -> bool {
        self.0.get(rank).is_some_and(|pass| pass.load(Acquire) >= Pass::Free as u8)
    }

    /// Takes the lock that is due, and fails if there is no pass.
    #[cold]
    pub(crate) fn claim(&self, window: &RawWindow, rank: usize, site: Site) -> Result<()> {
        window.member(rank)?;
        match self.get(rank) {
            Pass::None => Err(Error::Epoch(format!("rank {rank} is no target of an open epoch"))),
            Pass::Due => {
                window.lock(rank, Exclusion::Shared, site)?;
                let (due, held) = (Pass::Due as u8, Pass::Shared as u8);
                match self.0[rank].compare_exchange(due, held, AcqRel, Acquire) {
                    Ok(_) => Ok(()),
                    // Another thread was quicker.
                    Err(_) => window.begin_unlock(rank, Exclusion::Shared, site),
                }
            }
            _ => Ok(()),
        }
    }

    /// Gives up the pass to `rank`. A flush must follow.
    #[inline]
    pub(crate) fn surrender(&self, window: &RawWindow, rank: usize, site: Site) -> Result<()> {
        let pass = self.get(rank);
        self.set(rank, Pass::None);
        match pass {
            Pass::Shared => window.begin_unlock(rank, Exclusion::Shared, site),
            Pass::Exclusive => window.begin_unlock(rank, Exclusion::Exclusive, site),
            _ => Ok(()),
        }
    }

    /// The same for all, whether or not some fail.
    pub(crate) fn surrender_all(&self, window: &RawWindow, site: Site) -> Result<()> {
        (0..self.0.len()).map(|rank| self.surrender(window, rank, site)).fold(Ok(()), Result::and)
    }
}
