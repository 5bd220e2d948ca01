//! The epochs of a typed window, apart from the type.

use std::panic::Location;

use super::borrow::Borrowed;
use super::place::Place;
use super::raw::RawWindow;
use super::remote::{Signal, Targets, Thoroughness};
use super::targets::{TargetState, TargetStates};
use crate::engine::Exclusion;
use crate::p2p::Site;
use crate::p2p::round::Kind;
use crate::{Error, Result, Source};

/// What MPI calls an access epoch.
pub(super) struct AccessEpoch<'w> {
    pub(super) raw: &'w RawWindow,
    /// The one target of a plain lock.
    locked: Option<(usize, Exclusion)>,
    targets: TargetStates,
    /// The targets to tell of the end.
    started: Option<Vec<usize>>,
    pub(super) site: Site,
    is_over: bool,
}

impl<'w> AccessEpoch<'w> {
    #[inline]
    fn new(raw: &'w RawWindow, targets: TargetStates, site: Site) -> Self {
        Self { raw, locked: None, targets, started: None, site, is_over: false }
    }

    #[inline]
    pub(super) fn lock(
        raw: &'w RawWindow,
        target: usize,
        exclusion: Exclusion,
        site: Site,
    ) -> Result<Self> {
        raw.lock(target, exclusion, site)?;
        let mut epoch = Self::new(raw, TargetStates::default(), site);
        epoch.locked = Some((target, exclusion));
        Ok(epoch)
    }

    #[inline]
    pub(super) fn lock_shared(raw: &'w RawWindow, target: Source, site: Site) -> Result<Self> {
        let ranks = target.ranks(raw.members.len())?;
        if ranks.len() == 1 {
            return Self::lock(raw, ranks.start, Exclusion::Shared, site);
        }
        Ok(Self::new(raw, TargetStates::new(ranks.map(|_| TargetState::LockDue)), site))
    }

    /// Waits until each of `targets` has posted.
    pub(super) fn start(raw: &'w RawWindow, targets: &[usize], site: Site) -> Result<Self> {
        let targets = distinct(raw, targets)?;
        raw.start(&targets, site)?;
        let mut epoch = Self::on_exposed(raw, &|rank| targets.binary_search(&rank).is_ok(), site);
        epoch.started = Some(targets);
        Ok(epoch)
    }

    /// For targets that have an [`ExposureEpoch`]. Only their engines can hold an origin to that, so
    /// an access in place, or one that must use the card, still takes the lock.
    fn on_exposed(raw: &'w RawWindow, is_target: &dyn Fn(usize) -> bool, site: Site) -> Self {
        let states = raw.members.iter().enumerate().map(|(rank, member)| match member.local_rank {
            _ if !is_target(rank) => TargetState::Closed,
            Some(_) => TargetState::LockDue,
            None if raw.has_card_atomics => TargetState::LockDue,
            None => TargetState::Open,
        });
        Self::new(raw, TargetStates::new(states), site)
    }

    /// The first of a pair of fences.
    #[track_caller]
    pub(super) fn begin_fence(raw: &'w RawWindow) -> Result<(ExposureEpoch<'w>, Self)> {
        let exposure = ExposureEpoch::new(raw, Location::caller())?;
        raw.barrier(Kind::Fence)?;
        Ok((exposure, Self::on_exposed(raw, &|_| true, Location::caller())))
    }

    /// The second, after a body that gave `error`. Only the error of an access lets the epoch end on
    /// all ranks; any other leaves at once.
    #[track_caller]
    pub(super) fn end_fence(mut self, error: Option<&Error>) -> Result<()> {
        match error {
            None | Some(Error::OutOfBounds { .. } | Error::Epoch(_) | Error::Rank { .. }) => {
                let ended = self.close(Location::caller());
                self.raw.barrier(Kind::FenceEnd)?;
                if error.is_some() { Ok(()) } else { ended }
            }
            Some(_) => Ok(()),
        }
    }

    #[inline]
    fn sole_target(&self) -> Option<usize> {
        self.locked.map(|(target, _)| target)
    }

    #[inline(always)]
    pub(super) fn flush(&self, site: Site) -> Result<()> {
        self.flush_used(|rank| self.targets.is_ready(rank), ("flush", site))
    }

