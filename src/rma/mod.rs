//! One-sided communication: memory that other ranks read and write without its owner's help.
//!
//! Each member of a window has a *part*. The ranks of a node map each other's allocated parts and
//! use them in place. Every other access is an order to the engine of the part's owner.
//!
//! [`RawWindow`] works on bytes and trusts its caller, as C needs. [`Window`] and [`Epoch`] add
//! the types and the rules that make it safe.

mod counter;
mod create;
mod epoch;
mod handover;
mod mapping;
#[cfg(doctest)]
mod misuse;
mod passes;
mod raw;
mod transfer;
mod typed;
pub(crate) mod untyped;
mod vectors;
mod view;

pub(crate) use self::counter::Counter;
pub(crate) use self::create::{Plan, Storage};
pub use self::epoch::Epoch;
pub(crate) use self::passes::{Pass, Passes};
pub(crate) use self::raw::RawWindow;
pub use self::typed::Window;
pub use self::view::{Frozen, OwnPart};
