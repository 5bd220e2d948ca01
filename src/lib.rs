//! MPI-style message passing in pure Rust.

pub mod fabric;