    /// Leaves other targets alone, whose errors may be for other epochs.
    #[inline(always)]
    fn flush_used(
        &self,
        is_used: impl Fn(usize) -> bool,
        call: (&'static str, Site),
    ) -> Result<()> {
        let targets = self.sole_target().map_or(Targets::Among(&is_used), Targets::One);
        self.raw.flush(targets, Thoroughness::Target, call)
    }

    pub(super) fn close(&mut self, site: Site) -> Result<()> {
        self.is_over = true;
        let ranks =
            if self.raw.is_served && self.locked.is_none() { self.raw.members.len() } else { 0 };
        let used = Vec::from_iter((0..ranks).map(|rank| self.targets.is_ready(rank)));
        let unlocked = match self.locked {
            Some((target, exclusion)) => self.raw.begin_unlock(target, exclusion, site),
            None => self.targets.close_all(self.raw, site),
        };
        unlocked.and(match &self.started {
            Some(targets) => self.raw.complete(targets, site),
            None => self.flush_used(|rank| used[rank], ("unlock", site)),
        })
    }

    /// Comes before every access to `target`.
    #[track_caller]
    #[inline(always)]
    pub(super) fn admit(&self, target: usize) -> Result<()> {
        if self.sole_target() == Some(target) || self.targets.is_ready(target) {
            return Ok(());
        }
        self.targets.prepare(self.raw, target, Location::caller())
    }

    fn holds_lock(&self, target: usize) -> bool {
        self.sole_target() == Some(target) || self.targets.is_locked(target)
    }

    /// Any blocking access, to `bytes` from `offset` of `target`'s part.
    #[track_caller]
    pub(super) fn access(
        &self,
        target: usize,
        (offset, bytes): (usize, usize),
        mut access: Borrowed<'_>,
    ) -> Result<()> {
        self.admit(target)?;
        let (raw, to, is_locked) = (self.raw, (target, offset), self.holds_lock(target));
        let is_done = match &mut access {
            Borrowed::Put(data) => is_locked && raw.put_singly(to, data),
            Borrowed::Get(into) => {
                raw.pause()?;
                is_locked && raw.get_singly(to, into)
            }
            Borrowed::Update(..) => {
                raw.pause()?;
                false
            }
        };
        if is_done {
            return Ok(());
        }
        let place = Place { offset, bytes, shape: None };
        self.raw.access_borrowed((target, &place), access, Location::caller())
    }

    fn close_or_warn(&mut self) {
        // Whatever else fails here ends the job, and is reported by that.
        if let Err(error @ (Error::OutOfBounds { .. } | Error::Epoch(_))) = self.close(self.site) {
            eprintln!("rmpi: warning: in the epoch that was opened at {}, {error}", self.site);
        }
    }
}

impl Drop for AccessEpoch<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.is_over {
            self.close_or_warn();
        }
    }
}

/// Lets origins in by frames without a lock of their own, until it is dropped.
pub(super) struct ExposureEpoch<'w> {
    raw: &'w RawWindow,
    site: Site,
    /// The origins of a post that has not been waited for.
    origins: Vec<usize>,
}

impl<'w> ExposureEpoch<'w> {
    fn new(raw: &'w RawWindow, site: Site) -> Result<Self> {
        raw.lock(raw.comm.rank(), Exclusion::Shared, site)?;
        raw.engine().set_window_open(raw.id(), true);
        Ok(Self { raw, site, origins: Vec::new() })
    }

    pub(super) fn post(raw: &'w RawWindow, origins: &[usize], site: Site) -> Result<Self> {
        let origins = distinct(raw, origins)?;
        let mut epoch = Self::new(raw, site)?;
        raw.post(&origins);
        epoch.origins = origins;
        Ok(epoch)
    }

    /// Waits until each origin of the post has ended its epoch.
    pub(super) fn wait(mut self) -> Result<()> {
        self.raw.wait(&std::mem::take(&mut self.origins), self.site)
    }
}

impl Drop for ExposureEpoch<'_> {
    fn drop(&mut self) {
        let mut engine = self.raw.engine();
        // A post that is left early: its origins' completions must not count for the next.
        engine.forgo_signals(self.raw.id(), &self.origins, Signal::Completed);
        engine.set_window_open(self.raw.id(), false);
        drop(engine);
        // A rank's own lock is given back in place, which cannot fail.
        let _ = self.raw.begin_unlock(self.raw.comm.rank(), Exclusion::Shared, self.site);
    }
}

/// `ranks`, sorted and each once, if the window has them all.
fn distinct(raw: &RawWindow, ranks: &[usize]) -> Result<Vec<usize>> {
    let mut ranks = ranks.to_vec();
    ranks.sort_unstable();
    ranks.dedup();
    ranks.last().map(|&last| raw.member(last)).transpose()?;
    Ok(ranks)
}
