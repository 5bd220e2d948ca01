//! Accesses to a window of elements.

use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use bytemuck::{Pod, bytes_of_mut, cast_slice, cast_slice_mut};

use super::borrow::{Borrowed, Direction};
use super::raw_epoch::AccessEpoch;
use crate::data::op::AtomicOp;
use crate::data::op::atomic::Change;
use crate::{Element, Request, Result};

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
    pub(super) inner: AccessEpoch<'w>,
    element: PhantomData<T>,
}

/// The offset and the length, in bytes, of `len` elements from `index` on.
#[inline]
fn extent<T>(index: usize, len: usize) -> (usize, usize) {
    (index.saturating_mul(size_of::<T>()), len * size_of::<T>())
}

impl<'w, T> Epoch<'w, T> {
    #[inline]
    pub(super) fn new(inner: AccessEpoch<'w>) -> Self {
        Self { inner, element: PhantomData }
    }

    /// Waits until this epoch's writes so far are done at their targets.
    #[track_caller]
    #[inline(always)]
    pub fn flush(&self) -> Result<()> {
        self.inner.flush(Location::caller())
    }

    /// Flushes, and gives the locks back or tells the targets of a start. Dropping an epoch does
    /// the same, but can only print an error.
    #[track_caller]
    #[inline]
    pub fn end(mut self) -> Result<()> {
        self.inner.close(Location::caller())
    }
}

impl<T: Pod + Element> Epoch<'_, T> {
    /// Writes `values` to `target`'s part, from `index` on.
    #[track_caller]
    #[inline(always)]
    pub fn put(&self, target: usize, index: usize, values: &[T]) -> Result<()> {
        self.inner.admit(target)?;
        let (offset, bytes) = extent::<T>(index, values.len());
        let Some(span) = self.inner.raw.mapped(target, offset, bytes) else {
            return self.inner.access(target, (offset, bytes), Borrowed::Put(cast_slice(values)));
        };
        span.write(cast_slice(values));
        Ok(())
    }

    /// Fills `values` from `target`'s part, from `index` on.
    #[track_caller]
    #[inline(always)]
    pub fn get(&self, target: usize, index: usize, values: &mut [T]) -> Result<()> {
        self.inner.admit(target)?;
        let ((offset, bytes), values) = (extent::<T>(index, values.len()), cast_slice_mut(values));
        let Some(span) = self.inner.raw.mapped(target, offset, bytes) else {
            return self.inner.access(target, (offset, bytes), Borrowed::Get(values));
        };
        span.read(values);
        self.inner.raw.pause()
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
        let access = Borrowed::Update(O::change(), cast_slice(operands), None);
        self.inner.access(target, extent::<T>(index, operands.len()), access)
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
        let mut old = operands.to_vec();
        let access =
            Borrowed::Update(O::change(), cast_slice(operands), Some(cast_slice_mut(&mut old)));
        self.inner.access(target, extent::<T>(index, operands.len()), access).map(|()| old)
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
        self.start(target, index, Direction::Put, values)
    }

    /// Starts a [`get`](Self::get) into `values`, which the request hands back.
    #[track_caller]
    pub fn iget(&self, target: usize, index: usize, values: Vec<T>) -> Result<Request<Vec<T>>> {
        self.start(target, index, Direction::Get, values)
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
        self.inner.raw.pause()?;
        self.start(
            target,
            index,
            Direction::Fetch(O::change(), cast_slice(operands)),
            operands.to_vec(),
        )
    }

    #[track_caller]
    #[inline(always)]
    fn fetch(&self, target: usize, index: usize, change: Change, operands: &[T]) -> Result<T> {
        self.inner.admit(target)?;
        let (raw, extent, operands) = (self.inner.raw, extent::<T>(index, 1), cast_slice(operands));
        let mut old = T::zeroed();
        if raw.try_update((target, extent.0), change, operands, bytes_of_mut(&mut old)) {
            raw.pause()?;
            return Ok(old);
        }
        // A second variable, so that the first can stay in a register.
        let mut old = T::zeroed();
        let access = Borrowed::Update(change, operands, Some(bytes_of_mut(&mut old)));
        self.inner.access(target, extent, access).map(|()| old)
    }

    #[track_caller]
    fn start(
        &self,
        target: usize,
        index: usize,
        direction: Direction<'_>,
        values: Vec<T>,
    ) -> Result<Request<Vec<T>>> {
        self.inner.admit(target)?;
        let place = (target, extent::<T>(index, 0).0);
        self.inner.raw.start_access(place, direction, values, Location::caller())
    }
}

impl<T> fmt::Debug for Epoch<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Epoch").field("opened_at", &self.inner.site).finish_non_exhaustive()
    }
}
