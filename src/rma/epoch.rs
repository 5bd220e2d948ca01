//! Accesses to a window of elements.
//!
//! Rule: the engine has a borrowed buffer only during the call, since an epoch can be forgotten. A
//! request's vector is given to the engine with the operation that points into it.
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use bytemuck::{Pod, bytes_of_mut, cast_slice, cast_slice_mut};

use super::{Passes, RawWindow};
use crate::data::op::AtomicOp;
use crate::data::op::atomic::Change;
use crate::data::{Region, RegionMut};
use crate::engine::OpId;
use crate::engine::window::{Access, Exclusion, Place, Targets, Thoroughness, Until};
use crate::p2p::Site;
use crate::{Element, Error, Request, Result};

/// The right to access some parts of a [`Window`](crate::Window), from a lock, a fence or a start.
///
/// An access names a target's rank and the index of an element in its part. One that is out of
/// bounds writes nothing and fails; in a dynamic window, a write may fail only at the next flush.
/// Calls that fetch return with the values. Calls that only write return once their buffer is
/// free, and are done at the target after the next [`flush`](Self::flush) or the epoch's end.
///
/// Accumulates, fetches and swaps are atomic for each element, and those of one thread on one
/// target keep their order. A put that races with another access leaves some mixture of bytes.
#[must_use = "dropping an epoch ends it"]
pub struct Epoch<'w, T> {
    raw: &'w RawWindow,
    /// The one target of a plain lock.
    locked: Option<(usize, Exclusion)>,
    passes: Passes,
    /// The targets to tell of the end.
    started: Option<Vec<usize>>,
    site: Site,
    is_over: bool,
    element: PhantomData<T>,
}

#[inline(always)]
fn offset_of<T>(index: usize) -> usize {
    index.saturating_mul(size_of::<T>())
}

impl<'w, T> Epoch<'w, T> {
    #[inline]
    pub(super) fn locking(
        raw: &'w RawWindow,
        target: usize,
        exclusion: Exclusion,
        site: Site,
    ) -> Result<Self> {
        raw.lock(target, exclusion, site)?;
        let mut epoch = Self::with_passes(raw, Passes::default(), None, site);
        epoch.locked = Some((target, exclusion));
        Ok(epoch)
    }

    #[inline]
    pub(super) fn with_passes(
        raw: &'w RawWindow,
        passes: Passes,
        started: Option<Vec<usize>>,
        site: Site,
    ) -> Self {
        Self { raw, locked: None, passes, started, site, is_over: false, element: PhantomData }
    }

    /// Waits until this epoch's writes so far are done at their targets.
    #[track_caller]
    #[inline(always)]
    pub fn flush(&self) -> Result<()> {
        self.flush_used(|rank| self.passes.admits(rank), ("flush", Location::caller()))
    }

    /// Flushes, and gives the locks back or tells the targets of a start. Dropping an epoch does
    /// the same, but can only print an error.
    #[track_caller]
    #[inline]
    pub fn end(mut self) -> Result<()> {
        self.close(Location::caller())
    }

    #[inline(always)]
    fn sole_target(&self) -> Option<usize> {
        self.locked.map(|(target, _)| target)
    }

    /// Other targets may have errors for other epochs.
    #[inline(always)]
    fn flush_used(
        &self,
        is_used: impl Fn(usize) -> bool,
        call: (&'static str, Site),
    ) -> Result<()> {
        let targets = self.sole_target().map_or(Targets::Among(&is_used), Targets::One);
        self.raw.flush(targets, Thoroughness::Target, call)
    }

    #[inline]
    fn close(&mut self, site: Site) -> Result<()> {
        self.is_over = true;
        let ranks =
            if self.raw.is_served && self.locked.is_none() { self.raw.members.len() } else { 0 };
        let used = Vec::from_iter((0..ranks).map(|rank| self.passes.admits(rank)));
        let unlocked = match self.locked {
            Some((target, exclusion)) => self.raw.begin_unlock(target, exclusion, site),
            None => self.passes.surrender_all(self.raw, site),
        };
        unlocked.and(match &self.started {
            Some(targets) => self.raw.complete(targets, site),
            None => self.flush_used(|rank| used[rank], ("unlock", site)),
        })
    }

    #[track_caller]
    #[inline(always)]
    fn admit(&self, target: usize) -> Result<()> {
        if self.sole_target() == Some(target) || self.passes.admits(target) {
            return Ok(());
        }
        self.passes.claim(self.raw, target, Location::caller())
    }
}

impl<T: Pod + Element> Epoch<'_, T> {
    /// Writes `values` to `target`'s part, from `index` on.
    #[track_caller]
    #[inline(always)]
    pub fn put(&self, target: usize, index: usize, values: &[T]) -> Result<()> {
        self.admit(target)?;
        if let Some(span) = self.raw.mapped(target, offset_of::<T>(index), size_of_val(values)) {
            span.write(cast_slice(values));
            return Ok(());
        }
        // SAFETY: the rule.
        let access = Access::Put(unsafe { Region::of(values).unbind() });
        self.access((target, index, values.len()), access, Until::Return).map(drop)
    }

    /// Fills `values` from `target`'s part, from `index` on.
    #[track_caller]
    #[inline(always)]
    pub fn get(&self, target: usize, index: usize, values: &mut [T]) -> Result<()> {
        self.admit(target)?;
        if let Some(span) = self.raw.mapped(target, offset_of::<T>(index), size_of_val(values)) {
            span.read(cast_slice_mut(values));
            self.raw.pause();
            return Ok(());
        }
        let place = (target, index, values.len());
        // SAFETY: the rule.
        let access = Access::Get(unsafe { RegionMut::of(values).unbind() });
        self.access(place, access, Until::Return).map(drop)
    }

