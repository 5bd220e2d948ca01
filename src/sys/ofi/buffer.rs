//! Bounce buffers: equal parts of one pool, which is registered once.

use std::io;
use std::ops::{Deref, DerefMut};
use std::ptr::null_mut;
use std::sync::Arc;

use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

/// Zeroed pages of their own, so that registering them affects no other data.
pub(super) struct Pool(*mut [u8]);

// SAFETY: rule 4; it only keeps the mapping.
unsafe impl Send for Pool {}
// SAFETY: likewise.
unsafe impl Sync for Pool {}

impl Pool {
    pub(super) fn new(bytes: usize) -> io::Result<Self> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks an address that is not in use.
        let start = unsafe { mmap_anonymous(null_mut(), bytes, rights, MapFlags::PRIVATE) }?;
        Ok(Self(std::ptr::slice_from_raw_parts_mut(start.cast(), bytes)))
    }

    pub(super) fn memory(&self) -> *mut [u8] {
        self.0
    }

    /// Cuts it into buffers of `bytes`.
    pub(super) fn split(self, bytes: usize) -> (Arc<Self>, Vec<Buffer>) {
        let pool = Arc::new(self);
        let buffer = |index| Buffer { pool: pool.clone(), start: index * bytes, bytes };
        let buffers = (0..pool.0.len() / bytes).map(buffer).collect();
        (pool, buffers)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: rule 4.
        let _ = unsafe { munmap(self.0.cast(), self.0.len()) };
    }
}

/// Posting moves it into the endpoint, and its completion gives it back.
pub(crate) struct Buffer {
    pool: Arc<Pool>,
    start: usize,
    bytes: usize,
}

impl Buffer {
    #[inline]
    pub(super) fn start(&self) -> *mut u8 {
        self.pool.0.cast::<u8>().wrapping_add(self.start)
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: rule 4.
        unsafe { std::slice::from_raw_parts(self.start(), self.bytes) }
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: rule 4.
        unsafe { std::slice::from_raw_parts_mut(self.start(), self.bytes) }
    }
}
