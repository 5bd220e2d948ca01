//! MPI-style message passing in pure Rust: shared memory within a node, tcp between nodes.
//!
//! A program hands its `main` to [`run`], and is started as `rmpirun -n 8 ./program`. Everything
//! else is a method of [`Comm`], under MPI's name for it. [`local`] runs the same code as threads,
//! for tests.
//!
//! ```
//! use std::process::ExitCode;
//!
//! fn main() -> ExitCode {
//!     rmpi::run(|world| {
//!         let next = (world.rank() + 1) % world.size();
//!         let mut token = [world.rank()];
//!         let status = world.sendrecv_in_place(next, 0, rmpi::Any, 0, &mut token)?;
//!         assert_eq!(status.source, Some(token[0]));
//!         Ok(())
//!     })
//! }
//! ```
//!
//! | for | see |
//! |---|---|
//! | starting a rank | [`run`], [`init`], [`local`], [`Options`] |
//! | what can travel | [`Element`], [`Buffer`], [`Layout`], and [`Comm::send_object`] for serde types |
//! | computing while messages travel | [`Request`], [`Comm::scope`] |
//! | collectives | [`Comm::barrier`] and the methods below it, [`op`], [`Parts`] |
//! | grids and graphs of ranks | [`Cart`], [`Halo`], [`Partition`], [`Graph`] |
//! | other groups and jobs | [`Intercomm`], [`Comm::spawn`], [`Comm::open_port`] |
//! | one-sided access and shared tables | [`Window`], [`Epoch`] |
//! | parallel files and checkpoints | [`File`], [`Comm::replace_file`] |
//! | a transport of your own | [`fabric`] |
//!
//! The feature `ndarray` makes that crate's arrays and views buffers.

#[doc(hidden)]
pub mod abi_support;
mod collective;
mod comm;
mod context;
mod data;
mod engine;
mod error;
pub mod fabric;
mod file;
mod observe;
#[doc(hidden)]
pub mod offload_support;
mod p2p;
mod rma;
mod sys;
mod topology;
mod tuning;
mod world;

#[doc(inline)]
pub use rmpi_launch::rank::Fabrics;

pub use self::collective::Root;
pub use self::comm::{Color, Comm, Comparison, Group, Intercomm, Parts, SplitType};
pub use self::data::{
    Buffer, BufferMut, Element, Layout, OwnedBuffer, Partition, View, ViewMut, op,
};
pub use self::error::{Error, Result};
pub use self::file::{File, FileMode, Place, Pointer};
pub use self::observe::profile::TraceLayer;
pub use self::p2p::{
    Any, Cancelled, Message, Request, Scope, Source, Status, Tag, wait_all, wait_any, wait_some,
};
pub use self::rma::{Epoch, Frozen, OwnPart, Window};
pub use self::topology::{Cart, Flight, Graph, Halo, dims_create};
pub use self::world::{Command, Options, Port, Reach, ThreadPlaces, World, init, local, run};

/// Makes the guide's code run as doctests.
#[cfg(doctest)]
#[doc = include_str!("../docs/guide.md")]
struct Guide;

/// Likewise that of the page on spawning.
#[cfg(doctest)]
#[doc = include_str!("../docs/spawn.md")]
struct Spawning;

/// Likewise that on windows.
#[cfg(doctest)]
#[doc = include_str!("../docs/windows.md")]
struct Windows;

/// Likewise that on files.
#[cfg(doctest)]
#[doc = include_str!("../docs/files.md")]
struct Files;

/// Likewise the README's.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
