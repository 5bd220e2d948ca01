//! MPI-style message passing in pure Rust.

mod data;
pub mod fabric;

pub use data::op;
