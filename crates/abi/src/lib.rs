//! The MPI 5.0 standard ABI on top of [`rmpi`]: `libmpi_abi.so.1`, `mpi.h` and `rmpicc`.
//!
//! C and Python programs need nothing from this page. A Rust program that calls a C library which
//! uses MPI links this crate, so that the library's `MPI_` symbols are the program's own, and hands
//! it communicators through [`attach`] and [`CComm`]:
//!
//! ```
//! fn main() -> std::process::ExitCode {
//!     rmpi::run(|world| {
//!         mpi_abi::attach(&world)?;
//!         let solver = mpi_abi::CComm::new(world.dup()?)?;
//!         let _argument_for_c: *mut std::ffi::c_void = solver.as_raw();
//!         Ok(())
//!     })
//! }
//! ```
//!
//! A Rust library in a C or Python program goes the other way, through [`comm_from_raw`]:
//!
//! ```
//! #[unsafe(no_mangle)]
//! pub extern "C" fn count_ranks(comm: *mut std::ffi::c_void) -> i32 {
//!     let count = mpi_abi::comm_from_raw(comm).and_then(|comm| comm.allreduce(1, rmpi::op::Sum));
//!     count.inspect_err(|error| eprintln!("{error}")).unwrap_or(-1)
//! }
//! # assert_eq!(count_ranks(std::ptr::null_mut()), -1);
//! ```
//!
//! The crate `rmpi-mpich` is the same for MPICH's ABI and `libmpi.so.12`. Its library is called
//! `mpi_mpich`, and its `MPI_Comm` is a `c_int`.

#[macro_use]
mod error;

mod api;
mod check;
mod embed;
mod ffi;
mod guarded;
mod object;
mod prelude;
mod process;
mod service_names;
mod shortcut;
mod stack;
mod tool;

pub use self::embed::{CComm, attach, comm_from_raw};
