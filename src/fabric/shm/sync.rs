//! The primitives under the lock-free modules. The model checker compiles those modules again
//! beside a `sync` of its own.

pub(super) use std::sync::atomic::{AtomicU32, AtomicU64, fence};
pub(super) use std::thread::yield_now;

/// [`std::cell::UnsafeCell`] with accesses that a model checker can see.
#[repr(transparent)]
pub(super) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    #[inline]
    pub(super) fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline]
    pub(super) fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}
