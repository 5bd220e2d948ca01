//! Copies to and from another process's address space. Each returns whether the kernel copied all.
#![allow(unsafe_code)]

fn iovec(address: usize, bytes: usize) -> libc::iovec {
    libc::iovec { iov_base: std::ptr::with_exposed_provenance_mut(address), iov_len: bytes }
}

pub(crate) fn read(pid: i32, address: usize, into: &mut [u8]) -> bool {
    let bytes = into.len();
    let local = iovec(into.as_mut_ptr().expose_provenance(), bytes);
    // SAFETY: this writes only `into`, and the kernel checks that the other side is mapped.
    unsafe {
        libc::process_vm_readv(pid, &local, 1, &iovec(address, bytes), 1, 0) == bytes as isize
    }
}

/// # Safety
/// That process, which may be this one, has exposed the memory to be written.
pub(crate) unsafe fn write(pid: i32, address: usize, from: &[u8]) -> bool {
    let bytes = from.len();
    let local = iovec(from.as_ptr().expose_provenance(), bytes);
    // SAFETY: the caller's promise covers the other side, and `from` is only read.
    unsafe {
        libc::process_vm_writev(pid, &local, 1, &iovec(address, bytes), 1, 0) == bytes as isize
    }
}
