//! Small calls that rustix has no safe form of.
//!
//! Rules:
//! 1. A descriptor named by number is only duplicated or flagged, never closed or owned, so a wrong
//!    number can take nothing from its owner.
//! 2. The other calls pass no pointers but to C's own streams.
#![allow(unsafe_code)]

use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use rustix::process::Pid;

/// A private copy of descriptor `number`, if that is open and survives `exec`, as one that was
/// inherited does and one that Rust opened does not.
pub(crate) fn copy_inherited(number: RawFd) -> Option<OwnedFd> {
    // SAFETY: rule 1.
    if unsafe { libc::fcntl(number, libc::F_GETFD) } != 0 {
        return None;
    }
    // SAFETY: rule 1.
    let copy = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) };
    // SAFETY: the kernel has just made this descriptor, so nobody else owns it.
    (copy >= 0).then(|| unsafe { OwnedFd::from_raw_fd(copy) })
}

/// Keeps descriptor `number` from this process's children.
pub(crate) fn close_on_exec(number: RawFd) {
    // SAFETY: rule 1.
    unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) };
}

/// The process's session: 0 if that began outside this namespace, and -1 if the process is gone.
pub(crate) fn session_of(process: Pid) -> i32 {
    // SAFETY: rule 2.
    unsafe { libc::getsid(process.as_raw_pid()) }
}

/// The process's group, likewise.
pub(crate) fn group_of(process: Pid) -> i32 {
    // SAFETY: rule 2.
    unsafe { libc::getpgid(process.as_raw_pid()) }
}

pub(crate) fn kill(process: Pid, signal: i32) {
    // SAFETY: rule 2.
    unsafe { libc::kill(process.as_raw_pid(), signal) };
}

unsafe extern "C" {
    static mut stdin: *mut libc::FILE;
    static mut stdout: *mut libc::FILE;
    fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
    fn funlockfile(stream: *mut libc::FILE);
}

/// Writes out what C's `printf` has buffered, before the process may end without running `exit`.
pub fn flush_c_streams() {
    // SAFETY: rule 2. The standard streams stay allocated even once closed, and null means every stream.
    unsafe {
        // A thread that waits for input holds its lock, for which a flush of all would wait.
        if ftrylockfile(stdin) == 0 {
            funlockfile(stdin);
            libc::fflush(std::ptr::null_mut());
        } else {
            libc::fflush(stdout);
        }
    }
}

/// Has C's `printf` write each line as it ends, and a prompt before `scanf` waits, as on a terminal.
pub(crate) fn buffer_c_streams_by_line() {
    // SAFETY: rule 2. Without a new buffer, glibc and musl only change a stream's mode, under its lock
    // or by one store.
    unsafe {
        libc::fflush(stdout);
        for stream in [stdin, stdout] {
            libc::setvbuf(stream, std::ptr::null_mut(), libc::_IOLBF, 0);
        }
    }
}

/// Has `handler` called when the process exits of its own accord.
pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: rule 2; the handler is a safe function.
    unsafe { libc::atexit(handler) };
}

/// Ends the process without running exit handlers, which could wait for other threads.
pub(crate) fn exit_now(code: i32) -> ! {
    // SAFETY: rule 2.
    unsafe { libc::_exit(code) }
}
