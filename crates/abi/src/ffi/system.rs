//! What the C library must do, since the program uses it too.

use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::FromRawFd;

use super::Address;

/// Writes out what the program has printed, before the process ends without running `exit`.
pub fn flush_stdio() {
    unsafe extern "C" {
        static mut stdin: *mut libc::FILE;
        static mut stdout: *mut libc::FILE;
        fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
        fn funlockfile(stream: *mut libc::FILE);
    }
    // SAFETY: the standard streams stay allocated even once closed, and null stands for all streams.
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

pub fn at_exit(function: extern "C" fn()) {
    // SAFETY: it takes any function.
    unsafe { libc::atexit(function) };
}

/// `alignment` is a power of two, and at least that of a pointer.
pub fn allocate(bytes: usize, alignment: usize) -> Option<Address> {
    let mut start = std::ptr::null_mut();
    // SAFETY: `start` is writable.
    let code = unsafe { libc::posix_memalign(&mut start, alignment, bytes.max(1)) };
    (code == 0).then(|| Address(start.expose_provenance()))
}

/// Frees what the program says that [`allocate`] gave it.
pub fn free(start: Address) {
    // SAFETY: rule 1.
    unsafe { libc::free(start.pointer()) };
}

/// A socket that stays the program's.
pub fn borrow_socket(descriptor: i32) -> Option<ManuallyDrop<TcpStream>> {
    // SAFETY: the caller has promised that it is open, and it is never closed here.
    (descriptor >= 0).then(|| ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(descriptor) }))
}
