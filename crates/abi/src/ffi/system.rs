//! What the C library must do, since the program uses it too.

use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::FromRawFd;

use super::Address;

/// Whether the MPI that C code finds is initialised: the first in the global scope, or a
/// library of this ABI that is loaded outside it, as Python's is.
pub fn is_loaded_mpi_initialized() -> bool {
    let is_initialized = |scope| {
        let mut flag = 0;
        // SAFETY: the scope is valid, and every MPI has this function, with this type, at any time.
        unsafe {
            let function: Option<extern "C" fn(&mut i32) -> i32> =
                std::mem::transmute(libc::dlsym(scope, c"MPI_Initialized".as_ptr()));
            function.is_some_and(|function| function(&mut flag) == 0) && flag != 0
        }
    };
    let name = if cfg!(mpich) { c"libmpi.so.12" } else { c"libmpi_abi.so.1" };
    // SAFETY: it loads nothing, so no constructor runs. The count that it takes is never given back.
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    is_initialized(libc::RTLD_DEFAULT) || (!library.is_null() && is_initialized(library))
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