    /// Combines each element from `index` on with one of `operands`.
    #[track_caller]
    #[inline]
    pub fn accumulate<O: AtomicOp<T>>(
        &self,
        target: usize,
        index: usize,
        operands: &[T],
        _op: O,
    ) -> Result<()> {
        self.update((target, index, operands.len()), O::change(), operands, None, Until::Return)
            .map(drop)
    }

    /// An [`accumulate`](Self::accumulate) that returns what the elements were before.
    #[track_caller]
    pub fn get_accumulate<O: AtomicOp<T>>(
        &self,
        target: usize,
        index: usize,
        operands: &[T],
        _op: O,
    ) -> Result<Vec<T>> {
        let (place, mut old) = ((target, index, operands.len()), operands.to_vec());
        self.update(place, O::change(), operands, Some(&mut old), Until::Return).map(|_| old)
    }

    /// A [`get_accumulate`](Self::get_accumulate) of one element.
    #[track_caller]
    #[inline(always)]
    pub fn fetch_and_op<O: AtomicOp<T>>(
        &self,
        target: usize,
        index: usize,
        operand: T,
        _op: O,
    ) -> Result<T> {
        self.fetch(target, index, O::change(), &[operand])
    }

    /// Sets an element to `new` if it has the bytes of `expected`, and returns what it was.
    #[track_caller]
    #[inline(always)]
    pub fn compare_and_swap(&self, target: usize, index: usize, expected: T, new: T) -> Result<T> {
        self.fetch(target, index, Change::swap(size_of::<T>()), &[new, expected])
    }

    /// Starts a [`put`](Self::put). The request hands `values` back once they may be reused.
    #[track_caller]
    pub fn iput(&self, target: usize, index: usize, values: Vec<T>) -> Result<Request<Vec<T>>> {
        self.admit(target)?;
        // SAFETY: the rule.
        let access = Access::Put(unsafe { Region::of(&values).unbind() });
        let id = self.access((target, index, values.len()), access, Until::Collected)?;
        Ok(self.request(id, values))
    }

    /// Starts a [`get`](Self::get) into `values`, which the request hands back.
    #[track_caller]
    pub fn iget(&self, target: usize, index: usize, mut values: Vec<T>) -> Result<Request<Vec<T>>> {
        self.admit(target)?;
        // SAFETY: the rule.
        let access = Access::Get(unsafe { RegionMut::of(&mut values).unbind() });
        let id = self.access((target, index, values.len()), access, Until::Collected)?;
        Ok(self.request(id, values))
    }

    /// Starts a [`get_accumulate`](Self::get_accumulate).
    #[track_caller]
    pub fn iget_accumulate<O: AtomicOp<T>>(
        &self,
        target: usize,
        index: usize,
        operands: &[T],
        _op: O,
    ) -> Result<Request<Vec<T>>> {
        let (place, mut old) = ((target, index, operands.len()), operands.to_vec());
        let id = self.update(place, O::change(), operands, Some(&mut old), Until::Collected)?;
        Ok(self.request(id, old))
    }

    #[track_caller]
    #[inline(always)]
    fn fetch(&self, target: usize, index: usize, change: Change, operands: &[T]) -> Result<T> {
        self.admit(target)?;
        let mut old = [T::zeroed()];
        let place = (target, offset_of::<T>(index));
        if self.raw.try_update(place, change, cast_slice(operands), bytes_of_mut(&mut old)) {
            self.raw.pause();
            return Ok(old[0]);
        }
        let mut old = [T::zeroed()];
        self.update((target, index, 1), change, operands, Some(&mut old), Until::Return)?;
        Ok(old[0])
    }

    #[track_caller]
    fn update(
        &self,
        place: (usize, usize, usize),
        change: Change,
        operands: &[T],
        old: Option<&mut [T]>,
        until: Until,
    ) -> Result<Option<OpId>> {
        self.admit(place.0)?;
        self.raw.pause();
        // SAFETY: the rule.
        let (operands, old) =
            unsafe { (Region::of(operands).unbind(), old.map(|old| RegionMut::of(old).unbind())) };
        self.access(place, Access::Update(change, operands, old), until)
    }

    #[track_caller]
    fn access(
        &self,
        (target, index, len): (usize, usize, usize),
        access: Access,
        until: Until,
    ) -> Result<Option<OpId>> {
        let place =
            Place { offset: offset_of::<T>(index), bytes: offset_of::<T>(len), shape: None };
        self.raw.access((target, &place), access, until, Location::caller())
    }

    /// For an access that has just been started on `values`.
    fn request(&self, id: Option<OpId>, values: Vec<T>) -> Request<Vec<T>> {
        let Some(id) = id else { return Request::ready(values) };
        self.raw.engine().entrust(id, Box::new(values));
        Request::of_collective(self.raw.comm.context.runtime(), id)
    }
}

impl<T> Drop for Epoch<'_, T> {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        fn warn(site: Site, error: &Error) {
            // Whatever else fails here ends the job, and is reported by that.
            if matches!(error, Error::OutOfBounds { .. } | Error::Epoch(_)) {
                eprintln!("rmpi: warning: in the epoch that was opened at {site}, {error}");
            }
        }
        if !self.is_over
            && let Err(error) = self.close(self.site)
        {
            warn(self.site, &error);
        }
    }
}

impl<T> fmt::Debug for Epoch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").field("opened_at", &self.site).finish_non_exhaustive()
    }
}
