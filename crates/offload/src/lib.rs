//! Accelerators for [`rmpi`]: a rank hands work to a [`Target`], and device memory travels in
//! messages. A target is a CUDA device, an OpenCL device, or another rank.
//!
//! ```
//! use rmpi_offload::{In, InOut, Server, Target};
//!
//! rmpi::local(2, |world| {
//!     if world.rank() == 1 {
//!         let server = Server::new().define("axpy", |call| {
//!             let (a, x, y): (f64, &[f64], &mut [f64]) = call.arguments()?;
//!             y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
//!             Ok(())
//!         });
//!         return server.serve(&world, [0]);
//!     }
//!     let target = Target::rank(&world, 1)?;
//!     let (axpy, mut y) = (target.function("axpy")?, [1.0, 1.0]);
//!     target.run(&axpy, y.len(), (2.0, In(&[10.0, 20.0]), InOut(&mut y)))?;
//!     assert_eq!(y, [21.0, 41.0]);
//!     Ok(())
//! })?;
//! # Ok::<(), rmpi::Error>(())
//! ```
//!
//! | for | see |
//! |---|---|
//! | choosing a device | [`Target::best_for`], [`Target::rank`], [`Server`] |
//! | kernels | [`KernelSource`], [`Target::compile`], [`Target::function`] |
//! | launching | [`Target::run`], [`Target::launch`], [`Argument`], [`Signal`] |
//! | data that stays on a device, and goes into messages | [`Resident`] |
//! | loops and shared work | [`Target::repeat_until`], [`Split`] |
// A backend that is left out leaves some of what all share unused.
#![cfg_attr(not(all(feature = "cuda", feature = "opencl")), allow(dead_code, unused_imports))]

mod argument;
mod backend;
mod builtin;
mod collective;
mod halo;
mod kernel;
mod launch;
mod memory;
mod message;
mod meter;
mod nearness;
mod queue;
#[cfg(feature = "cuda")]
#[doc(hidden)]
pub mod raw;
mod resident;
mod signal;
mod split;
mod target;
mod view;
mod walk;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::argument::{Argument, Arguments, In, InOut, Object, Out, Value};
pub use self::backend::rank::{Call, ObjectMut, Parameter, Parameters, Server};
pub use self::kernel::{Extent, Kernel, KernelSource, Program};
pub use self::resident::{Plain, Resident, Slice};
pub use self::signal::Signal;
pub use self::split::Split;
pub use self::target::{Api, Target};
pub use self::view::{Part, PartMut, View, ViewMut};

/// Where the program made a call.
type Site = &'static std::panic::Location<'static>;

/// No lock here guards anything that a panic could leave half changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the manual's code run as doctests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/offload.md")]
struct Manual;
