//! MPI-style message passing in pure Rust: shared memory within a node, tcp or RDMA between nodes.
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
//! | what can travel | [`Data`](trait@Data), [`Buffer`], [`Layout`], [`View`], and [`Comm::send_object`] for serde types |
//! | computing while messages travel | [`Request`], [`Comm::scope`], [`Wait`] |
//! | collectives | [`Comm::barrier`] and the methods below it, [`call`], [`op`], [`Parts`] |
//! | grids and graphs of ranks | [`Cart`], [`Halo`], [`Partition`], [`Graph`], [`Ghosts`] |
//! | other groups and jobs | [`Intercomm`], [`Comm::spawn`], [`Comm::open_port`] |
//! | one-sided access and shared tables | [`Window`], [`Epoch`] |
//! | parallel files and checkpoints | [`File`], [`Comm::replace_file`] |
//! | outliving dead ranks | [`Comm::repair`], [`Checkpoint`], [`Comm::shrink`] |
//! | a transport of your own | [`fabric`] |
//!
//! | feature | adds |
//! |---|---|
//! | `derive` | `#[derive(Data)]`, for structs with padding |
//! | `ndarray` | that crate's arrays and views, as buffers |
//! | `num-complex`, `half` | those crates' numbers, as checked elements that operators take |

#[doc(hidden)]
pub mod abi_support;
mod collective;
mod comm;
mod context;
mod data;
#[doc(hidden)]
pub mod derive_support;
mod engine;
mod error;
pub mod fabric;
mod file;
mod locked;
mod observe;
#[doc(hidden)]
pub mod offload_support;
mod p2p;
mod rma;
mod sys;
mod topology;
mod tuning;
mod world;

/// Makes a type [`Data`](trait@Data): a struct of [`Datatype`]s, arrays and tuples, or an enum without
/// fields. The type must be `Copy`, and not `Pod` as well.
///
/// Only the fields travel, in the order of their declaration, and never the padding. So does a
/// fingerprint of their types, which makes a struct of another shape an error. A field that arrives
/// with no valid value is an error too, and is left blank: zero, or an enum's first variant.
///
/// ```
/// #[derive(Clone, Copy, Debug, PartialEq, rmpi::Data)]
/// struct Particle {
///     at: [f64; 3],
///     id: u32,
///     alive: bool,
/// }
///
/// # rmpi::local(2, |world| {
/// let own = Particle { at: [0.5; 3], id: world.rank() as u32, alive: true };
/// assert_eq!(world.allgather(&[own])?[1].id, 1);
/// # Ok(()) }).unwrap();
/// ```
///
/// What cannot travel does not compile: a pointer, or an enum with fields or with padding.
///
/// ```compile_fail
/// #[derive(Clone, Copy, rmpi::Data)]
/// struct Named(&'static str);
/// ```
/// ```compile_fail
/// #[derive(Clone, Copy, rmpi::Data)]
/// enum Task { Render(u32), Stop }
/// ```
/// ```compile_fail
/// #[derive(Clone, Copy, rmpi::Data)]
/// #[repr(align(8))]
/// enum Side { Left, Right }
/// ```
#[cfg(feature = "derive")]
pub use rmpi_derive::Data;
#[doc(inline)]
pub use rmpi_launch::rank::Fabrics;

pub use self::collective::Root;
pub use self::comm::{
    Agreement, Checkpoint, Color, Comm, Comparison, Group, Intercomm, Parts, SplitType, call,
};
pub use self::data::{
    Buffer, BufferMut, BufferOf, Data, Datatype, Element, Layout, OwnedBuffer, Partition, Tuple,
    View, ViewMut, op,
};
pub use self::error::{Error, Result};
pub use self::file::{File, FileMode, Place, Pointer};
pub use self::observe::profile::TraceLayer;
pub use self::p2p::{
    Any, Cancelled, Failed, Message, Request, Requests, Scope, Source, Status, Tag, Wait, test_all,
    test_any, wait_all, wait_any, wait_some,
};
pub use self::rma::{Epoch, Frozen, OwnPart, Window};
pub use self::topology::{Accumulation, Cart, Flight, Ghosts, Graph, Halo, dims_create};
pub use self::world::{
    Command, Options, Port, Reach, Repaired, ThreadPlaces, World, init, local, run,
};

/// Makes the guide's code run as doctests. `cargo test --workspace` turns these features on.
#[cfg(all(doctest, feature = "derive", feature = "ndarray", feature = "half"))]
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

/// Likewise that on survival.
#[cfg(doctest)]
#[doc = include_str!("../docs/survival.md")]
struct Survival;

/// Likewise the README's.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
