//! What parallel files need beyond `std::fs`: locks, reservations, and errors at closing.
#![allow(unsafe_code)]

use std::num::NonZeroU64;
use std::ops::Range;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::{fs, io};

use rustix::fs::{Advice, FallocateFlags, fadvise, fallocate, fstatfs};
use rustix::io::{Errno, retry_on_intr};

/// Flags for `OpenOptionsExt::custom_flags`.
pub(crate) const NONBLOCK: i32 = libc::O_NONBLOCK;
pub(crate) const NOFOLLOW: i32 = libc::O_NOFOLLOW;

/// The file systems that are treated specially.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileSystem {
    Nfs,
    Ext4,
    Xfs,
    Other,
}

impl FileSystem {
    pub(crate) fn of(file: &fs::File) -> Self {
        match fstatfs(file).map_or(0, |system| system.f_type as u64) {
            0x6969 => Self::Nfs,
            0xEF53 => Self::Ext4,
            0x5846_5342 => Self::Xfs,
            _ => Self::Other,
        }
    }
}

/// Reserves the first `bytes`, and makes the file at least that long. Returns `false` if the file
/// system cannot.
pub(crate) fn allocate(file: &fs::File, bytes: NonZeroU64) -> io::Result<bool> {
    match retry_on_intr(|| fallocate(file, FallocateFlags::empty(), 0, bytes.get())) {
        Err(Errno::OPNOTSUPP) => Ok(false),
        reserved => Ok(reserved.map(|()| true)?),
    }
}

/// A hint that `range` is about to be written. The file keeps its length.
pub(crate) fn reserve(file: &fs::File, range: &Range<u64>) {
    let _ = fallocate(file, FallocateFlags::KEEP_SIZE, range.start, range.end - range.start);
}

/// A hint that sends `bytes` from `offset` on their way to the device.
pub(crate) fn start_writeback(file: &fs::File, offset: u64, bytes: u64) {
    let _ = fadvise(file, offset, NonZeroU64::new(bytes), Advice::DontNeed);
}

/// A lock belongs to the open file and not to the process, so the ranks of a `local` job exclude
/// each other, and closing another descriptor of the same file releases none.
#[derive(Clone, Copy)]
pub(crate) enum Lock {
    Shared,
    Exclusive,
    /// Fails with [`io::ErrorKind::WouldBlock`] where the others would wait.
    ExclusiveIfFree,
    /// Does not wait either.
    SharedIfFree,
    Released,
}

/// `range` is not empty, and ends at `i64::MAX` at most.
pub(crate) fn lock(file: &fs::File, range: &Range<u64>, lock: Lock) -> io::Result<()> {
    let (command, kind) = match lock {
        Lock::Shared => (libc::F_OFD_SETLKW, libc::F_RDLCK),
        Lock::Exclusive => (libc::F_OFD_SETLKW, libc::F_WRLCK),
        Lock::ExclusiveIfFree => (libc::F_OFD_SETLK, libc::F_WRLCK),
        Lock::SharedIfFree => (libc::F_OFD_SETLK, libc::F_RDLCK),
        Lock::Released => (libc::F_OFD_SETLK, libc::F_UNLCK),
    };
    let request = libc::flock {
        l_type: kind as _,
        l_whence: libc::SEEK_SET as _,
        l_start: range.start as _,
        l_len: (range.end - range.start) as _,
        l_pid: 0,
    };
    // SAFETY: the descriptor is open, and these commands only read the `flock`.
    while unsafe { libc::fcntl(file.as_raw_fd(), command, &request) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}

/// Dropping a file would lose the error.
pub(crate) fn close(file: fs::File) -> io::Result<()> {
    // SAFETY: the descriptor was the file's own, and is not used again.
    let closed = unsafe { libc::close(file.into_raw_fd()) };
    if closed == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
