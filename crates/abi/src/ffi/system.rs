//! What the C library must do, since the program uses it too.

use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::FromRawFd;

use super::Address;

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
