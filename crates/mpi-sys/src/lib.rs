//! A stand-in for the `mpi-sys` crate, on which rsmpi (the `mpi` crate) builds. It links rmpi into
//! the program, which then needs no C MPI, libclang or library path:
//!
//! ```toml
//! [patch.crates-io]
//! mpi-sys = { path = "PATH/TO/rmpi/crates/mpi-sys" }
//! ```
//!
//! Its items are those of rmpi's `mpi.h`, in the forms that rsmpi expects, and the MPI standard
//! documents them. Each constant also has a name that begins with `RSMPI_` and has its C type.
#![allow(unsafe_code, missing_docs, non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_int, c_uint, c_void};

// It defines the functions, and is linked only if it is named.
use mpi_abi as _;

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

pub use self::{MPI_Fint as RSMPI_Fint, MPI_Wtick as RSMPI_Wtick, MPI_Wtime as RSMPI_Wtime};

/// `MPI_UNWEIGHTED`.
///
/// # Safety
/// It asks for nothing, but rsmpi's is `unsafe`, and programs call it so.
pub unsafe extern "C" fn RSMPI_UNWEIGHTED() -> *mut c_int {
    MPI_UNWEIGHTED
}
