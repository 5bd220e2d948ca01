//! Anonymous files and mappings. The kernel frees both with their last user, so a killed job leaves
//! nothing behind.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{MemfdFlags, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

type Memmove = unsafe extern "C" fn(*mut c_void, *const c_void, usize) -> *mut c_void;

/// The C library's copy. Called through a volatile read of this, it is one that the compiler cannot
/// see into.
pub(crate) static MEMMOVE: Memmove = libc::memmove;

/// An empty file in memory. `name` shows in `/proc`.
pub(crate) fn create_file(name: &str) -> io::Result<OwnedFd> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC)?)
}

pub(crate) fn file_bytes(file: BorrowedFd<'_>) -> io::Result<usize> {
    Ok(fstat(file)?.st_size as usize)
}

/// Lengthens `file` with zeroes, unless it has `bytes` already.
pub(crate) fn grow_file(file: BorrowedFd<'_>, bytes: usize) -> io::Result<()> {
    if file_bytes(file)? < bytes {
        ftruncate(file, bytes as u64)?;
    }
    Ok(())
}

/// The machine's memory and swap space together.
pub(crate) fn machine_bytes() -> u64 {
    let machine = rustix::system::sysinfo();
    ((machine.totalram + machine.totalswap) as u64).saturating_mul(machine.mem_unit.into())
}

/// Readable and writable pages, which stay mapped until this is dropped.
pub(crate) struct Mapping {
    start: NonNull<u8>,
    bytes: usize,
}

// SAFETY: a mapping belongs to no thread, and this type only hands out its address.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// The first `bytes` of `file`, shared with whoever else maps it, or else private zeroes.
    pub(crate) fn new(file: Option<BorrowedFd<'_>>, bytes: usize) -> io::Result<Self> {
        let (anywhere, access) = (std::ptr::null_mut(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel picks the address, so no memory in use is replaced.
        let start = unsafe {
            match file {
                Some(file) => mmap(anywhere, bytes, access, MapFlags::SHARED, file, 0)?,
                None => mmap_anonymous(anywhere, bytes, access, MapFlags::PRIVATE)?,
            }
        };
        Ok(Self { start: NonNull::new(start.cast()).expect("mmap never returns null"), bytes })
    }

    /// Aligned to a page.
    #[inline]
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: whoever makes references from `start` vouches that they end before the mapping.
        let _ = unsafe { munmap(self.start.as_ptr().cast(), self.bytes) };
    }
}
