//! MPI-style message passing in pure Rust.
