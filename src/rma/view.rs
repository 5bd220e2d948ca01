//! The two ways to a reference into a window. Both rest on the exclusive lock: see the rule of
//! [`typed`](super::typed).
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::panic::Location;
use std::sync::Arc;

use bytemuck::Pod;

use super::RawWindow;
use super::mapping::{Mapping, controls_end};
use crate::engine::window::{Exclusion, Span};
use crate::p2p::Site;
use crate::p2p::round::Kind;
use crate::{Error, Result};

/// A rank's own part of a [`Window`](crate::Window), as a mutable slice. It holds the part's
/// exclusive lock until it is dropped.
#[must_use = "dropping it gives the lock back"]
pub struct OwnPart<'w, T> {
    raw: &'w RawWindow,
    span: Span,
    site: Site,
    element: PhantomData<&'w mut [T]>,
}

impl<'w, T> OwnPart<'w, T> {
    pub(super) fn lock(raw: &'w RawWindow, site: Site) -> Result<Self> {
        let rank = raw.comm.rank();
        raw.lock(rank, Exclusion::Exclusive, site)?;
        Ok(Self { raw, span: raw.members[rank].span, site, element: PhantomData })
    }
}

/// An empty span may lie anywhere.
fn elements<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

impl<T: Pod> Deref for OwnPart<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the guard holds the exclusive lock, and borrows the mapping.
        elements(unsafe { self.span.as_slice() })
    }
}

impl<T: Pod> DerefMut for OwnPart<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        let bytes = unsafe { self.span.as_mut_slice() };
        if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
    }
}

impl<T> Drop for OwnPart<'_, T> {
    fn drop(&mut self) {
        // A rank's own lock is given back in place, which cannot fail.
        let _ = self.raw.begin_unlock(self.raw.comm.rank(), Exclusion::Exclusive, self.site);
        self.raw.pause();
    }
}

/// All parts of a [frozen](crate::Window::freeze) window, in rank order, as one slice that the
/// node holds once. A clone shares it. It may outlive the job.
#[derive(Clone)]
pub struct Frozen<T> {
    span: Span,
    _mapping: Arc<Mapping>,
    element: PhantomData<T>,
}

impl<T> Frozen<T> {
    /// Of a shared window, which is not used again.
    #[track_caller]
    pub(super) fn new(raw: &RawWindow) -> Result<Self> {
        let (rank, size) = (raw.comm.rank(), raw.comm.size());
        raw.barrier(Kind::Freeze)?;
        raw.lock(rank, Exclusion::Exclusive, Location::caller())?;
        raw.holds.remove(rank, Exclusion::Exclusive);
        raw.mapping.control(rank).freeze();
        raw.barrier(Kind::Freeze)?;
        if let Some(other) = (0..size).find(|&seat| !raw.mapping.control(seat).is_frozen()) {
            let (ours, theirs) = ("freeze".into(), "another call".into());
            return Err(Error::Collective { rank, ours, other, theirs });
        }
        let bytes = raw.members.iter().map(|member| member.bytes).sum();
        let span = raw.mapping.part(controls_end(size), bytes);
        Ok(Self { span, _mapping: raw.mapping.clone(), element: PhantomData })
    }
}

impl<T: Pod> Deref for Frozen<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: each part's owner holds its exclusive lock for ever, and has no guard to write with.
        elements(unsafe { self.span.as_slice() })
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for OwnPart<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: Pod + fmt::Debug> fmt::Debug for Frozen<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
