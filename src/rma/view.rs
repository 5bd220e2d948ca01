//! The two ways to a reference into a window, as slices of elements.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use super::borrow::{FrozenParts, LockedPart};

/// A rank's own part of a [`Window`](crate::Window), as a mutable slice. It holds the part's
/// exclusive lock until it is dropped.
#[must_use = "dropping it gives the lock back"]
pub struct OwnPart<'w, T>(pub(super) LockedPart<'w>, pub(super) PhantomData<&'w mut [T]>);

/// All parts of a [frozen](crate::Window::freeze) window, in rank order, as one slice that the
/// node holds once. A clone shares it. It may outlive the job.
#[derive(Clone)]
pub struct Frozen<T>(pub(super) FrozenParts, pub(super) PhantomData<T>);

/// An empty part may have any alignment.
fn elements<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

impl<T: Pod> Deref for OwnPart<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        elements(self.0.bytes())
    }
}

impl<T: Pod> DerefMut for OwnPart<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        let bytes = self.0.bytes_mut();
        if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
    }
}

impl<T: Pod> Deref for Frozen<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        elements(self.0.bytes())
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
