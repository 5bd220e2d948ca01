//! Anonymous files and mappings. The kernel frees both with their last user, so a killed job leaves
//! nothing behind.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr::NonNull;

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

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
        check_limit(bytes)?;
        ftruncate(file, bytes as u64)?;
    }
    Ok(())
}

/// Gives `file` at least `bytes`, all of them in memory. It never shortens what another has grown.
pub(crate) fn reserve(file: BorrowedFd<'_>, bytes: usize) -> io::Result<()> {
    check_limit(bytes)?;
    Ok(fallocate(file, FallocateFlags::empty(), 0, bytes as u64)?)
}

/// The kernel would send SIGXFSZ, which kills.
fn check_limit(bytes: usize) -> io::Result<()> {
    let is_beyond = getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < bytes as u64);
    if is_beyond { Err(rustix::io::Errno::FBIG.into()) } else { Ok(()) }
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

    /// A new System V segment of zeroes, and its id. It ends with its last mapping.
    pub(crate) fn new_segment(bytes: usize) -> io::Result<(Self, u32)> {
        // SAFETY: it takes no pointers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, bytes, libc::SHM_NORESERVE | 0o600) };
        let id = u32::try_from(id).map_err(|_| io::Error::last_os_error())?;
        let mapping = Self::of_segment(id, bytes);
        // SAFETY: this order takes no buffer. Linux lets others map the segment after it.
        unsafe { libc::shmctl(id as i32, libc::IPC_RMID, std::ptr::null_mut()) };
        Ok((mapping?, id))
    }

    /// The segment `id`, which must have just so many `bytes`.
    pub(crate) fn of_segment(id: u32, bytes: usize) -> io::Result<Self> {
        // SAFETY: all zeroes is a valid description, and the kernel picks the address.
        unsafe {
            let mut status: libc::shmid_ds = std::mem::zeroed();
            if libc::shmctl(id as i32, libc::IPC_STAT, &mut status) != 0
                || status.shm_segsz != bytes
            {
                return Err(io::ErrorKind::NotFound.into());
            }
            match libc::shmat(id as i32, std::ptr::null(), 0) {
                start if start.addr() == usize::MAX => Err(io::Error::last_os_error()),
                start => {
                    Ok(Self { start: NonNull::new(start.cast()).expect("it is mapped"), bytes })
                }
            }
        }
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
