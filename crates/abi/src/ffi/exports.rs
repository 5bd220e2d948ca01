//! The `MPI_` and `PMPI_` symbols, which the build script derives from [`crate::api`].
#![allow(non_snake_case, unused_parens, clippy::all)]

use std::panic::Location;

use crate::prelude::*;
use crate::{api, shortcut, stack, tool};

/// By line of `mpi_functions.rs`.
const NAMES: &[&str] = &include!(concat!(env!("OUT_DIR"), "/mpi_names.rs"));

/// It is dropped only by unwinding. An exception from a C++ callback may pass, but a panic may not.
struct StopPanic;

impl Drop for StopPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            std::process::abort();
        }
    }
}

include!(concat!(env!("OUT_DIR"), "/mpi_functions.rs"));

/// The MPI function that made a call which the core recorded at `site`.
pub fn function_at(site: &Location<'_>) -> Option<&'static str> {
    let is_ours = site.file() == concat!(env!("OUT_DIR"), "/mpi_functions.rs");
    NAMES.get(site.line() as usize - 1).copied().filter(|_| is_ours)
}
