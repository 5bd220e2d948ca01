//! Owns one of the library's objects, each of which begins with a `fid`.

use std::ffi::c_int;
use std::io;
use std::ptr::{NonNull, null_mut};

use super::library::Library;
use super::types::{Fid, Opaque};

/// Closed when dropped.
pub(super) struct Object<T>(NonNull<T>);

// SAFETY: rule 2; an object belongs to no thread.
unsafe impl<T> Send for Object<T> {}

impl<T> Object<T> {
    /// # Safety
    /// Unless it fails, `open` stores a new object of the library's. Its owner keeps rule 2.
    pub(super) unsafe fn open(
        library: &Library,
        call: &str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> io::Result<Self> {
        let mut object = null_mut();
        library.check(call, open(&mut object))?;
        NonNull::new(object)
            .map(Self)
            .ok_or_else(|| io::Error::other(format!("{call} gave nothing")))
    }

    #[inline]
    pub(super) fn get(&self) -> *mut T {
        self.0.as_ptr()
    }

    pub(super) fn fid(&self) -> *mut Fid {
        self.get().cast()
    }

    /// # Safety
    /// The manual lets `other` be bound to this, and it is closed later.
    pub(super) unsafe fn bind<U>(&self, other: &Object<U>, flags: u64) -> c_int {
        // SAFETY: the caller's promise.
        unsafe { ((*(*self.fid()).ops).bind)(self.fid(), other.fid(), flags) }
    }

    /// # Safety
    /// `argument` is what `command` takes.
    pub(super) unsafe fn control(&self, command: c_int, argument: Opaque) -> c_int {
        // SAFETY: the caller's promise.
        unsafe { ((*(*self.fid()).ops).control)(self.fid(), command, argument) }
    }

    /// Returns whether the provider agreed. If not, the object stays open for good.
    pub(super) fn close(self) -> bool {
        let fid = std::mem::ManuallyDrop::new(self).fid();
        // SAFETY: rule 2.
        unsafe { ((*(*fid).ops).close)(fid) == 0 }
    }
}

impl<T> Drop for Object<T> {
    fn drop(&mut self) {
        Self(self.0).close();
    }
}
