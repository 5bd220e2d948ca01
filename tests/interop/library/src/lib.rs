//! A Rust library for `host.c` and `host.py`.

use std::cell::RefCell;
use std::ffi::{CString, c_char, c_void};

thread_local!(static ERROR: RefCell<CString> = RefCell::default());

/// Sums the ranks, and sends its own to the next rank, where the host receives it. A failure gives -1.
#[unsafe(no_mangle)]
pub extern "C" fn sum_of_ranks(comm: *mut c_void) -> i32 {
    let sum = mpi_abi::comm_from_raw(comm).and_then(|comm| {
        let rank = comm.rank() as i32;
        comm.send((comm.rank() + 1) % comm.size(), 7, &[rank])?;
        comm.dup()?.allreduce(rank, rmpi::op::Sum)
    });
    sum.inspect_err(|error| ERROR.set(CString::new(error.to_string()).unwrap())).unwrap_or(-1)
}

/// Why this thread's latest call failed, until another does.
#[unsafe(no_mangle)]
pub extern "C" fn latest_error() -> *const c_char {
    ERROR.with_borrow(|error| error.as_ptr())
}
